// The schemes that change each frequency by a given number, or not at all.
#pragma once

#include "ropekit/plan/spectrum.hpp"

namespace ropekit {

/// Standard RoPE: pair i rotates by theta^(-2i / rotary_dim) radians per position.
struct Unscaled {};

template <>
struct detail::Scheme<Unscaled> {
  static constexpr const char* name = "default";
  static constexpr const char* type_name = "Unscaled";

  static constexpr void keys(auto& /*scheme*/, auto /*visit*/) {}
  static constexpr Status scale(const Unscaled& /*scheme*/, Spectrum& /*spectrum*/) { return {}; }
};

/// Position interpolation: every frequency is divided by `factor`.
struct Linear {
  double factor{};
};

template <>
struct detail::Scheme<Linear> {
  static constexpr const char* name = "linear";
  static constexpr const char* type_name = "Linear";

  static constexpr void keys(auto& scheme, auto visit) {
    visit("factor", scheme.factor, Key::required);
  }

  static constexpr Status scale(const Linear& scheme, Spectrum& s) {
    for (int i = 0; i < s.pairs; ++i) s.inv_freq[i] = s.inv_freq[i] / scheme.factor;
    return {};
  }
};

/// The caller's own frequencies, in radians per position. Theta must be set, but has no effect.
struct Frequencies {
  PairValues inv_freq{};
  double attention_factor = 1;  ///< The gain.
};

template <>
struct detail::Scheme<Frequencies> {
  static constexpr const char* name = "frequencies";
  static constexpr const char* type_name = "Frequencies";

  static constexpr void keys(auto& scheme, auto visit) {
    visit("inv_freq", scheme.inv_freq, Key::required);
    visit("attention_factor", scheme.attention_factor, Key::optional);
  }

  static constexpr Status scale(const Frequencies& scheme, Spectrum& s) {
    for (int i = 0; i < s.pairs; ++i) {
      s.inv_freq[i] = Real(scheme.inv_freq.values[i], s.round_to_float32);
    }
    s.gain = scheme.attention_factor;
    return {};
  }
};

/// The standard frequencies, each divided by a positive number: GGUF's `rope_freqs` tensor.
struct Divisors {
  PairValues divisors{};
  double attention_factor = 1;  ///< The gain.
};

template <>
struct detail::Scheme<Divisors> {
  static constexpr const char* name = "divisors";
  static constexpr const char* type_name = "Divisors";

  static constexpr void keys(auto& scheme, auto visit) {
    visit("divisors", scheme.divisors, Key::required);
    visit("attention_factor", scheme.attention_factor, Key::optional);
  }

  static constexpr Status scale(const Divisors& scheme, Spectrum& s) {
    for (int i = 0; i < s.pairs; ++i) ROPEKIT_TRY(divide(s.inv_freq[i], scheme.divisors, i));
    s.gain = scheme.attention_factor;
    return {};
  }
};

/// Gemma 4. The pairs span the whole window, but only the first `partial_rotary_factor` of them
/// rotate, slowed by `factor`. A narrower window would pair other dims at other frequencies.
struct Proportional {
  double partial_rotary_factor = 1;
  double factor = 1;
};

template <>
struct detail::Scheme<Proportional> {
  static constexpr const char* name = "proportional";
  static constexpr const char* type_name = "Proportional";

  static constexpr void keys(auto& scheme, auto visit) {
    visit("partial_rotary_factor", scheme.partial_rotary_factor, Key::optional);
    visit("factor", scheme.factor, Key::optional);
  }

  static constexpr Status scale(const Proportional& scheme, Spectrum& s) {
    ROPEKIT_TRY(check_positive("factor", scheme.factor));
    if (scheme.partial_rotary_factor > 1) {
      return spec_error("partial_rotary_factor is {}; it must be at most 1",
                        scheme.partial_rotary_factor);
    }
    const double rotating = floor((Real(scheme.partial_rotary_factor) * s.pairs).value);
    for (int i = 0; i < s.pairs; ++i) {
      s.inv_freq[i] = i < rotating ? s.inv_freq[i] / scheme.factor : 0;
    }
    return {};
  }
};

}  // namespace ropekit
