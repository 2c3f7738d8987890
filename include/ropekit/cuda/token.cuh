// Where a block's token lies. Its lists were in device memory, so this is their only check.
#pragma once

#include <cstdint>

#include "ropekit/call/reader.hpp"
#include "ropekit/cuda/params.cuh"

namespace ropekit::detail::gpu::inline ROPEKIT_ISA {

struct Token {
  std::uint32_t index;  // in the whole batch
  std::uint32_t b, t;
  int plan;
  std::int32_t position[max_axes];

  // Without an index, which would move the list from registers to memory.
  ROPEKIT_DEVICE std::int32_t position_on(int axis) const {
    return axis == 0   ? position[0]
           : axis == 1 ? position[1]
           : axis == 2 ? position[2]
                       : position[3];
  }
};

// Fills in the plan and the positions of a token, and returns its refusals.
template <class Pool>
ROPEKIT_DEVICE unsigned locate(const DeviceCall& call, const Pool& plans, Token& token) {
  const PositionRule& rule = call.positions;
  PositionReader reader(rule, call.tokens);
  if (!reader.seek(token.b, token.t)) return cuda::bad_position;
  if (Pool::most_plans > 1 && call.plan_indices.size() != 0) {
    const std::int64_t plan =
        call.plan_indices[call.index_by_token ? token.index : reader.sequence(token.b, token.t)];
    if (plan < 0 || plan >= call.plan_count) return cuda::bad_plan_index;
    token.plan = static_cast<int>(plan);
  }
  ROPEKIT_UNROLL(4)
  for (int axis = 0; axis < max_axes; ++axis) {
    const std::int64_t at =
        axis < rule.axes ? reader.position(token.b, token.t, axis) : token.position[0];
    if (at < -max_position || at > plans.last_position[token.plan]) return cuda::bad_position;
    token.position[axis] = static_cast<std::int32_t>(at);
  }
  return 0;
}

ROPEKIT_DEVICE unsigned slot_refusal(const DeviceTensor& tensor, const Token& token) {
  const Layout& cache = tensor.out.layout;
  return tensor.has_slots && tensor.slots[token.index] >= cache.batch * cache.tokens
             ? cuda::bad_slot
             : 0U;
}

}  // namespace ropekit::detail::gpu::inline ROPEKIT_ISA
