// A guess at what an engine did, and the angles that it allows. docs/finding-a-bug.md derives the
// tolerances.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "ropekit/core/math.hpp"
#include "ropekit/plan/plan.hpp"

namespace ropekit::detail::diagnosis {

struct Format {
  const char* name;
  int bits;          // of precision
  double subnormal;  // the spacing of its smallest numbers

  double unit() const { return std::ldexp(1.0, -bits); }
  // How far a right engine's pair may be from the true one: a share of its length, plus a floor.
  double tolerance() const { return 4 * unit(); }
  double floor() const { return 4 * subnormal; }

  double round(double x) const {
    int exponent = 0;
    std::frexp(x, &exponent);
    const double step = max(std::ldexp(1.0, exponent - bits), subnormal);
    return std::nearbyint(x / step) * step;
  }
};

// Finest first. float32 gets 3 bits less than it has, for a library's sine and cosine.
inline constexpr Format formats[] = {
    {"float32", 21, 1e-37}, {"float16", 11, 0x1p-24}, {"bfloat16", 8, 1e-37}};
inline constexpr const Format* float16 = &formats[1];
inline constexpr const Format* bfloat16 = &formats[2];

// Which dims turn together.
struct Geometry {
  int offset = 0;
  int width = 0;
  Pairing pairing = Pairing::half;

  bool operator==(const Geometry&) const = default;
  std::size_t pairs() const { return static_cast<std::size_t>(width / 2); }
  bool holds(int dim) const { return dim >= offset && dim < offset + width; }
  std::size_t first_dim(std::size_t pair) const {
    return static_cast<std::size_t>(offset) + (pairing == Pairing::half ? pair : 2 * pair);
  }
  std::size_t second_dim(std::size_t pair) const {
    return first_dim(pair) + (pairing == Pairing::half ? pairs() : 1);
  }
};

inline Geometry geometry_of(const Plan& plan) {
  return {plan.rotary_offset, plan.rotary_dim, plan.pairing};
}

// A token's position on each axis, and last what it would be if the tokens were merely counted.
using Coordinates = std::array<double, max_axes + 1>;
inline constexpr int counting_axis = max_axes;

inline bool is_text(const Coordinates& token) {
  return std::count(token.begin(), token.begin() + max_axes, token[0]) == max_axes;
}

// What an engine held in 16 bits.
struct Rounding {
  const Format* format = nullptr;
  bool positions = false, frequencies = false, angles = false;
};

struct Interval {
  double low, high;

  double middle() const { return (low + high) / 2; }
  double radius() const { return (high - low) / 2; }
};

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
      const double frequency = held(rounding.frequencies, inv_freq[pair] * factor);
      return held(rounding.angles, at * frequency * (rounding.frequencies ? factor : 1));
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

// Within half a turn of 0.
inline double wrapped(double radians) {
  const double turns = radians * (1 / two_pi);
  const auto whole = static_cast<std::int64_t>(turns + (turns < 0 ? -0.5 : 0.5));
  return radians - two_pi * static_cast<double>(whole);
}

}  // namespace ropekit::detail::diagnosis
