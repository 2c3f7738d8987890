// The one kernel. A block takes one token: it computes that token's angles into shared memory, then
// makes passes over its heads. With few tokens, the passes are dealt out to several blocks.
#pragma once

#include <cstdint>

#include "ropekit/cuda/head.cuh"

namespace ropekit::detail::gpu::inline ROPEKIT_ISA {

// Where a block's token lies.
struct Token {
  std::uint32_t index;  // in the whole batch
  std::uint32_t b, t;
  int plan;
  std::int32_t position[max_axes];
  std::int32_t scale_position;

  // Indexing the list would move it from registers to memory.
  ROPEKIT_DEVICE std::int32_t position_on(int axis) const {
    return axis == 0   ? position[0]
           : axis == 1 ? position[1]
           : axis == 2 ? position[2]
                       : position[3];
  }
};

// Fills in the plan and the positions of a token, and returns its refusals. The lists are in device
// memory, so this is their only check.
template <bool MayScale, class Pool>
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
  if (!MayScale || !call.has_query_scale) return 0;
  token.scale_position = reader.scale_position(token.b, token.t);
  return token.scale_position < 0 ? cuda::bad_position : 0U;
}

ROPEKIT_DEVICE unsigned slot_refusal(const DeviceTensor& tensor, const Token& token) {
  const Layout& cache = tensor.out.layout;
  return tensor.has_slots && tensor.slots[token.index] >= cache.batch * cache.tokens
             ? cuda::bad_slot
             : 0U;
}

// A tensor's types, which pick the kernel.
template <DType In, DType Out, bool InLayer>
struct Types {
  static constexpr DType in = In;
  static constexpr DType out = Out;
  static constexpr bool in_layer = InLayer;  // Only then may it have a scale, or a late norm.
};

// The sum of squares that the norm takes of one head.
template <class T>
ROPEKIT_DEVICE float sum_for_norm(const DeviceTensor& tensor, const char* head,
                                  const SharedAngles& angles, bool adjacent) {
  const auto size = static_cast<int>(tensor.in_layout.head_dim);
  if (T::in_layer && tensor.norm.after_rotation) {
    return sum_of_squares(
        size, [&](int dim) { return rotated_dim<T::in>(tensor, head, angles, adjacent, dim); });
  }
  return sum_of_squares(size, [&](int dim) { return load<T::in, 1>(head, dim).x[0]; });
}

struct SharedMemory {
  SharedAngles angles;
  float sums[max_projection_heads];
};

// The same over all heads of a token, whose first is `in`. The whole block takes part.
template <class T>
ROPEKIT_DEVICE double sum_of_projection(const DeviceTensor& tensor, const char* in,
                                        SharedMemory& shared, bool adjacent) {
  const Layout& layout = tensor.in_layout;
  __syncthreads();  // an earlier tensor may still be reading the sums
  for (int head = static_cast<int>(threadIdx.x) / lanes_per_head; head < layout.heads;
       head += heads_per_pass) {
    const float sum = sum_for_norm<T>(tensor, in + head * layout.head_stride * size_of(T::in),
                                      shared.angles, adjacent);
    if (lane_in_group() == 0) shared.sums[head] = sum;
  }
  __syncthreads();
  double total = 0;
  for (int head = 0; head < layout.heads; ++head) total += shared.sums[head];
  return total;
}

// As integers, positive floats keep their order, and fast math cannot drop the test for NaN.
ROPEKIT_DEVICE bool is_usable_scale(float scale) {
  return as<std::uint32_t>(scale) >= as<std::uint32_t>(least_scale) &&
         as<std::uint32_t>(scale) <= as<std::uint32_t>(greatest_scale);
}

