// The two ways to a Plan: from a Spec, and from fields that the caller filled in.
#pragma once

#include <cstdint>

#include "ropekit/plan/axes.hpp"
#include "ropekit/plan/phases.hpp"
#include "ropekit/plan/plan.hpp"
#include "ropekit/plan/scaling.hpp"

namespace ropekit {

/// The numbers that define one layer's rotation. `head_dim`, `theta` and `pairing` are required;
/// any scaling goes with any axes, pairing and window.
struct Spec {
  int head_dim{};  ///< Elements in a head.
  double theta{};  ///< The base of the frequencies: `rope_theta`.
  Pairing pairing{};
  Scaling scaling{};
  AxisLayout axes{};
  int rotary_dim{};     ///< Even width of the rotary window; 0 for the rest of the head.
  int rotary_offset{};  ///< First dim of the window.
  Numerics numerics = Numerics::exact;
  bool reversed = false;          ///< Rotates by the negative angle (nanochat).
  double softmax_multiplier = 1;  ///< Copied to the Plan.
  double gain = 1;                ///< Multiplies the scheme's own gain.
  /// Empty, or for each pair a positive number that divides its frequency after any scheme.
  PairValues divisors{};
  /// If not 0, no plan serves a longer sequence: past it, the model does what is no plain rotation,
  /// as Qwen2.5-1M does with its dual chunks.
  std::int64_t max_length{};
};

namespace detail::inline ROPEKIT_ISA {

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

constexpr Status check_enums(Pairing pairing, Numerics numerics) {
  if (pairing != Pairing::half && pairing != Pairing::adjacent) {
    return spec_error("pairing is not set; it must be half or adjacent");
  }
  if (numerics != Numerics::exact && numerics != Numerics::transformers) {
    return spec_error("numerics is {}; it must be exact or transformers",
                      static_cast<int>(numerics));
  }
  return {};
}

constexpr Status check_options(const Spec& spec, std::int64_t length) {
  ROPEKIT_TRY(check_enums(spec.pairing, spec.numerics));
  if (length < 0 || length > max_sequence_length) {
    return spec_error("the sequence length is {}; it must be from 0 to {}", length,
                      max_sequence_length);
  }
  if (spec.max_length < 0) return spec_error("max_length is negative; 0 means no limit");
  ROPEKIT_TRY(check_positive("theta", spec.theta));
  ROPEKIT_TRY(check_positive("gain", spec.gain));
  return check_positive("softmax_multiplier", spec.softmax_multiplier);
}

constexpr Status check_served(const Spec& spec, std::int64_t length) {
  if (spec.max_length <= 0 || length <= spec.max_length) return {};
  return spec_error(
      "the sequence has {} tokens, but no plan serves more than {}: past that, this model's "
      "attention is no plain rotation",
      length, spec.max_length);
}

// Sets the pairs from `first` on, which `spectrum` spans.
constexpr Status set_pairs(const Spec& spec, const Spectrum& spectrum, const AxisMap& map,
                           int first, Plan& plan) {
  for (int i = first; i < first + spectrum.pairs; ++i) {
    Real forward = spectrum.inv_freq[map.frequency[i]];
    if (spec.divisors.size != 0) ROPEKIT_TRY(divide(forward, spec.divisors, i));
    const double frequency = (spec.reversed ? 0 - forward : forward).value;
    if (abs(frequency) > max_frequency) {
      return spec_error(
          "pair {} turns {} radians per position, over the limit of {}; check theta "
          "and factor",
          i, frequency, max_frequency);
    }
    set_frequency(plan, i, frequency);
    plan.axis[i] = map.axis[i];
  }
  plan.gain = (Real(spectrum.gain.value) * spec.gain).value;
  plan.max_length = spectrum.max_length;
  if (spec.max_length != 0) plan.max_length = min(plan.max_length, spec.max_length);
  return check_positive("the gain (attention_factor)", plan.gain);
}

// Takes a word at a time, since dynamic NTK makes a plan for each token.
struct OriginHash {
  std::uint64_t value = 0;

