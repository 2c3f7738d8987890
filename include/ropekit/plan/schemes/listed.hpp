#pragma once

#include "ropekit/plan/spectrum.hpp"

namespace ropekit {

/// The caller's own frequencies, in radians per position. Theta must be set, but has no effect.
struct Frequencies {
  PairValues inv_freq{};
  double attention_factor = 1;  ///< The gain.
};

/// The standard frequencies, each divided by a positive number: GGUF's `rope_freqs` tensor.
struct Divisors {
  PairValues divisors{};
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

}  // namespace ropekit
