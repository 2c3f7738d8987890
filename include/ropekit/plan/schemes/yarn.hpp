#pragma once

#include "ropekit/plan/spectrum.hpp"

namespace ropekit {

/// YaRN. Pairs that make over `beta_fast` rotations in the original length are kept, those that
/// make under `beta_slow` are slowed by `factor`, and a ramp joins them. Swapped betas reverse the
/// ramp, as they do in transformers.
/// With g(m) = 1 + 0.1 m ln(max(factor, 1)), the gain is `attention_factor` if that is set, else
/// g(mscale) / g(mscale_all_dim) if both are set, else g(1). Zero means not set.
struct Yarn {
  double factor{};
  std::int64_t original_max_position_embeddings{};
  double beta_fast = 32;
  double beta_slow = 1;
  bool truncate = true;  ///< Widens the ramp to whole pairs.
  double attention_factor{};
  double mscale{};
  double mscale_all_dim{};  ///< Does not set Spec::softmax_multiplier; load_config does that.
};

template <>
struct detail::Scheme<Yarn> {
  static constexpr const char* name = "yarn";
  static constexpr const char* type_name = "Yarn";

  static constexpr void keys(auto& scheme, auto visit) {
    visit("factor", scheme.factor, Key::required);
    visit("original_max_position_embeddings", scheme.original_max_position_embeddings,
          Key::required);
    visit("beta_fast", scheme.beta_fast, Key::optional);
    visit("beta_slow", scheme.beta_slow, Key::optional);
    visit("truncate", scheme.truncate, Key::optional);
    visit("attention_factor", scheme.attention_factor, Key::optional);
    visit("mscale", scheme.mscale, Key::optional);
    visit("mscale_all_dim", scheme.mscale_all_dim, Key::optional);
  }

  static constexpr Real magnitude(Real factor, Real mscale) {
    return 1 < factor ? 0.1 * mscale * ln(factor) + 1 : 1;
  }

  static constexpr Real gain(const Yarn& scheme) {
    if (scheme.attention_factor > 0) return scheme.attention_factor;
    if (scheme.mscale == 0 || scheme.mscale_all_dim == 0) return magnitude(scheme.factor, 1);
    return magnitude(scheme.factor, scheme.mscale) /
           magnitude(scheme.factor, scheme.mscale_all_dim);
  }

  static constexpr Status scale(const Yarn& scheme, Spectrum& s) {
    if (s.theta < 1.001) {
      return spec_error("theta is {}; yarn needs at least 1.001", s.theta.value);
    }
    const auto pair_that_rotates = [&](Real times) {
      const Real original = static_cast<double>(scheme.original_max_position_embeddings);
      return (s.width() * ln(original / (times * two_pi)) / (2 * ln(s.theta))).value;
    };
    double first = pair_that_rotates(scheme.beta_fast > 0 ? scheme.beta_fast : Yarn{}.beta_fast);
    double last = pair_that_rotates(scheme.beta_slow > 0 ? scheme.beta_slow : Yarn{}.beta_slow);
    first = max(scheme.truncate ? floor(first) : first, 0.0);
    // The bound is the width and not the pair count, since the models were trained so.
    last = min(scheme.truncate ? ceil(last) : last, s.width() - 1);
    const Real span = (first == last ? Real(last) + 0.001 : Real(last)) - first;
    for (int i = 0; i < s.pairs; ++i) {
      const Real ramp = (Real(i, s.round_to_float32) - first) / span;
      const Real kept =
          1 - max(min(ramp, Real(1, s.round_to_float32)), Real(0, s.round_to_float32));
      s.inv_freq[i] = 1 / (scheme.factor * s.power[i]) * (1 - kept) + s.inv_freq[i] * kept;
    }
    s.gain = gain(scheme);
    return {};
  }
};

}  // namespace ropekit