// `passes` counts those of earlier tensors.
template <class T>
ROPEKIT_DEVICE void do_tensor(const DeviceCall& call, const DeviceTensor& tensor,
                              const Token& token, SharedMemory& shared, unsigned& passes) {
  const Layout& from = tensor.in_layout;
  const Layout& to = tensor.out.layout;
  const auto heads = static_cast<int>(from.heads);
  const unsigned first_pass = (blockIdx.y + gridDim.y - passes % gridDim.y) % gridDim.y;
  passes += static_cast<unsigned>(heads + heads_per_pass - 1) / heads_per_pass;

  std::uint32_t b = token.b;
  std::uint32_t t = token.t;
  if (tensor.has_slots) {
    const std::int64_t slot = tensor.slots[token.index];
    if (slot < 0) return;
    b = static_cast<std::uint32_t>(slot) / static_cast<std::uint32_t>(to.tokens);
    t = static_cast<std::uint32_t>(slot) - b * static_cast<std::uint32_t>(to.tokens);
  }
  const bool is_whole = tensor.has_norm && tensor.norm.whole_projection;
  const bool is_after = T::in_layer && tensor.norm.after_rotation;
  const float query_scale = T::in_layer && tensor.has_query_scale
                                ? query_scale_at(tensor.query_scale, token.scale_position)
                                : 1;
  float factor = query_scale;
  if (is_whole && heads > 0) {
    const char* const first = tensor.in + index_of(from, token.b, token.t, 0) * size_of(T::in);
    factor = norm_factor(sum_of_projection<T>(tensor, first, shared, call.adjacent),
                         heads * from.head_dim, tensor.norm.epsilon, query_scale);
  }

  const auto first_head =
      static_cast<int>(first_pass * heads_per_pass + threadIdx.x / lanes_per_head);
  for (int head = first_head; head < heads; head += static_cast<int>(gridDim.y) * heads_per_pass) {
    const char* in = tensor.in + index_of(from, token.b, token.t, head) * size_of(T::in);
    char* out = static_cast<char*>(tensor.out.data) + index_of(to, b, t, head) * size_of(T::out);
    const ScaleArgs& scales = tensor.out.scales;
    float scale = scales.value;
    if (scale_of(T::out) == Scale::given && scales.is_list) {
      scale = scales.data[scales.layout.heads == 1 ? 0 : head];
      if (!is_usable_scale(scale)) {
        if (lane_in_group() == 0) atomicOr(call.refusals, cuda::bad_scale);
        continue;
      }
    }
    if (tensor.has_norm && !is_whole) {
      factor = norm_factor(sum_for_norm<T>(tensor, in, shared.angles, call.adjacent), from.head_dim,
                           tensor.norm.epsilon, query_scale);
    }
    const std::int64_t first_weight = tensor.norm.size > from.head_dim ? head * from.head_dim : 0;
    if (tensor.is_aligned) {
      write_head<T::out>(HeadReader<T::in, wide>{tensor, in, first_weight, factor, is_after},
                         shared.angles, call.adjacent, out, scale);
    } else {
      write_head<T::out>(HeadReader<T::in, 1>{tensor, in, first_weight, factor, is_after},
                         shared.angles, call.adjacent, out, scale);
    }
    if (scale_of(T::out) == Scale::computed && lane_in_group() == 0) {
      scales.data[index_of(scales.layout, b, t, head)] = scale;
    }
  }
}

// At its default of 32 registers, ptxas loads each run only after it has stored the last.
template <class Pool, class... T>
__global__ void __launch_bounds__(block_threads, 5)
    rotate_tokens(const __grid_constant__ Params<Pool, sizeof...(T)> params) {
  __shared__ SharedMemory shared;
  const DeviceCall& call = params.call;
  // Every thread finds the same, so a block leaves as one.
  Token token{blockIdx.x, blockIdx.x / call.tokens, blockIdx.x % call.tokens, 0, {}, 0};
  unsigned refusals = locate<(T::in_layer || ...)>(call, params.plans, token);
  ROPEKIT_UNROLL(4)
  for (const DeviceTensor& tensor : params.tensors) refusals |= slot_refusal(tensor, token);
  if (refusals != 0) {
    if (threadIdx.x == 0) atomicOr(call.refusals, refusals);
    return;
  }

  for (auto pair = static_cast<int>(threadIdx.x); pair < call.pairs; pair += block_threads) {
    const int entry = token.plan * call.pairs + pair;
    const auto& all = params.plans.all;
    std::uint32_t phase = phase_at(all, entry, token.position_on(all.axis[entry]));
    if (call.positions.is_fractional) {
      const PositionReader reader(call.positions, call.tokens);
      phase += phase_of_part(reader.fraction(token.b, token.t, all.axis[entry]),
                             all.phase_whole[entry], all.phase_fraction[entry]);
    }
    const auto both = Arithmetic<ScalarLanes>::cos_sin(phase, params.plans.gain[token.plan]);
    shared.angles.cos[pair] = both.cos;
    shared.angles.sin[pair] = both.sin;
  }
  __syncthreads();  // the angles are ready

  unsigned passes = 0;
  int index = 0;
  (do_tensor<T>(call, params.tensors[index++], token, shared, passes), ...);
}

}  // namespace ropekit::detail::gpu::inline ROPEKIT_ISA
