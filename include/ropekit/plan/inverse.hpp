#pragma once

#include "ropekit/core/real.hpp"
#include "ropekit/core/result.hpp"
#include "ropekit/plan/plan.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

ROPEKIT_INLINE constexpr Status require_exact(const char* feature, Numerics numerics) {
  if (numerics == Numerics::exact) return {};
  return argument_error("{} needs a plan with exact numerics; this one has transformers", feature);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA

namespace ropekit::inline ROPEKIT_ISA {

/// The plan that undoes `plan` at the same positions, gain included.
/// Error: the plan's numerics are not exact.
constexpr Result<Plan> inverse(Plan plan) noexcept {
  ROPEKIT_TRY(detail::require_exact("the inverse", plan.numerics));
  if (plan.head_dim == 0) return detail::argument_error("the plan is empty; use make_plan");
  plan.gain = (1 / detail::Real(plan.gain)).value;
  for (int i = 0; i < detail::min(plan.rotary_dim / 2, max_pairs); ++i) {
    plan.inv_freq[i] = -plan.inv_freq[i];
    plan.phase_whole[i] = 0 - plan.phase_whole[i];
    plan.phase_fraction[i] = -plan.phase_fraction[i];
  }
  return plan;
}

}  // namespace ropekit::inline ROPEKIT_ISA
