#pragma once

#include "ropekit/plan/spectrum.hpp"

namespace ropekit {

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

}  // namespace ropekit
