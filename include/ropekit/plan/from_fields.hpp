#pragma once

#include "ropekit/plan/make_plan.hpp"

namespace ropekit::inline ROPEKIT_ISA {

/// A usable plan from one that you filled in or edited, say from `ropekit plan --json`. It reads
/// every field but the two `phase_` lists, and equal fields give equal fingerprints and bits.
/// A `rotary_dim` of 0 means the rest of the head, an `axis_count` of 0 as many axes as the pairs
/// follow, and a `max_length` of 0 any length. Errors: `invalid_spec`, with the field at fault.
constexpr Result<Plan> plan_from_fields(Plan plan) noexcept {
  using detail::spec_error;
  if (detail::required_head_dim(plan) == no_rope.head_dim && plan.rotary_dim == 0) {
    return no_rope_of(plan.head_dim);
  }
  plan.unrotated = false;
  const auto width = detail::window_width(plan.head_dim, plan.rotary_offset, plan.rotary_dim);
  ROPEKIT_TRY(width);
  plan.rotary_dim = *width;
  ROPEKIT_TRY(detail::check_enums(plan.pairing, plan.numerics));
  ROPEKIT_TRY(detail::check_positive("gain", plan.gain));
  ROPEKIT_TRY(detail::check_positive("softmax_multiplier", plan.softmax_multiplier));
  if (plan.max_length == 0) plan.max_length = max_sequence_length;
  ROPEKIT_TRY(detail::check_key("max_length", plan.max_length, detail::Key::required, 0));
  if (plan.axis_count < 0 || plan.axis_count > max_axes) {
    return spec_error("axis_count is {}; it must be from 0 to {}", plan.axis_count, max_axes);
  }

  const int axes = plan.axis_count == 0 ? max_axes : plan.axis_count;
  for (int i = 0; i < max_pairs; ++i) {
    const bool is_used = i < plan.rotary_dim / 2;
    const double frequency = is_used ? plan.inv_freq[i] : 0;
    if (!detail::is_within(frequency, -max_frequency, max_frequency)) {
      return spec_error("inv_freq[{}] is {}; its magnitude must be at most {}", i, frequency,
                        max_frequency);
    }
    detail::set_frequency(plan, i, frequency);
    if (!is_used) plan.axis[i] = 0;
    if (plan.axis[i] < 0 || plan.axis[i] >= axes) {
      return spec_error("axis[{}] is {}; it must be from 0 to {}", i, plan.axis[i], axes - 1);
    }
    plan.axis_count = detail::max(plan.axis_count, plan.axis[i] + 1);
  }
  return plan;
}

}  // namespace ropekit::inline ROPEKIT_ISA
