// What ggml's rope op does with its parameters, as a Spec.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ropekit/plan/make_plan.hpp"

namespace ropekit {

/// The parameters of `ggml_rope_ext` and `ggml_rope_multi`, under ggml's names.
struct GgmlRope {
  int head_dim{};  ///< `a->ne[0]`.
  int n_dims{};    ///< The width of the window; in VISION mode, half of it.
  int mode{};      ///< A GGML_ROPE_TYPE: NORMAL 0, NEOX 2, MROPE 8, VISION 24 or IMROPE 40.
  int n_ctx_orig{};
  double freq_base = 10000;
  double freq_scale = 1;
  double ext_factor = 0;
  double attn_factor = 1;
  double beta_fast = 32;
  double beta_slow = 1;
  int sections[4]{};                      ///< Counts of pairs, in the last three modes.
  std::span<const float> freq_factors{};  ///< The tensor `c`: empty, or at least one a pair.
  int n_offs = 0;                         ///< Of `ggml_rope_set_offset`.
  bool truncate = true;                   ///< Of `ggml_rope_set_truncate`.
  bool backward = false;                  ///< For `ggml_rope_ext_back` and `ggml_rope_multi_back`.
};

}  // namespace ropekit

namespace ropekit::detail::ggml::inline ROPEKIT_ISA {

enum Mode { normal = 0, neox = 2, mrope = 8, vision = 24, imrope = 40 };

inline bool has_sections(int mode) { return (mode & mrope) != 0; }
inline int pairs_of(const GgmlRope& op) { return op.mode == vision ? op.n_dims : op.n_dims / 2; }

inline Status check_sections(const GgmlRope& op) {
  const auto [time, height, width, extra] = op.sections;
  if (min(min(time, height), min(width, extra)) >= 0 && max(time, max(height, width)) > 0 &&
      std::int64_t{time} + height + width + extra <= op.head_dim) {
    return {};
  }
  return spec_error(
      "the sections are [{}, {}, {}, {}]; none may be negative, one of the first three must be "
      "positive, and their sum at most the head's {} dims",
      time, height, width, extra, op.head_dim);
}

inline Status check(const GgmlRope& op) {
  if (op.mode != normal && op.mode != neox && op.mode != mrope && op.mode != vision &&
      op.mode != imrope) {
    return spec_error("mode is {}; it must be 0, 2, 8, 24 or 40", op.mode);
  }
  if (op.n_dims < 2 || op.n_dims % 2 != 0) {
    return spec_error("n_dims is {}; it must be even and positive", op.n_dims);
  }
  ROPEKIT_TRY(window_width(op.head_dim, op.n_offs, op.n_dims));
  if (op.mode == vision && (2 * op.n_dims != op.head_dim || op.n_offs != 0)) {
    return spec_error("n_dims is {} and n_offs {}; VISION mode needs half of the head's {}, and 0",
                      op.n_dims, op.n_offs, op.head_dim);
  }
  if (has_sections(op.mode)) ROPEKIT_TRY(check_sections(op));
  if (!op.freq_factors.empty() && std::ssize(op.freq_factors) < pairs_of(op)) {
    return spec_error("freq_factors has {} values; it needs {}, one for each pair",
                      op.freq_factors.size(), pairs_of(op));
  }
  for (int i = 0; i < pairs_of(op) && !op.freq_factors.empty(); ++i) {
    ROPEKIT_TRY(check_divisor("freq_factors", i, op.freq_factors[static_cast<std::size_t>(i)]));
  }
  ROPEKIT_TRY(check_positive("freq_base", op.freq_base));
  ROPEKIT_TRY(check_positive("freq_scale", op.freq_scale));
  ROPEKIT_TRY(check_positive("attn_factor", op.attn_factor));
  if (is_zero(op.ext_factor)) return {};
  if (!is_within(op.ext_factor, -1e6, 1e6) || op.freq_base < 1.001 || op.n_ctx_orig < 0) {
    return spec_error(
        "ext_factor is {}, freq_base {} and n_ctx_orig {}; YaRN needs a finite factor, a base of "
        "at least 1.001 and a length that is not negative",
        op.ext_factor, op.freq_base, op.n_ctx_orig);
  }
  ROPEKIT_TRY(check_positive("beta_fast", op.beta_fast));
  return check_positive("beta_slow", op.beta_slow);
}

// A pair's place within the sections, which repeat if they are shorter than the window.
inline int sector_of(const GgmlRope& op, int pair) {
  return pair % (op.sections[0] + op.sections[1] + op.sections[2] + op.sections[3]);
}

// The plane of the positions tensor that a pair follows.
inline int plane_of(const GgmlRope& op, int pair) {
  int sector = sector_of(op, pair);
  if (op.mode == imrope) return sector < 3 * op.sections[sector % 3] ? sector % 3 : 3;
  int plane = 0;
  for (; sector >= op.sections[plane]; ++plane) sector -= op.sections[plane];
  return plane;
}

// The i in a pair's frequency, base^(-2i / n_dims). VISION counts from 0 again in each section,
// unless the section before is empty.
inline int exponent_of(const GgmlRope& op, int pair) {
  if (op.mode != vision) return pair;
  const int plane = plane_of(op, pair);
  if (plane > 0 && op.sections[plane - 1] == 0) return pair;
  int exponent = sector_of(op, pair);
  for (int before = 0; before < plane; ++before) exponent -= op.sections[before];
  return exponent;
}

// The factor on a pair's frequency from freq_scale and YaRN's ramp.
inline Real scale_of(const GgmlRope& op, int pair) {
  if (is_zero(op.ext_factor)) return op.freq_scale;
  const auto pair_with_rotations = [&](double rotations) {
    if (op.n_ctx_orig == 0) return -1.0;
    return round_to_float(
        (op.n_dims * ln(op.n_ctx_orig / (Real(rotations) * two_pi)) / (2 * ln(op.freq_base)))
            .value);
  };
  const double first = pair_with_rotations(op.beta_fast);
  const double last = pair_with_rotations(op.beta_slow);
  const double low = max(op.truncate ? floor(first) : first, 0.0);
  const double high = min(op.truncate ? ceil(last) : last, op.n_dims - 1.0);
  const Real ramp = (pair - Real(low)) / max(Real(high) - low, Real(0.001));
  const Real kept = (1 - min(max(ramp, Real(0)), Real(1))) * op.ext_factor;
  return op.freq_scale * (1 - kept) + kept;
}

// YaRN's gain, 1 + 0.1 mscale ln(factor).
inline Real yarn_gain(double freq_scale, double mscale = 1) {
  return 1 - 0.1 * Real(mscale) * ln(freq_scale);
}

// The gain that ggml applies by itself, on top of attn_factor.
inline Real built_in_gain(const GgmlRope& op) {
  return is_zero(op.ext_factor) ? 1 : yarn_gain(op.freq_scale);
}

inline double frequency_of(const GgmlRope& op, int pair) {
  const Real power = pow(Real(op.freq_base), Real(-2 * exponent_of(op, pair)) / op.n_dims);
  return (power * scale_of(op, pair)).value;
}

inline AxisLayout axes_of(const GgmlRope& op, int least_planes) {
  if (!has_sections(op.mode)) return {};
  ListedAxes planes{.count = least_planes};
  for (int i = 0; i < pairs_of(op); ++i) {
    planes.axis.push_back(plane_of(op, i));
    planes.count = max(planes.count, plane_of(op, i) + 1);
  }
  return planes;
}

// The scheme that a config would name for these parameters.
inline Scaling named_scaling(const GgmlRope& op) {
  const double factor = round_to_float((1 / Real(op.freq_scale)).value);
  if (factor == 1) return {};
  if (is_zero(op.ext_factor)) return Linear{factor};
  return Yarn{factor, op.n_ctx_orig, op.beta_fast, op.beta_slow, op.truncate, 1};
}

inline Scaling listed_frequencies(const GgmlRope& op) {
  Frequencies listed;
  for (int i = 0; i < pairs_of(op); ++i) listed.inv_freq.push_back(frequency_of(op, i));
  return listed;
}

inline bool has_frequencies_of(const GgmlRope& op, const Spec& spec) {
  Plan plan;
  if (!fill_plan(spec, 0, plan)) return false;
  for (int i = 0; i < pairs_of(op); ++i) {
    const double frequency = frequency_of(op, i);
    if (!(abs(plan.inv_freq[i] - frequency) <= 1e-5 * abs(frequency))) return false;
  }
  return true;
}

// The op must have passed `check`. With sections, the Spec has at least `least_planes` axes.
inline Spec spec_of(const GgmlRope& op, int least_planes) {
  Spec spec{.head_dim = op.head_dim,
            .theta = op.freq_base,
            .pairing = op.mode == normal ? Pairing::adjacent : Pairing::half,
            .scaling = named_scaling(op),
            .axes = axes_of(op, least_planes),
            .rotary_dim = 2 * pairs_of(op),
            .rotary_offset = op.n_offs};
  // No named scheme has a fractional ext_factor, swapped betas or VISION's powers.
  if (!has_frequencies_of(op, spec)) spec.scaling = listed_frequencies(op);
  spec.reversed = op.backward;
  spec.gain = round_to_float((op.attn_factor * built_in_gain(op)).value);
  for (int i = 0; i < pairs_of(op) && !op.freq_factors.empty(); ++i) {
    spec.divisors.push_back(op.freq_factors[static_cast<std::size_t>(i)]);
  }
  return spec;
}

// The op as ggml runs it, whose tensor of positions has four planes in the modes with sections.
inline Result<Spec> checked_spec_of(const GgmlRope& op) {
  ROPEKIT_TRY(check(op));
  return spec_of(op, /*least_planes=*/4);
}

}  // namespace ropekit::detail::ggml::inline ROPEKIT_ISA
