#pragma once

#include "ropekit/plan/spectrum.hpp"

namespace ropekit {

/// LongRoPE (Phi-3). Pair i is slowed by `short_factor[i]` in sequences of up to
/// original_max_position_embeddings tokens, and by `long_factor[i]` in longer ones. The gain is
/// `attention_factor`, or else sqrt(1 + ln(max(factor, 1)) / ln(original_max_position_embeddings));
/// one of the two must be set. Zero means not set.
struct LongRope {
  PairValues short_factor{};
  PairValues long_factor{};
  std::int64_t original_max_position_embeddings{};
  double factor{};  ///< The extended length over the original one.
  double attention_factor{};
  double long_mscale{};  ///< If set, the gain beside `long_factor` (Phi-3.5-MoE).
};

template <>
struct detail::Scheme<LongRope> {
  static constexpr const char* name = "longrope";
  static constexpr const char* type_name = "LongRope";

  static constexpr void keys(auto& scheme, auto visit) {
    visit("short_factor", scheme.short_factor, Key::required);
    visit("long_factor", scheme.long_factor, Key::required);
    visit("original_max_position_embeddings", scheme.original_max_position_embeddings,
          Key::required);
    visit("factor", scheme.factor, Key::optional);
    visit("attention_factor", scheme.attention_factor, Key::optional);
    visit("long_mscale", scheme.long_mscale, Key::optional);
  }

  static constexpr Status scale(const LongRope& scheme, Spectrum& s) {
    const std::int64_t original = scheme.original_max_position_embeddings;
    if (original < 2) {
      return spec_error("original_max_position_embeddings is 1; longrope needs at least 2");
    }
    if (scheme.factor == 0 && scheme.attention_factor == 0) {
      return spec_error("longrope needs factor or attention_factor for its gain; neither is set");
    }
    // Both lists, so that a bad long one fails at load and not in the middle of a request.
    for (int i = 0; i < s.pairs; ++i) {
      ROPEKIT_TRY(check_positive("a value of short_factor", scheme.short_factor.values[i]));
      ROPEKIT_TRY(check_positive("a value of long_factor", scheme.long_factor.values[i]));
    }
    const bool is_long = s.length > original;
    const PairValues& divisors = is_long ? scheme.long_factor : scheme.short_factor;
    for (int i = 0; i < s.pairs; ++i) s.inv_freq[i] = 1 / (divisors.values[i] * s.power[i]);
    if (!is_long) s.max_length = original;

    if (is_long && scheme.long_mscale > 0) {
      s.gain = scheme.long_mscale;
    } else if (scheme.attention_factor > 0) {
      s.gain = scheme.attention_factor;
    } else if (scheme.factor > 1) {
      s.gain = pow(1 + ln(scheme.factor) / ln(static_cast<double>(original)), 0.5);
    }
    return {};
  }
};

}  // namespace ropekit
