// For kernels of your own that fuse RoPE. This header needs no CUDA.
#pragma once

#ifndef __cpp_concepts
#error "ropekit needs C++20: compile with -std=c++20"
#else

#include <cstdint>

#include "ropekit/call/angles.hpp"
#include "ropekit/call/arithmetic.hpp"
#include "ropekit/plan/transition.hpp"

namespace ropekit::cuda {

/// What a GPU thread needs of a plan with up to `Pairs` pairs, in 9 bytes a pair: small enough to
/// be a kernel's parameter. Make one with device_plan.
template <int Pairs = 128>
struct DevicePlan {
  float gain;
  std::uint32_t phase_whole[Pairs];
  float phase_fraction[Pairs];
  std::uint8_t axis[Pairs];  ///< The row of positions that each pair follows.
};

/// The cosine and sine of one angle.
struct CosSin {
  float cos, sin;
};

}  // namespace ropekit::cuda

namespace ropekit::detail::gpu::inline ROPEKIT_ISA {

constexpr Status check_plan(const Plan& plan) {
  ROPEKIT_TRY(check_rotary(rotary_args_of(plan)));
  if (plan.numerics != Numerics::exact) {
    return make_error(ErrorCode::unsupported,
                      "CUDA has only exact numerics; this plan has transformers");
  }
  ROPEKIT_TRY(check_frequencies(plan));
  return check_pair_axes(plan, max(plan.axis_count, 1));
}

template <int Pairs>
constexpr void copy_pairs(const Plan& plan, int first, cuda::DevicePlan<Pairs>& target) {
  for (int i = 0; i < plan.rotary_dim / 2; ++i) {
    target.phase_whole[first + i] = plan.phase_whole[i];
    target.phase_fraction[first + i] = plan.phase_fraction[i];
    target.axis[first + i] = static_cast<std::uint8_t>(plan.axis[i]);
  }
}

template <int Pairs>
ROPEKIT_HOST_DEVICE std::uint32_t phase_at(const cuda::DevicePlan<Pairs>& plan, int pair,
                                           std::int32_t position) {
  return Arithmetic<ScalarLanes>::phase_of(position, plan.phase_whole[pair],
                                           plan.phase_fraction[pair]);
}

}  // namespace ropekit::detail::gpu::inline ROPEKIT_ISA

namespace ropekit::cuda::inline ROPEKIT_ISA {

/// The compact form of a plan, at compile time or at run time.
/// Errors: more than `Pairs` pairs; numerics that are not exact; a plan that kernels would refuse.
template <int Pairs = 128>
constexpr Result<DevicePlan<Pairs>> device_plan(const Plan& plan) noexcept {
  ROPEKIT_TRY(detail::gpu::check_plan(plan));
  if (plan.rotary_dim / 2 > Pairs) {
    return detail::argument_error("the plan has {} pairs; use device_plan<{}>", plan.rotary_dim / 2,
                                  plan.rotary_dim / 2);
  }
  DevicePlan<Pairs> compact{};
  compact.gain = static_cast<float>(plan.gain);
  detail::gpu::copy_pairs(plan, 0, compact);
  return compact;
}

/// The cos and sin of a pair at a position, times the gain, with the bits that the kernels use. On
/// the host or the device. Neither `pair` nor the plan's `max_length` is checked.
template <int Pairs>
ROPEKIT_HOST_DEVICE CosSin cos_sin(const DevicePlan<Pairs>& plan, int pair,
                                   std::int32_t position) noexcept {
  const auto both = detail::Arithmetic<detail::ScalarLanes>::cos_sin(
      detail::gpu::phase_at(plan, pair, position), plan.gain);
  return {both.cos, both.sin};
}

}  // namespace ropekit::cuda::inline ROPEKIT_ISA

#endif
