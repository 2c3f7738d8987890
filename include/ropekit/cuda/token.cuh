// What a warp finds out about its token: its position, plan and slot, and then its angles. The
// lists are in device memory, so this is their only check.
#pragma once

#include <cstdint>

#include "ropekit/cuda/params.cuh"

namespace ropekit::detail::gpu::inline ROPEKIT_ISA {

ROPEKIT_DEVICE int lane_in_warp() { return static_cast<int>(threadIdx.x % warp_size); }

struct Token {
  std::uint32_t index;  // in the whole batch
  std::uint32_t b, t;
  int plan = 0;
  std::int32_t position = 0;  // Lane n has that of axis n, and the lanes past the axes the first.
  std::int32_t scale_position = 0;
  bool is_padding = false;  // It lies past the last packed length.
};

// Whether packed lengths rise and end within the tokens. The tokens share out the list, so that
// the work stays linear. Padding checks all of it, since zeros at its end make any token padding.
ROPEKIT_DEVICE bool are_lengths_sound(const Integers& lengths, const Token& token,
                                      std::int64_t tokens) {
  const std::int64_t first = token.is_padding ? 0 : token.t;
  const std::int64_t step = (token.is_padding ? 1 : tokens) * warp_size;
  bool is_sound = true;
  ROPEKIT_GPU_UNROLL(1)
  for (std::int64_t s = first * warp_size + lane_in_warp(); s < lengths.size(); s += step) {
    is_sound = is_sound && lengths[s] <= (s + 1 < lengths.size() ? lengths[s + 1] : tokens);
  }
  return is_sound;
}

// Fills in the plan and the position of a token, and returns the refusal that this lane finds.
template <Path P, class Pool>
ROPEKIT_DEVICE unsigned locate(const DeviceCall& call, const Pool& plans, Token& token) {
  PositionRule rule = call.positions;
  if (P == Path::lean) rule.is_fractional = false;  // The code for fractions then falls away.
  PositionReader reader(rule, call.id_strides);
  if (!reader.seek(token.b, token.t)) return cuda::bad_position;
  if (rule.kind == PositionRule::Kind::packed) {
    token.is_padding = is_packed_padding(rule, token.t);
    if (!are_lengths_sound(rule.list, token, call.tokens.value)) return cuda::bad_position;
    if (token.is_padding) return 0;
  }
  if (Pool::most_plans > 1 && call.plan_indices.size() != 0) {
    const std::int64_t plan =
        call.plan_indices[call.index_by_token ? token.index : reader.sequence(token.b, token.t)];
    if (plan < 0 || plan >= call.plan_count) return cuda::bad_plan_index;
    token.plan = static_cast<int>(plan);
  }
  const std::int64_t at =
      reader.position(token.b, token.t, lane_in_warp() < rule.axes ? lane_in_warp() : 0);
  if (at < -max_position || at > plans.last_position[token.plan]) return cuda::bad_position;
  token.position = static_cast<std::int32_t>(at);
  if (P == Path::lean || !call.has_query_scale) return 0;
  token.scale_position = reader.scale_position(token.b, token.t);
  return token.scale_position < 0 ? cuda::bad_position : 0U;
}

ROPEKIT_DEVICE bool is_past_cache(const DeviceTensor& tensor, const Token& token) {
  return tensor.has_slots && tensor.slots[token.index] >= tensor.capacity;
}

// The token's angles, in the warp's shared memory.
struct WarpAngles {
  float *cos, *sin;
};

// The whole warp takes part.
template <Path P, class Pool>
ROPEKIT_DEVICE void compute_angles(const DeviceCall& call, const Pool& plans, const Token& token,
                                   const WarpAngles& angles) {
  using Math = Arithmetic<ScalarLanes>;
  const auto* all = &plans.all;
  ROPEKIT_HIDE_ADDRESS(all);
  // A lane takes two pairs at a time, so that it waits for their frequencies together.
  ROPEKIT_GPU_UNROLL(1)
  for (int first = 0; first < call.pairs; first += 2 * warp_size) {
    int pair[2], axis[2];
    std::uint32_t whole[2];
    float fraction[2];
    ROPEKIT_GPU_UNROLL(2)
    for (int i = 0; i < 2; ++i) {
      pair[i] = first + i * warp_size + lane_in_warp();
      const int entry = token.plan * call.pairs + min(pair[i], call.pairs - 1);
      axis[i] = all->axis[entry];
      whole[i] = all->phase_whole[entry];
      fraction[i] = all->phase_fraction[entry];
    }
    ROPEKIT_GPU_UNROLL(2)
    for (int i = 0; i < 2; ++i) {
      if (i > 0 && first + warp_size >= call.pairs) break;
      const std::int32_t position = __shfl_sync(whole_warp, token.position, axis[i]);
      std::uint32_t phase = Math::phase_of(position, whole[i], fraction[i]);
      if (P != Path::lean && call.positions.is_fractional) {
        const PositionReader reader(call.positions, call.id_strides);
        phase += phase_of_part(reader.fraction(token.b, token.t, axis[i]), whole[i], fraction[i]);
      }
      const auto both = Math::cos_sin(phase, plans.gain[token.plan]);
      if (pair[i] >= call.pairs) continue;
      angles.cos[pair[i]] = both.cos;
      angles.sin[pair[i]] = both.sin;
    }
  }
  __syncwarp();  // The angles are ready.
}

}  // namespace ropekit::detail::gpu::inline ROPEKIT_ISA