  constexpr void add(std::int64_t word) {
    value = (value + 1 + static_cast<std::uint64_t>(word)) * 0x9e3779b97f4a7c15;
    value ^= value >> 32;
  }
  constexpr void add(int number) { add(std::int64_t{number}); }
  constexpr void add(double number) { add(is_zero(number) ? 0 : as<std::int64_t>(number)); }
  constexpr void add(const PairValues& list) {
    for (int i = 0; i < list.size; ++i) add(list.values[i]);
  }
};

// The spec must be valid. Its numerics and `max_length` are left out, as they make no other layer.
constexpr std::uint64_t origin_of(const Spec& spec, int width, const AxisMap& map) {
  OriginHash hash;
  const auto add = [&](const auto&... values) { (hash.add(values), ...); };
  add(spec.head_dim, spec.rotary_offset, width, static_cast<int>(spec.pairing), spec.theta,
      spec.reversed, spec.softmax_multiplier, spec.gain, spec.divisors, map.count);
  for (const int pairs : map.block_pairs) add(pairs);
  for (int i = 0; i < width / 2; ++i) add(map.frequency[i] * max_axes + map.axis[i]);
  spec.scaling.visit([&]<class Parameters>(const Parameters& scheme) {
    for (const char* letter = Scheme<Parameters>::name; *letter != 0; ++letter) add(*letter);
    Scheme<Parameters>::keys(scheme, [&](const char*, const auto& value, Key) { add(value); });
  });
  return hash.value | 4;  // It is none of the reserved ones.
}

// Fills an empty Plan. Unlike make_plan, it takes a length past `spec.max_length`.
ROPEKIT_NOINLINE constexpr Status fill_plan(const Spec& spec, std::int64_t length, Plan& plan) {
  const auto width = window_width(spec.head_dim, spec.rotary_offset, spec.rotary_dim);
  ROPEKIT_TRY(width);
  ROPEKIT_TRY(check_options(spec, length));
  const int pairs = *width / 2;
  if (spec.divisors.size != 0) ROPEKIT_TRY(check_size("divisors", spec.divisors, pairs));

  AxisMap map{.block_pairs = {pairs}};
  for (int i = 0; i < pairs; ++i) map.frequency[i] = static_cast<std::int16_t>(i);
  ROPEKIT_TRY(spec.axes.visit([&](const auto& axes) { return lay_out(axes, pairs, map); }));
  plan.head_dim = spec.head_dim;
  plan.rotary_offset = spec.rotary_offset;
  plan.rotary_dim = *width;
  plan.pairing = spec.pairing;
  plan.numerics = spec.numerics;
  plan.axis_count = map.count;
  plan.softmax_multiplier = spec.softmax_multiplier;

  for (int block = 0, first = 0; first < pairs; first += map.block_pairs[block++]) {
    Spectrum spectrum{.pairs = map.block_pairs[block],
                      .round_to_float32 = spec.numerics == Numerics::transformers,
                      .length = length};
    spectrum.set_theta(spec.theta);
    ROPEKIT_TRY(
        spec.scaling.visit([&](const auto& scheme) { return check_and_scale(scheme, spectrum); }));
    ROPEKIT_TRY(set_pairs(spec, spectrum, map, first, plan));
  }
  plan.origin = origin_of(spec, *width, map);
  return {};
}

}  // namespace detail::inline ROPEKIT_ISA

inline namespace ROPEKIT_ISA {

/// Builds a layer's plan, with the same bits at compile time and at run time. `length` is the
/// sequence's largest position plus one; only LongRope, DynamicNtk and `Spec::max_length` read it.
/// Errors name the field at fault. `constexpr Plan p = make_plan(spec).value()` does not compile
/// for an invalid spec.
constexpr Result<Plan> make_plan(const Spec& spec, std::int64_t length = 0) noexcept {
  ROPEKIT_TRY(detail::check_served(spec, length));
  Plan plan{};
  ROPEKIT_TRY(detail::fill_plan(spec, length, plan));
  return plan;
}

/// The same plan without its `max_length`, for an engine that keeps one table on purpose past the
/// length at which the scheme would change it.
constexpr Plan pinned(Plan plan) noexcept {
  plan.max_length = max_sequence_length;
  return plan;
}

/// A usable plan from one that you filled in or edited, say from `ropekit plan --json`. It reads
/// all but `origin` and the two `phase_` lists, and equal fields give equal fingerprints and bits.
/// A `rotary_dim` of 0 means the rest of the head, an `axis_count` of 0 as many axes as the pairs
/// follow, and a `max_length` of 0 any length. Errors: `invalid_spec`, with the field at fault.
constexpr Result<Plan> plan_from_fields(Plan plan) noexcept {
  using detail::spec_error;
  if (detail::required_head_dim(plan) == no_rope.head_dim && plan.rotary_dim == 0) {
    return no_rope_of(plan.head_dim);
  }
  plan.unrotated = false;
  plan.origin = 0;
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

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
