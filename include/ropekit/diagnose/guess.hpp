// A guess at what an engine did: the angles that it allows, whether a Dump or a Measurement agrees
// with it, and the search for a number that makes it agree.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "ropekit/diagnose/measure.hpp"

namespace ropekit::detail::diagnosis {

// Which numbers an engine held in a 16-bit format.
struct Rounding {
  const FloatFormat* format = nullptr;
  bool positions = false, frequencies = false, angles = false;
};

// Counts the positions that are still distinct after the rounding.
inline std::size_t count_positions(const Measurement& measured, const Rounding& rounding = {}) {
  std::set<double> positions;
  for (const Coordinates& token : measured.tokens) {
    positions.insert(rounding.positions ? rounding.format->round(token[0]) : token[0]);
  }
  return positions.size();
}

struct Interval {
  double low, high;

  double middle() const { return (low + high) / 2; }
  double radius() const { return (high - low) / 2; }
};

// One rotation that an engine may have applied.
struct Guess {
  Geometry geometry{};
  std::vector<double> inv_freq{};
  std::vector<int> axis{};
  double gain = 1;
  double position_offset = 0;
  Rounding rounding{};

  double position(std::size_t pair, const Coordinates& token) const {
    return token[static_cast<std::size_t>(axis[pair])] + position_offset;
  }

