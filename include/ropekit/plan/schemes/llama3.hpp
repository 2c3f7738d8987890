#pragma once

#include "ropekit/plan/spectrum.hpp"

namespace ropekit {

/// Llama 3.1. Wavelengths under original_max_position_embeddings / high_freq_factor tokens are
/// kept, those over original_max_position_embeddings / low_freq_factor are stretched by `factor`,
/// and those between are blended.
struct Llama3 {
  double factor{};
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  std::int64_t original_max_position_embeddings = 8192;
};

template <>
struct detail::Scheme<Llama3> {
  static constexpr const char* name = "llama3";
  static constexpr const char* type_name = "Llama3";

  static constexpr void keys(auto& scheme, auto visit) {
    visit("factor", scheme.factor, Key::required);
    visit("low_freq_factor", scheme.low_freq_factor, Key::required);
    visit("high_freq_factor", scheme.high_freq_factor, Key::required);
    visit("original_max_position_embeddings", scheme.original_max_position_embeddings,
          Key::required);
  }

  static constexpr Status scale(const Llama3& scheme, Spectrum& s) {
    const Real low = scheme.low_freq_factor;
    const Real high = scheme.high_freq_factor;
    const Real original = static_cast<double>(scheme.original_max_position_embeddings);
    if (high < low) {
      return spec_error("high_freq_factor is {}; it must be at least low_freq_factor, {}",
                        high.value, low.value);
    }
    for (int i = 0; i < s.pairs; ++i) {
      const Real unscaled = s.inv_freq[i];
      const Real wavelength = two_pi / unscaled;
      if (original / low < wavelength) {
        s.inv_freq[i] = unscaled / scheme.factor;
      } else if (low < high && !(wavelength < original / high)) {  // Llama 4 has low == high
        const Real kept = (original / wavelength - low) / (high - low);
        s.inv_freq[i] = (1 - kept) * unscaled / scheme.factor + kept * unscaled;
      }
    }
    return {};
  }
};

}  // namespace ropekit
