// Whether a Guess agrees with a Measurement, and the search for a number that makes it agree.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "ropekit/diagnose/measure.hpp"

namespace ropekit::detail::diagnosis {

// False if no guess whose angles lie between those of `a` and `b` can fit the pair.
inline bool pair_may_fit(const Measurement& measured, std::size_t pair, const Guess& a,
                         const Guess& b) {
  for (std::size_t token = 0; token < measured.tokens.size(); ++token) {
    Interval angle = a.angle(pair, measured.tokens[token]);
    if (&a != &b) {
      const Interval other = b.angle(pair, measured.tokens[token]);
      angle = {min(angle.low, other.low), max(angle.high, other.high)};
    }
    const Phase& phase = measured.phases[pair][token];
    if (abs(wrapped(phase.radians - angle.middle())) > angle.radius() + phase.slack) return false;
  }
  return true;
}

inline bool may_fit(const Measurement& measured, const Guess& a, const Guess& b) {
  // The slowest pairs first: theirs are the narrowest intervals.
  for (std::size_t pair = measured.phases.size(); pair-- > 0;) {
    if (!pair_may_fit(measured, pair, a, b)) return false;
  }
  return true;
}

inline bool fits(const Measurement& measured, const Guess& guess) {
  return may_fit(measured, guess, guess);
}

using IntervalTest = std::function<bool(double low, double high)>;

// The middle of the stretch round `inside` where the test holds, which reaches at most `reach`.
inline double centred(double inside, double reach, const IntervalTest& may_hold) {
  const auto edge = [&](double step) {
    double last = inside;
    for (int i = 0; i < 8; ++i, step /= 2) {
      if (may_hold(last + step, last + step)) last += step;
    }
    return last;
  };
  const double middle = (edge(reach / 2) + edge(-reach / 2)) / 2;
  return may_hold(middle, middle) ? middle : inside;
}

// Halves `range`, and drops each part for which `may_hold(low, high)` is false. Unlike a descent,
// this cannot be caught by a value that is whole turns off. Parts near `hint` come first.
inline std::optional<double> search(Interval range, double hint, double resolution,
                                    const IntervalTest& may_hold) {
  std::vector<Interval> parts{range};
  for (int budget = 600; budget > 0 && !parts.empty(); --budget) {
    const Interval part = parts.back();
    parts.pop_back();
    if (!may_hold(part.low, part.high)) continue;
    const double middle = part.middle();
    if (may_hold(middle, middle)) return centred(middle, part.radius(), may_hold);
    if (part.radius() < resolution) continue;
    parts.push_back({part.low, middle});
    parts.push_back({middle, part.high});
    if (hint < middle) std::swap(parts[parts.size() - 2], parts.back());
  }
  return std::nullopt;
}

// Guesses that depend on one number, each angle of them monotonically; unset where there is none.
using Guesses = std::function<std::optional<Guess>(double)>;

// The roundest positive number in `range` whose guess fits.
inline std::optional<double> fit_positive(const Measurement& measured, const Guesses& guess_at,
                                          Interval range, double hint) {
  const auto may_hold = [&](double low, double high) {
    const std::optional<Guess> a = guess_at(low);
    const std::optional<Guess> b = low == high ? a : guess_at(high);
    return a && b && may_fit(measured, *a, *b);
  };
  const auto power =
      search({std::log(range.low), std::log(range.high)}, std::log(hint), 1e-8,
             [&](double low, double high) { return may_hold(std::exp(low), std::exp(high)); });
  if (!power) return std::nullopt;
  for (int digits = 1; digits < 9; ++digits) {
    const double round = significant(std::exp(*power), digits);
    if (may_hold(round, round)) return round;
  }
  return std::exp(*power);
}

inline bool fit_offset(const Measurement& measured, Guess& guess) {
  double reach = 1 << 20;
  for (const Coordinates& token : measured.tokens) reach = max(reach, abs(token[0]));
  Guess other = guess;
  const auto may_hold = [&](double low, double high) {
    guess.position_offset = std::nearbyint(low);
    other.position_offset = std::nearbyint(high);
    return may_fit(measured, guess, other);
  };
  if (may_hold(1, 1) || may_hold(-1, -1)) return true;
  const std::optional<double> offset = search({-reach, reach}, 0, 0.25, may_hold);
  return offset && may_hold(*offset, *offset);
}

// Each token against the first, which cancels an offset.
inline Measurement relative_to_first(Measurement measured, const Guess& near) {
  for (std::size_t pair = 0; pair < measured.phases.size(); ++pair) {
    const Phase first = measured.phases[pair][0];
    const double slack = first.slack + 2 * near.angle(pair, measured.tokens[0]).radius();
    for (Phase& phase : measured.phases[pair]) {
      phase = {phase.radians - first.radians, phase.slack + slack};
    }
  }
  const Coordinates origin = measured.tokens[0];
  for (Coordinates& token : measured.tokens) {
    for (std::size_t axis = 0; axis < token.size(); ++axis) token[axis] -= origin[axis];
  }
  return measured;
}

// These two change only the pairs that do not fit as they are.
inline bool fit_axes(const Measurement& measured, Guess& guess) {
  for (std::size_t pair = 0; pair < guess.axis.size(); ++pair) {
    for (int axis = 0; !pair_may_fit(measured, pair, guess, guess); ++axis) {
      if (axis > counting_axis) return false;
      guess.axis[pair] = axis;
    }
  }
  return true;
}

inline bool fit_frequency(const Measurement& measured, std::size_t pair, Guess& guess) {
  Guess other = guess;
  const auto may_hold = [&](double low, double high) {
    guess.inv_freq[pair] = low;
    other.inv_freq[pair] = high;
    return pair_may_fit(measured, pair, guess, other);
  };
  const double expected = guess.inv_freq[pair];
  if (may_hold(expected, expected)) return true;
  const std::optional<double> frequency = search({-4, 4}, expected, 1e-15, may_hold);
  guess.inv_freq[pair] = frequency.value_or(expected);
  return frequency.has_value();
}

// Each pair's frequency by least squares, with the guess telling its whole turns.
inline std::vector<std::optional<double>> refine_frequencies(const Measurement& measured,
                                                             Guess guess) {
  std::vector<std::optional<double>> found(measured.phases.size());
  for (std::size_t pair = 0; pair < found.size(); ++pair) {
    if (!fit_frequency(measured, pair, guess)) continue;
    double sum = 0;
    double weights = 0;
    for (std::size_t token = 0; token < measured.tokens.size(); ++token) {
      const Phase& phase = measured.phases[pair][token];
      const Interval angle = guess.angle(pair, measured.tokens[token]);
      const double slack = phase.slack + angle.radius();
      const double lever = guess.position(pair, measured.tokens[token]) / slack;
      sum += lever * wrapped(phase.radians - angle.middle()) / slack;
      weights += lever * lever;
    }
    const double frequency = guess.inv_freq[pair] + (weights > 0 ? sum / weights : 0);
    if (abs(frequency) * std::sqrt(weights) > 2) found[pair] = frequency;
  }
  return found;
}

}  // namespace ropekit::detail::diagnosis
