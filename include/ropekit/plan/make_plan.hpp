#pragma once

#include <cstdint>

#include "ropekit/plan/spec.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// A frequency in the form of Plan::phase_whole and Plan::phase_fraction.
struct PhaseStep {
  std::uint32_t whole;
  float fraction;
};

constexpr PhaseStep phase_step(double radians) {
  const Wide step = Wide{rounded(radians * 0x1p32)} * turns_per_radian;
  const double whole = floor(rounded(step.high + 0.5));
  return {static_cast<std::uint32_t>(static_cast<std::int64_t>(whole)),
          static_cast<float>(round_to_float((step - Wide{whole}).high))};
}

constexpr Result<int> window_width(int head_dim, int rotary_offset, int rotary_dim) {
  if (head_dim < 2 || head_dim > max_head_dim) {
    return spec_error("head_dim is {}; it must be from 2 to {}", head_dim, max_head_dim);
  }
  if (rotary_offset < 0 || rotary_offset > head_dim - 2) {
    return spec_error("rotary_offset is {}; it must be from 0 to {} with head_dim {}",
                      rotary_offset, head_dim - 2, head_dim);
  }
  const int room = head_dim - rotary_offset;
  const int width = rotary_dim == 0 ? room : rotary_dim;
  if (width < 2 || width > room || width % 2 != 0) {
    return spec_error("rotary_dim is {}; it must be even and from 2 to {} with head_dim {}", width,
                      room, head_dim);
  }
  return width;
}

constexpr Status check_options(const Spec& spec, std::int64_t length) {
  if (spec.pairing != Pairing::half && spec.pairing != Pairing::adjacent) {
    return spec_error("pairing is not set; it must be half or adjacent");
  }
  if (spec.numerics != Numerics::exact && spec.numerics != Numerics::transformers) {
    return spec_error("numerics is {}; it must be exact or transformers",
                      static_cast<int>(spec.numerics));
  }
  if (length < 0 || length > max_sequence_length) {
    return spec_error("the sequence length is {}; it must be from 0 to {}", length,
                      max_sequence_length);
  }
  ROPEKIT_TRY(check_positive("theta", spec.theta));
  return check_positive("softmax_multiplier", spec.softmax_multiplier);
}

constexpr Result<Plan> assemble(const Spec& spec, const Spectrum& spectrum, const AxisMap& map) {
  ROPEKIT_TRY(check_positive("the gain (attention_factor)", spectrum.gain.value));
  Plan plan{.head_dim = spec.head_dim,
            .rotary_offset = spec.rotary_offset,
            .rotary_dim = 2 * spectrum.pairs,
            .pairing = spec.pairing,
            .numerics = spec.numerics,
            .axis_count = map.count,
            .gain = spectrum.gain.value,
            .softmax_multiplier = spec.softmax_multiplier,
            .max_length = spectrum.max_length};
  for (int i = 0; i < spectrum.pairs; ++i) {
    const Real forward = spectrum.inv_freq[map.frequency[i]];
    const double frequency = (spec.reversed ? 0 - forward : forward).value;
    if (abs(frequency) > max_frequency) {
      return spec_error(
          "pair {} turns {} radians per position, over the limit of {}; check theta "
          "and factor",
          i, frequency, max_frequency);
    }
    const PhaseStep step = phase_step(frequency);
    plan.inv_freq[i] = frequency;
    plan.axis[i] = map.axis[i];
    plan.phase_whole[i] = step.whole;
    plan.phase_fraction[i] = step.fraction;
  }
  return plan;
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA

namespace ropekit::inline ROPEKIT_ISA {

/// Builds a layer's plan, with the same bits at compile time and at run time. `length` is the
/// sequence's largest position plus one; only LongRope and DynamicNtk read it.
/// Errors name the field at fault. `constexpr Plan p = make_plan(spec).value()` does not compile
/// for an invalid spec.
constexpr Result<Plan> make_plan(const Spec& spec, std::int64_t length = 0) noexcept {
  const auto width = detail::window_width(spec.head_dim, spec.rotary_offset, spec.rotary_dim);
  ROPEKIT_TRY(width);
  ROPEKIT_TRY(detail::check_options(spec, length));
  const int pairs = *width / 2;

  detail::AxisMap map{};
  for (int i = 0; i < pairs; ++i) map.frequency[i] = i;
  ROPEKIT_TRY(spec.axes.visit([&](const auto& axes) { return detail::lay_out(axes, pairs, map); }));

  detail::Spectrum spectrum{
      .pairs = pairs, .single = spec.numerics == Numerics::transformers, .length = length};
  spectrum.set_theta(spec.theta);
  ROPEKIT_TRY(spec.scaling.visit(
      [&](const auto& scheme) { return detail::check_and_scale(scheme, spectrum); }));
  return detail::assemble(spec, spectrum, map);
}

/// The same plan without its `max_length`, for an engine that keeps one table on purpose past the
/// length at which the scheme would change it.
constexpr Plan pinned(Plan plan) noexcept {
  plan.max_length = max_sequence_length;
  return plan;
}

}  // namespace ropekit::inline ROPEKIT_ISA
