#pragma once

#include "ropekit/plan/spectrum.hpp"

namespace ropekit {

/// Gemma 4. The pairs span the whole window, but only the first `partial_rotary_factor` of them
/// turn, slowed by `factor`. A narrower window would pair other dims at other frequencies.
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
    const double turning = floor((Real(scheme.partial_rotary_factor) * s.pairs).value);
    for (int i = 0; i < s.pairs; ++i) {
      s.inv_freq[i] = i < turning ? s.inv_freq[i] / scheme.factor : 0;
    }
    return {};
  }
};

}  // namespace ropekit
