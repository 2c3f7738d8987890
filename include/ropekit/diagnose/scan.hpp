// The passes over a whole Dump.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "ropekit/diagnose/dump.hpp"
#include "ropekit/diagnose/guess.hpp"

namespace ropekit::detail::diagnosis {

struct Place {
  std::int64_t token, head;
  int dim;
};

struct Head {
  std::vector<float> before, after;

  explicit Head(const Dump& dump)
      : before(static_cast<std::size_t>(dump.head_dim)), after(before) {}
  void read(const Dump& dump, std::int64_t token, std::int64_t head) {
    dump.read(token, head, before.data(), after.data());
  }
};

inline std::size_t axes_of(const Dump& dump) {
  return dump.positions.size() / static_cast<std::size_t>(dump.tokens);
}

inline Coordinates coordinates_of(const Dump& dump, std::int64_t token) {
  Coordinates at{};
  for (std::size_t axis = 0; axis < max_axes; ++axis) {
    const std::size_t row = axis < axes_of(dump) ? axis : 0;
    at[axis] = dump.positions[row * static_cast<std::size_t>(dump.tokens) +
                              static_cast<std::size_t>(token)];
  }
  at[counting_axis] = dump.positions[0] + static_cast<double>(token);
  return at;
}

struct Survey {
  // The coarsest that holds every result: numpy has no bfloat16, so dumps often say float32.
  const Format* format = formats;
  bool has_input = false;
  std::optional<Place> bad_input{}, bad_result{};  // the first NaN or infinity
};

inline Survey survey(const Dump& dump) {
  const auto first_not_finite = [](const std::vector<float>& values) {
    int dim = 0;
    while (is_finite(values[static_cast<std::size_t>(dim)])) ++dim;
    return dim;
  };
  Survey found;
  std::uint32_t result_bits = 0;
  Head head(dump);
  for (std::int64_t i = 0; i < dump.tokens * dump.heads && !found.bad_input; ++i) {
    const std::int64_t token = i / dump.heads;
    head.read(dump, token, i % dump.heads);
    std::uint32_t largest_input = 0;
    std::uint32_t largest_result = 0;
    for (std::size_t dim = 0; dim < head.before.size(); ++dim) {
      largest_input = max(largest_input, as<std::uint32_t>(head.before[dim]) & ~sign_bit);
      largest_result = max(largest_result, as<std::uint32_t>(head.after[dim]) & ~sign_bit);
      result_bits |= as<std::uint32_t>(head.after[dim]);
    }
    found.has_input = found.has_input || largest_input != 0;
    if (largest_input >= infinity_bits) {
      found.bad_input = {token, i % dump.heads, first_not_finite(head.before)};
    } else if (largest_result >= infinity_bits && !found.bad_result) {
      found.bad_result = {token, i % dump.heads, first_not_finite(head.after)};
    }
  }
  if ((result_bits & 0x1fff) == 0) found.format = float16;
  if ((result_bits & 0xffff) == 0) found.format = bfloat16;
  return found;
}

struct Verdict {
  std::optional<Place> misfit{};  // the first
  // Up to there, the largest error as a share of its pair's length.
  double worst = 0;
  std::int64_t worst_token = 0;
};

// Holds every value against a guess.
inline Verdict verify(const Dump& dump, const Guess& guess, const Format& format) {
  struct Turn {
    double cos, sin, allowed;
  };
  const Geometry& geometry = guess.geometry;
  const double tolerance = format.tolerance();
  const double floor2 = format.floor() * format.floor();
  // A pair shorter than this is rounded by more than its share.
  const double least2 = floor2 / (tolerance * tolerance);
  std::vector<Turn> turns(geometry.pairs());
  Head head(dump);
  Verdict verdict;
  double worst2 = 0;
  for (std::int64_t token = 0; token < dump.tokens; ++token) {
    const Coordinates at = coordinates_of(dump, token);
    for (std::size_t pair = 0; pair < turns.size(); ++pair) {
      const Interval angle = guess.angle(pair, at);
      const double radians = wrapped(angle.middle());
      turns[pair] = {guess.gain * std::cos(radians), guess.gain * std::sin(radians),
                     guess.gain * (tolerance + min(angle.radius(), 2.0))};
    }
    for (std::int64_t h = 0; h < dump.heads; ++h) {
      head.read(dump, token, h);
      for (std::size_t pair = 0; pair < turns.size(); ++pair) {
        const auto [cos, sin, allowed] = turns[pair];
        const std::size_t a = geometry.first_dim(pair);
        const std::size_t b = geometry.second_dim(pair);
        const double x = head.before[a];
        const double y = head.before[b];
        const double off_a = head.after[a] - (x * cos - y * sin);
        const double off_b = head.after[b] - (x * sin + y * cos);
        const double off2 = off_a * off_a + off_b * off_b;
        const double length2 = x * x + y * y;
        if (off2 > allowed * allowed * length2 + floor2) {
          return {Place{token, h, static_cast<int>(abs(off_a) >= abs(off_b) ? a : b)}};
        }
        if (off2 <= worst2 * (length2 + least2)) continue;
        worst2 = off2 / (length2 + least2);
        verdict.worst_token = token;
      }
      for (int dim = 0; dim < dump.head_dim && geometry.width < dump.head_dim; ++dim) {
        const double x = head.before[static_cast<std::size_t>(dim)];
        const double off = head.after[static_cast<std::size_t>(dim)] - x;
        if (!geometry.holds(dim) && abs(off) > tolerance * abs(x) + format.floor()) {
          return {Place{token, h, dim}};
        }
      }
    }
  }
  verdict.worst = std::sqrt(worst2) / guess.gain;
  return verdict;
}

}  // namespace ropekit::detail::diagnosis
