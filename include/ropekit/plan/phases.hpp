// A plan's frequencies in the form that kernels read, and whether the two forms agree.
#pragma once

#include <cstdint>

#include "ropekit/core/math.hpp"
#include "ropekit/core/result.hpp"
#include "ropekit/plan/plan.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Returns the pairs of a window, rounded up to whole vectors.
ROPEKIT_HOST_DEVICE constexpr int padded_pairs(int width) {
  return ((width >> 1) + max_lanes - 1) & -max_lanes;
}

// A frequency in the form of Plan::phase_whole and Plan::phase_fraction.
struct PhaseStep {
  std::uint32_t whole;
  float fraction;
};

constexpr PhaseStep phase_step(double radians) {
  const DoubleDouble step = DoubleDouble{rounded(radians * 0x1p32)} * turns_per_radian;
  const double whole = floor(rounded(step.high + 0.5));
  return {static_cast<std::uint32_t>(static_cast<std::int64_t>(whole)),
          static_cast<float>(round_to_float((step - DoubleDouble{whole}).high))};
}

constexpr void set_frequency(Plan& plan, int pair, double radians) {
  const PhaseStep step = phase_step(radians);
  plan.inv_freq[pair] = radians;
  plan.phase_whole[pair] = step.whole;
  plan.phase_fraction[pair] = step.fraction;
}

// The unit is 2^-32 turns per position, so this makes 2e-8 radians at position 2^24.
inline constexpr double phase_tolerance = 0x1p-20;

// Every call runs this quick test. Frequencies above pi fail it, and are left to
// check_each_frequency. `Lanes` is OneDouble, or the wider ones of cpu/simd/batch.hpp.
template <class Lanes>
ROPEKIT_INLINE constexpr bool phases_plainly_agree(const Plan& plan) {
  using Doubles = typename Lanes::Doubles;
  // The scale makes the tolerance 2. From there on, and in a NaN, the exponent's top bit is set.
  constexpr double scale = 2 / phase_tolerance;
  typename Lanes::Bits gaps(0);
  ROPEKIT_UNROLL(2)
  for (int i = 0, end = padded_pairs(plan.rotary_dim); i < end; i += Lanes::size) {
    const Doubles step = Lanes::load(plan.phase_whole + i) + Lanes::load(plan.phase_fraction + i);
    const Doubles wanted = Lanes::load(plan.inv_freq + i) * Doubles(scale * 0x1p32 / two_pi);
    gaps = gaps | as<typename Lanes::Bits>(wanted - step * Doubles(scale));
  }
  return !Lanes::any_has(gaps, std::uint64_t{1} << 62);
}

ROPEKIT_COLD constexpr Status check_each_frequency(const Plan& plan) {
  for (int i = 0; i < plan.rotary_dim / 2; ++i) {
    const double frequency = plan.inv_freq[i];
    if (!is_within(frequency, -max_frequency, max_frequency)) {
      return argument_error("the plan's inv_freq[{}] is {}; its magnitude must be at most {}", i,
                            frequency, max_frequency);
    }
    if (plan.numerics != Numerics::exact) continue;  // Those kernels read inv_freq itself.
    const PhaseStep step = phase_step(frequency);
    const double gap = static_cast<std::int32_t>(plan.phase_whole[i] - step.whole) +
                       (double{plan.phase_fraction[i]} - step.fraction);
    if (!is_within(gap, -phase_tolerance, phase_tolerance)) {
      return argument_error(
          "the plan's inv_freq[{}] is {}, but its phases hold another frequency; pass a plan that "
          "you filled in or edited through plan_from_fields",
          i, frequency);
    }
  }
  return {};
}

// A Plan is open data, so it may have been filled in or edited by hand. Its window must be valid.
template <class Lanes = OneDouble>
ROPEKIT_INLINE constexpr Status check_frequencies(const Plan& plan) {
  const auto gain = as<std::uint32_t>(static_cast<float>(plan.gain)) << 1;
  if (gain == 0 || gain >= 0xff000000) {
    return argument_error("the plan's gain is {}; it must be finite and not 0", plan.gain);
  }
  return phases_plainly_agree<Lanes>(plan) ? Status{} : check_each_frequency(plan);
}

// A pair whose axis is not among the `rows` rows of positions would stay at position 0.
ROPEKIT_INLINE constexpr Status check_pair_axes(const Plan& plan, int rows) {
  if (rows == 1) return {};
  int outside = 0;
  for (int i = 0, end = padded_pairs(plan.rotary_dim); i < end; ++i) {
    outside |= int{static_cast<unsigned>(plan.axis[i]) >= static_cast<unsigned>(rows)};
  }
  if (outside == 0) return {};
  return argument_error("the plan has axis_count {}, but a pair follows another axis", rows);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
