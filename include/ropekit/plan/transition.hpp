// Plans made from other plans: the inverse of one, and the step from one to another.
#pragma once

#include "ropekit/plan/phases.hpp"
#include "ropekit/plan/spectrum.hpp"

namespace ropekit {
namespace detail::inline ROPEKIT_ISA {

ROPEKIT_INLINE constexpr Status require_exact(const char* feature, Numerics numerics) {
  if (numerics == Numerics::exact) return {};
  return argument_error("{} needs a plan with exact numerics; this one has transformers", feature);
}

}  // namespace detail::inline ROPEKIT_ISA

inline namespace ROPEKIT_ISA {

/// The plan that undoes `plan` at the same positions, gain included.
/// Error: the plan's numerics are not exact.
constexpr Result<Plan> inverse(Plan plan) noexcept {
  ROPEKIT_TRY(detail::require_exact("the inverse", plan.numerics));
  if (plan.head_dim == 0) return detail::argument_error("the plan is empty; use make_plan");
  if (plan.rotary_dim != 0) plan.origin = detail::no_layers_origin;
  plan.gain = (1 / detail::Real(plan.gain)).value;
  for (int i = 0; i < detail::min(plan.rotary_dim / 2, max_pairs); ++i) {
    plan.inv_freq[i] = -plan.inv_freq[i];
    plan.phase_whole[i] = 0 - plan.phase_whole[i];
    plan.phase_fraction[i] = -plan.phase_fraction[i];
  }
  return plan;
}

/// The plan that moves keys from `from` to `to`, gain included: apply it to cached keys at their
/// own positions. It is not a new prefill, which would also change what later layers cached.
/// Errors: numerics that are not exact; plans that differ in window, pairing or axes.
constexpr Result<Plan> transition(const Plan& from, Plan to) noexcept {
  ROPEKIT_TRY(detail::require_exact("a transition", from.numerics));
  ROPEKIT_TRY(detail::require_exact("a transition", to.numerics));
  bool same_pairs = detail::rotate_alike(from, to) && to.rotary_dim <= max_head_dim;
  for (int i = 0; same_pairs && i < to.rotary_dim / 2; ++i) same_pairs = from.axis[i] == to.axis[i];
  if (!same_pairs) {
    return detail::argument_error(
        "a transition needs plans with the same window, pairing and axes");
  }
  if (to.head_dim == 0) return detail::argument_error("the plan is empty; use make_plan");
  ROPEKIT_TRY(detail::check_positive("the gain", from.gain));
  if (to.rotary_dim != 0) to.origin = detail::no_layers_origin;
  to.gain = (detail::Real(to.gain) / from.gain).value;
  for (int i = 0; i < to.rotary_dim / 2; ++i) {
    const double difference = (detail::Real(to.inv_freq[i]) - from.inv_freq[i]).value;
    if (!detail::is_within(difference, -max_frequency, max_frequency)) {
      return detail::argument_error("pair {} differs by {} radians per position; the limit is {}",
                                    i, difference, max_frequency);
    }
    detail::set_frequency(to, i, difference);
  }
  return to;
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
