#pragma once

#include "ropekit/plan/inverse.hpp"
#include "ropekit/plan/phases.hpp"
#include "ropekit/plan/spectrum.hpp"

namespace ropekit::inline ROPEKIT_ISA {

/// The plan that moves keys from `from` to `to`, gain included: apply it to cached keys at their
/// own positions. It is not a new prefill, which would also change what later layers cached.
/// Errors: numerics that are not exact; plans that differ in window, pairing or axes.
constexpr Result<Plan> transition(const Plan& from, Plan to) noexcept {
  ROPEKIT_TRY(detail::require_exact("a transition", from.numerics));
  ROPEKIT_TRY(detail::require_exact("a transition", to.numerics));
  bool same_pairs = detail::turn_alike(from, to) && to.rotary_dim <= max_head_dim;
  for (int i = 0; same_pairs && i < to.rotary_dim / 2; ++i) same_pairs = from.axis[i] == to.axis[i];
  if (!same_pairs) {
    return detail::argument_error(
        "a transition needs plans with the same window, pairing and axes");
  }
  if (to.head_dim == 0) return detail::argument_error("the plan is empty; use make_plan");
  ROPEKIT_TRY(detail::check_positive("the gain", from.gain));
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

}  // namespace ropekit::inline ROPEKIT_ISA
