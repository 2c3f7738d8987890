#pragma once

#include "ropekit/plan/spectrum.hpp"

namespace ropekit {

/// Dynamic NTK. It is unscaled up to max_position_embeddings tokens. In a sequence n times that
/// long, theta grows by (factor (n - 1) + 1)^(rotary_dim / (rotary_dim - 2)), so each further token
/// has its own plan.
struct DynamicNtk {
  double factor{};
  std::int64_t max_position_embeddings{};
  bool doubling = false;  ///< n is rounded up to a power of two (Qwen 1).
};

/// Fixed NTK (Hunyuan's `alpha`): theta grows by alpha^(rotary_dim / (rotary_dim - 2)) at every
/// length.
struct NtkAlpha {
  double alpha{};
};

namespace detail::inline ROPEKIT_ISA {

constexpr Status grow_theta(Spectrum& s, Real growth) {
  if (s.pairs < 2) return spec_error("rotary_dim is 2; NTK scaling needs at least 4");
  ROPEKIT_TRY(check_positive("the growth of theta under NTK scaling", growth.value));
  s.set_theta(s.theta * pow(growth, Real(s.width()) / (s.width() - 2)));
  return {};
}

}  // namespace detail::inline ROPEKIT_ISA

template <>
struct detail::Scheme<DynamicNtk> {
  static constexpr const char* name = "dynamic";
  static constexpr const char* type_name = "DynamicNtk";

  static constexpr void keys(auto& scheme, auto visit) {
    visit("factor", scheme.factor, Key::required);
    visit("max_position_embeddings", scheme.max_position_embeddings, Key::required);
    visit("doubling", scheme.doubling, Key::optional);
  }

  static constexpr Status scale(const DynamicNtk& scheme, Spectrum& s) {
    const std::int64_t trained = scheme.max_position_embeddings;
    std::int64_t served = scheme.doubling ? trained : max(s.length, trained);
    while (served < s.length) served *= 2;
    s.max_length = min(served, max_sequence_length);
    if (served == trained) return grow_theta(s, 1);
    const Real length(static_cast<double>(served), s.round_to_float32);
    const Real factor = scheme.factor;
    return grow_theta(s, factor * length / static_cast<double>(trained) - (factor - 1));
  }
};

template <>
struct detail::Scheme<NtkAlpha> {
  static constexpr const char* name = "ntk_alpha";
  static constexpr const char* type_name = "NtkAlpha";

  static constexpr void keys(auto& scheme, auto visit) {
    visit("alpha", scheme.alpha, Key::required);
  }

  static constexpr Status scale(const NtkAlpha& scheme, Spectrum& s) {
    return grow_theta(s, scheme.alpha);
  }
};

}  // namespace ropekit
