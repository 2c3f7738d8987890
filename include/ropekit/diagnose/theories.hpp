// Tries combinations of mistakes against the measurements, simplest first.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "ropekit/diagnose/fit.hpp"
#include "ropekit/diagnose/suspects.hpp"

namespace ropekit::detail::diagnosis {

// What a theory leaves for the measurement to tell.
enum class Open { nothing, theta, factor, offset, theta_and_offset, axes, frequencies };

struct Theory {
  const Measurement* measured;
  const Suspect* suspect;
  std::vector<Slip> slips{};
  Open open = Open::nothing;
  // The number of mistakes. An open number counts for a little more, and free frequencies, which
  // can mimic much, for more than two named mistakes.
  double cost = 0;
  Guess guess{};
  double value = 0;  // the open theta or factor, once fitted
};

inline bool has_other_window(const Theory& theory) {
  const Geometry& turned = theory.measured->geometry;
  return turned.offset != theory.suspect->spec.rotary_offset ||
         turned.width != theory.suspect->spec.rotary_dim;
}

inline bool has_other_pairing(const Theory& theory) {
  return theory.measured->geometry.pairing != theory.suspect->spec.pairing;
}

// A wrong scheme brings its own gain, or leaves the right one.
inline bool has_other_gain(const Theory& theory, double right_gain) {
  const std::optional<Fault>& fault = theory.suspect->fault;
  const bool is_other_scheme =
      theory.open == Open::factor || (fault && fault->kind == Fault::Kind::scaling);
  return !theory.measured->has_gain(theory.guess.gain) &&
         !(is_other_scheme && theory.measured->has_gain(right_gain));
}

inline bool fit_spec(const Measurement& measured, Theory& theory) {
  const auto changed = std::make_unique<Suspect>(*theory.suspect);
  const Spec& spec = theory.suspect->spec;
  const bool is_factor = theory.open == Open::factor;
  const Guesses guess_at = [&](double value) {
    if (is_factor) {
      changed->spec.scaling = with_value(spec.scaling, "factor", value);
    } else {
      changed->spec.theta = value;
    }
    std::optional<Guess> guess = guess_of(*changed, measured.geometry);
    for (const Slip& slip : theory.slips) {
      if (guess) slip.apply(*guess);
    }
    return guess;
  };
  // Below these, the two schemes stop being monotonic.
  const double least_factor = spec.scaling.holds<DynamicNtk>() ? 1 : 0.01;
  const double least_theta = spec.scaling.holds<Yarn>() ? 100 : 2;
  const std::optional<double> value =
      is_factor ? fit_positive(measured, guess_at, {least_factor, 1e4}, 1)
                : fit_positive(measured, guess_at, {least_theta, 1e12}, spec.theta);
  if (!value) return false;
  theory.value = *value;
  theory.guess = *guess_at(*value);
  return true;
}

inline bool fit_frequencies(const Measurement& measured, Guess& guess) {
  std::set<double> positions;
  for (const Coordinates& token : measured.tokens) positions.insert(token[0]);
  if (positions.size() < 4) return false;  // some frequency fits any few angles
  for (std::size_t pair = 0; pair < guess.inv_freq.size(); ++pair) {
    if (!fit_frequency(measured, pair, guess)) return false;
  }
  return true;
}

// Fills in what the theory leaves open.
inline bool holds(Theory& theory) {
  const Measurement& measured = *theory.measured;
  switch (theory.open) {
    case Open::nothing: return fits(measured, theory.guess);
    case Open::theta:
    case Open::factor: return fit_spec(measured, theory);
    case Open::offset: return fit_offset(measured, theory.guess);
    case Open::theta_and_offset:
      return fit_spec(relative_to_first(measured, theory.guess), theory) &&
             fit_offset(measured, theory.guess);
    case Open::axes: return fit_axes(measured, theory.guess);
    case Open::frequencies: return fit_frequencies(measured, theory.guess);
  }
  return false;
}

// Adds up to two mistakes in the angles to `base`, counting its suspect's. The geometry and the
// gain were measured directly, and come on top.
inline void add_theories(const Theory& base, double right_gain, std::vector<Theory>& theories) {
  const auto add = [&](const std::vector<Slip>& slips, Open open, double cost) {
    Theory& theory = theories.emplace_back(base);
    theory.slips = slips;
    theory.open = open;
    for (const Slip& slip : slips) slip.apply(theory.guess);
    const bool gain_counts = open != Open::factor && has_other_gain(theory, right_gain);
    theory.cost += static_cast<double>(slips.size()) + cost + (gain_counts ? 1 : 0);
  };
  const auto add_open = [&](const std::vector<Slip>& slips) {
    add(slips, Open::theta, 1.2);
    add(slips, Open::offset, 1.2);
    if (!base.suspect->fault) add(slips, Open::factor, 1.2);
    if (!base.suspect->spec.axes.holds<OneAxis>()) add(slips, Open::axes, 1.3);
  };
  const std::vector<Slip> slips = list_slips();
  add({}, Open::nothing, 0);
  for (const Slip& slip : slips) add({slip}, Open::nothing, 0);
  add_open({});
  if (base.suspect->fault) return;
  for (std::size_t i = 0; i < slips.size(); ++i) {
    add_open({slips[i]});
    for (std::size_t j = i + 1; slips[i].kind != Fault::Kind::precision && j < slips.size(); ++j) {
      add({slips[i], slips[j]}, Open::nothing, 0);
    }
  }
  add({}, Open::theta_and_offset, 2.4);
  add({}, Open::frequencies, 2.6);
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
  for (Theory& theory : theories) {
    if (theory.cost < 4 && holds(theory)) return theory;
  }
  return std::nullopt;
}

}  // namespace ropekit::detail::diagnosis
