// The mistakes in applying a spec, and the search for the simplest Theory that fits a Measurement.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <set>
#include <vector>

#include "ropekit/diagnose/suspects.hpp"

namespace ropekit::detail::diagnosis {

// A mistake in applying any spec.
struct KernelMistake {
  Fault::Kind kind;  // It is twice, direction, scaling or precision.
  Rounding rounding{};
  double scale = 1;  // It multiplies every angle.

  void apply(Guess& guess) const {
    if (kind == Fault::Kind::precision) guess.rounding = rounding;
    if (kind == Fault::Kind::twice) guess.gain *= guess.gain;
    for (double& frequency : guess.inv_freq) frequency *= scale;
  }
};

inline std::vector<KernelMistake> list_kernel_mistakes(const Spec& spec) {
  std::vector<KernelMistake> mistakes{{Fault::Kind::twice, {}, 2},
                                      {Fault::Kind::direction, {}, -1}};
  // A fitted factor covers any scale of the positions where the scheme is linear or absent.
  if (is_scaled(spec) && !spec.scaling.holds<Linear>()) {
    const double factor = max(scheme_value(spec.scaling, "factor"), 1.0);
    for (const double scale : std::set{0.25, 0.5, 2.0, 4.0, factor, 1 / factor}) {
      if (scale != 1) mistakes.push_back({Fault::Kind::scaling, {}, scale});
    }
  }
  // Each bit stands for a flag of Rounding, and those with the fewest bits go first.
  for (const int held : {1, 2, 4, 3, 5, 6, 7}) {
    for (const FloatFormat* const format : {bfloat16, float16}) {
      mistakes.push_back(
          {Fault::Kind::precision, {format, (held & 1) != 0, (held & 2) != 0, (held & 4) != 0}});
    }
  }
  return mistakes;
}

// What a theory leaves to be fitted to the measurement.
enum class Unknown {
  nothing,
  theta,
  factor,
  length,  // The one that dynamic NTK was given.
  offset,
  theta_and_offset,
  axes,
  coarse_frequencies,  // They were computed in the format of the theory's precision mistake.
  frequencies
};

// One explanation of a measurement: a suspect, some kernel mistakes, and at most one Unknown.
struct Theory {
  const Measurement* measured;
  const Suspect* suspect;
  std::vector<KernelMistake> mistakes{};
  Unknown unknown = Unknown::nothing;
  // The number of mistakes. A fitted number counts for a little more. One that nobody would write,
  // and free frequencies, which can mimic much, count for more than two named mistakes.
  double cost = 0;
  Guess guess{};
  double value = 0;  // The theta, factor or length that was fitted.
};

inline bool has_other_window(const Theory& theory) {
  const Geometry& geometry = theory.measured->geometry;
  return geometry.offset != theory.suspect->spec.rotary_offset ||
         geometry.width != theory.suspect->spec.rotary_dim;
}

inline bool has_other_pairing(const Theory& theory) {
  return theory.measured->geometry.pairing != theory.suspect->spec.pairing;
}

// A wrong scheme brings its own gain, or leaves the right one.
inline bool has_other_gain(const Theory& theory, double right_gain) {
  const std::optional<Fault>& fault = theory.suspect->fault;
  const bool is_other_scheme =
      theory.unknown == Unknown::factor || (fault && fault->kind == Fault::Kind::scaling);
  return !theory.measured->gain.allows(theory.guess.gain) &&
         !(is_other_scheme && theory.measured->gain.allows(right_gain));
}

// What a fitted number adds to the cost. People write a round theta or factor, but any length.
inline double oddness(Unknown unknown, double value) {
  const auto has_digits = [](int digits, double x) { return significant(x, digits) == x; };
  if (unknown == Unknown::length) return 0;
  if (!has_digits(2, value)) return 1.1;
  if (unknown == Unknown::factor) return has_digits(1, value) ? 0 : 0.1;
  const bool is_usual_theta = value <= 1e7 && (has_digits(1, value) || has_digits(1, 2 * value));
  return is_usual_theta ? 0 : 0.2;
}

// Fits theta, the factor or the length.
inline bool fit_number(const Measurement& measured, Theory& theory) {
  Suspect changed = *theory.suspect;
  const Spec& spec = theory.suspect->spec;
  const double factor = scheme_value(spec.scaling, "factor");
  const double trained = scheme_value(spec.scaling, "max_position_embeddings");
  const Guesses guess_at = [&](double value) {
    if (theory.unknown == Unknown::factor) {
      changed.spec.scaling = with_value(spec.scaling, "factor", value);
    } else if (theory.unknown == Unknown::length) {
      changed.spec.scaling = NtkAlpha{1 + factor * (value / trained - 1)};
    } else {
      changed.spec.theta = value;
    }
    std::optional<Guess> guess = guess_of(changed, measured.geometry);
    for (const KernelMistake& mistake : theory.mistakes) {
      if (guess) mistake.apply(*guess);
    }
    return guess;
  };
  // Below a factor of 1 and a theta of 100, these two schemes stop being monotonic.
  Interval range{spec.scaling.holds<Yarn>() ? 100.0 : 2.0, 1e12};
  double hint = spec.theta;
  if (theory.unknown == Unknown::factor) {
    range = {spec.scaling.holds<DynamicNtk>() ? 1 : 0.01, 1e4};
    hint = 1;
  } else if (theory.unknown == Unknown::length) {
    range = {trained, 1e4 * trained};
    hint = trained;
  }
  const std::optional<double> value = fit_positive(measured, guess_at, range, hint);
  if (!value) return false;
  theory.value = *value;
  theory.guess = *guess_at(*value);
  theory.cost += oddness(theory.unknown, *value);
  return true;
}

// Engines order their steps in many ways, so no formula is assumed. Each frequency must be near the
// right one, and a number of the format, before or after the scaling. Only a pair that the scheme
// blends may be any number that is near.
inline bool fit_coarse_frequencies(const Measurement& measured, Theory& theory) {
  Guess& guess = theory.guess;
  const FloatFormat& format = *guess.rounding.format;
  const Spec& spec = theory.suspect->spec;
  const std::optional<Guess> unscaled =
      guess_of({with_scaling_of(spec, {}), theory.suspect->length}, measured.geometry);
  if (!unscaled) return false;
  bool is_blended = false;
  for (std::size_t pair = 0; pair < guess.inv_freq.size(); ++pair) {
    const double right = guess.inv_freq[pair];
    const double ratio = right / unscaled->inv_freq[pair];
    const auto fits_as = [&](double frequency) {
      guess.inv_freq[pair] = frequency;
      return pair_may_fit(measured, pair, guess, guess);
    };
    // Two roundings of the exponent grow by the logarithm; 8 more serve the other steps.
    const double roundings = 8 - 2 * std::log(min(abs(unscaled->inv_freq[pair]), 1.0));
    bool found = false;
    for (double step = 0; step <= roundings && !found; step = step > 0 ? -step : 1 - step) {
      const double near = 1 + step * format.unit();
      found = fits_as(format.round(right * near)) ||
              fits_as(format.round(unscaled->inv_freq[pair] * near) * ratio);
    }
    // A power that overflows float16 stops its pair.
    if (found || (&format == float16 && spec.theta > 65504 && pair > 0 && fits_as(0))) continue;
    if (abs(ratio - 1) < 1e-9 || count_positions(measured, guess.rounding) < 4) return false;
    const double reach = abs(right) * roundings * format.unit();
    guess.inv_freq[pair] = right;
    if (!fit_frequency(measured, pair, guess, {right - reach, right + reach})) return false;
    is_blended = true;
  }
  if (is_blended) theory.cost += 1.05;
  return true;
}

inline bool fit_frequencies(const Measurement& measured, Guess& guess) {
  if (count_positions(measured) < 4) return false;  // Some frequency fits any few angles.
  for (std::size_t pair = 0; pair < guess.inv_freq.size(); ++pair) {
    if (!fit_frequency(measured, pair, guess)) return false;
  }
  return true;
}

// Fits the theory's Unknown, and returns whether the theory then agrees with its measurement.
inline bool fit_theory(Theory& theory) {
  const Measurement& measured = *theory.measured;
  switch (theory.unknown) {
    case Unknown::nothing: return fits(measured, theory.guess);
    case Unknown::theta:
    case Unknown::factor:
    case Unknown::length: return fit_number(measured, theory);
    case Unknown::offset: return fit_offset(measured, theory.guess);
    case Unknown::theta_and_offset:
      return fit_number(relative_to_first(measured, theory.guess), theory) &&
             fit_offset(measured, theory.guess);
    case Unknown::axes: return fit_axes(measured, theory.guess);
    case Unknown::coarse_frequencies: return fit_coarse_frequencies(measured, theory);
    case Unknown::frequencies: return fit_frequencies(measured, theory.guess);
  }
  return false;
}

// Adds up to two mistakes in the angles to `base`, counting its suspect's. The geometry and the
// gain were measured directly, and come on top.
inline void add_theories(const Theory& base, double right_gain, std::vector<Theory>& theories) {
  const Suspect& suspect = *base.suspect;
  const auto add = [&](const std::vector<KernelMistake>& mistakes, Unknown unknown, double cost) {
    Theory& theory = theories.emplace_back(base);
    theory.mistakes = mistakes;
    theory.unknown = unknown;
    for (const KernelMistake& mistake : mistakes) {
      mistake.apply(theory.guess);
      // A suspect that says the same says it better.
      if (mistake.kind == Fault::Kind::scaling) theory.cost += 0.02;
    }
    const bool gain_counts = unknown != Unknown::factor && has_other_gain(theory, right_gain);
    theory.cost += static_cast<double>(mistakes.size()) + cost + (gain_counts ? 1 : 0);
  };
  const auto add_unknowns = [&](const std::vector<KernelMistake>& mistakes) {
    if (!suspect.has_other_theta) add(mistakes, Unknown::theta, 1.2);
    add(mistakes, Unknown::offset, 1.2);
    if (!suspect.fault) add(mistakes, Unknown::factor, 1.2);
    if (!suspect.fault && suspect.spec.scaling.holds<DynamicNtk>()) {
      add(mistakes, Unknown::length, 1.35);
    }
    if (!suspect.spec.axes.holds<OneAxis>()) add(mistakes, Unknown::axes, 1.3);
  };
  const std::vector<KernelMistake> mistakes = list_kernel_mistakes(suspect.spec);
  add({}, Unknown::nothing, 0);
  for (const KernelMistake& mistake : mistakes) add({mistake}, Unknown::nothing, 0);
  add_unknowns({});
  if (suspect.fault) return;
  for (std::size_t i = 0; i < mistakes.size(); ++i) {
    add_unknowns({mistakes[i]});
    if (mistakes[i].rounding.frequencies && !suspect.keeps_frequencies) {
      KernelMistake computed = mistakes[i];
      computed.rounding.frequencies = false;
      add({computed}, Unknown::coarse_frequencies, 0.4);
    }
    for (std::size_t j = i + 1; mistakes[i].kind != Fault::Kind::precision && j < mistakes.size();
         ++j) {
      const bool are_two_scales = mistakes[i].scale > 0 && mistakes[j].kind == Fault::Kind::scaling;
      if (!are_two_scales) add({mistakes[i], mistakes[j]}, Unknown::nothing, 0);
    }
  }
  add({}, Unknown::theta_and_offset, 2.4);
  add({}, Unknown::frequencies, 2.6);
}

inline std::optional<Theory> simplest_theory(const std::vector<Measurement>& measurements,
                                             const std::vector<Suspect>& suspects,
                                             double right_gain) {
  std::vector<Theory> theories;
  for (const Measurement& measured : measurements) {
    for (const Suspect& suspect : suspects) {
      const std::optional<Guess> guess = guess_of(suspect, measured.geometry);
      const bool is_repeat =
          suspect.keeps_frequencies && measured.geometry.width == suspect.spec.rotary_dim;
      if (!guess || is_repeat) continue;
      Theory base{.measured = &measured, .suspect = &suspect, .guess = *guess};
      base.cost = int{has_other_window(base)} + int{has_other_pairing(base)} +
                  int{suspect.fault.has_value()};
      add_theories(base, right_gain, theories);
    }
  }
  std::stable_sort(theories.begin(), theories.end(),
                   [](const Theory& a, const Theory& b) { return a.cost < b.cost; });
  std::optional<Theory> best;
  for (Theory& theory : theories) {
    if (theory.cost >= (best ? min(best->cost, 4.0) : 4)) break;
    // The fit may raise the cost.
    if (fit_theory(theory) && (!best || theory.cost < best->cost)) best = theory;
  }
  return best;
}

}  // namespace ropekit::detail::diagnosis