  // A float32 frequency may be the product of as many rounded steps as the pair's number.
  Interval angle(std::size_t pair, const Coordinates& token) const {
    const auto held = [&](bool is_rounded, double x) {
      return is_rounded ? rounding.format->round(x) : x;
    };
    const double drift = static_cast<double>(pair + 1) * 0x1p-21;
    const double at = held(rounding.positions, position(pair, token));
    const auto end = [&](double factor) {
      const double frequency =
          rounding.frequencies ? held(true, inv_freq[pair] * factor) : inv_freq[pair];
      // A 16-bit frequency has no drift, which would let a product that ties round both ways.
      const bool is_exact = rounding.angles && held(true, frequency) == frequency;
      return held(rounding.angles,
                  is_exact ? static_cast<float>(at * frequency) : at * frequency * factor);
    };
    const double a = end(1 - drift);
    const double b = end(1 + drift);
    return {min(a, b), max(a, b)};
  }
};

inline Guess guess_of(const Plan& plan) {
  const int pairs = plan.rotary_dim / 2;
  return {geometry_of(plan),
          {plan.inv_freq, plan.inv_freq + pairs},
          {plan.axis, plan.axis + pairs},
          plan.gain};
}

// Returns the same angle from -pi to pi.
inline double wrapped(double radians) {
  const double turns = radians * (1 / two_pi);
  const auto whole = static_cast<std::int64_t>(turns + (turns < 0 ? -0.5 : 0.5));
  return radians - two_pi * static_cast<double>(whole);
}

struct Verdict {
  std::optional<Element> misfit{};  // The first value that is too far off.
  // Without a misfit, this is the largest error as a share of its pair's length.
  double worst = 0;
  std::int64_t worst_token = 0;
};

// Holds every value against a guess.
inline Verdict verify(const Dump& dump, const Guess& guess, const FloatFormat& format) {
  struct PairRotation {
    double cos, sin, allowed;
  };
  const Geometry& geometry = guess.geometry;
  const double tolerance = format.tolerance();
  const double floor2 = format.floor() * format.floor();
  // A pair shorter than this is rounded by more than its share.
  const double least2 = floor2 / (tolerance * tolerance);
  std::vector<PairRotation> rotations(geometry.pairs());
  Head head(dump);
  Verdict verdict;
  double worst2 = 0;
  for (std::int64_t token = 0; token < dump.tokens; ++token) {
    const Coordinates at = coordinates_of(dump, token);
    for (std::size_t pair = 0; pair < rotations.size(); ++pair) {
      const Interval angle = guess.angle(pair, at);
      const double radians = wrapped(angle.middle());
      rotations[pair] = {guess.gain * std::cos(radians), guess.gain * std::sin(radians),
                         guess.gain * (tolerance + min(angle.radius(), 2.0))};
    }
    for (std::int64_t h = 0; h < dump.heads; ++h) {
      head.read(dump, token, h);
      for (std::size_t pair = 0; pair < rotations.size(); ++pair) {
        const auto [cos, sin, allowed] = rotations[pair];
        const std::size_t a = geometry.first_dim(pair);
        const std::size_t b = geometry.second_dim(pair);
        const double x = head.before[a];
        const double y = head.before[b];
        const double off_a = head.after[a] - (x * cos - y * sin);
        const double off_b = head.after[b] - (x * sin + y * cos);
        const double off2 = off_a * off_a + off_b * off_b;
        const double length2 = x * x + y * y;
        if (off2 > allowed * allowed * length2 + floor2) {
          return {Element{token, h, static_cast<int>(abs(off_a) >= abs(off_b) ? a : b)}};
        }
        if (off2 <= worst2 * (length2 + least2)) continue;
        worst2 = off2 / (length2 + least2);
        verdict.worst_token = token;
      }
      for (int dim = 0; dim < dump.head_dim && geometry.width < dump.head_dim; ++dim) {
        const auto i = static_cast<std::size_t>(dim);
        if (!geometry.holds(dim) && !format.is_unchanged(head.before[i], head.after[i])) {
          return {Element{token, h, dim}};
        }
      }
    }
  }
  verdict.worst = std::sqrt(worst2) / guess.gain;
  return verdict;
}

// Returns false if no guess whose angles lie between those of `a` and `b` can fit the pair.
inline bool pair_may_fit(const Measurement& measured, std::size_t pair, const Guess& a,
                         const Guess& b) {
  for (std::size_t token = 0; token < measured.tokens.size(); ++token) {
    Interval angle = a.angle(pair, measured.tokens[token]);
    if (&a != &b) {
      const Interval other = b.angle(pair, measured.tokens[token]);
      // Between two offsets, each token spans the same angle. A whole turn rules nothing out.
      if (abs(other.middle() - angle.middle()) > two_pi && a.position_offset != b.position_offset)
        return true;
      angle = {min(angle.low, other.low), max(angle.high, other.high)};
    }
    const Phase& phase = measured.phases[pair][token];
    if (abs(wrapped(phase.radians - angle.middle())) > angle.radius() + phase.slack) return false;
  }
  return true;
}

inline bool may_fit(const Measurement& measured, const Guess& a, const Guess& b) {
  // The slowest pairs go first, since theirs are the narrowest intervals.
  for (std::size_t pair = measured.phases.size(); pair-- > 0;) {
    if (!pair_may_fit(measured, pair, a, b)) return false;
  }
  return true;
}

inline bool fits(const Measurement& measured, const Guess& guess) {
  return may_fit(measured, guess, guess);
}

using IntervalTest = std::function<bool(double low, double high)>;

// Returns the middle of the stretch round `inside`, at most `reach` each way, where the test holds.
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

// Halves `range`, and drops each part for which `may_hold(low, high)` is false. Angles repeat, so
// the error has many local minima, and every part must be ruled out. Parts near `hint` come first.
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

// Gives the guess for a number, if there is one. Each angle must be monotonic in that number.
using Guesses = std::function<std::optional<Guess>(double)>;

// Returns the roundest positive number in `range` whose guess fits.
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
  // Few pairs repeat their angles too often for the search, so the likeliest offsets go first.
  for (double small = 1; small <= 16; ++small) {
    if (may_hold(small, small) || may_hold(-small, -small)) return true;
  }
  if (const double back = -measured.tokens[0][0]; may_hold(back, back)) return true;
  const std::optional<double> offset = search({-reach, reach}, 0, 0.25, may_hold);
  return offset && may_hold(*offset, *offset);
}

// Takes each token relative to the first, which cancels an offset of the positions.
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

inline bool fit_frequency(const Measurement& measured, std::size_t pair, Guess& guess,
                          Interval range = {-4, 4}) {
  Guess other = guess;
  const auto may_hold = [&](double low, double high) {
    guess.inv_freq[pair] = low;
    other.inv_freq[pair] = high;
    return pair_may_fit(measured, pair, guess, other);
  };
  const double expected = guess.inv_freq[pair];
  if (may_hold(expected, expected)) return true;
  const std::optional<double> frequency = search(range, expected, 1e-15, may_hold);
  guess.inv_freq[pair] = frequency.value_or(expected);
  return frequency.has_value();
}

// Finds each pair's frequency by least squares. The guess supplies the multiples of 2 pi.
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
