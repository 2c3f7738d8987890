// Measures, in a sample of a Dump, which dims rotated together, the gain, and each pair's angle.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <optional>
#include <vector>

#include "ropekit/diagnose/dump.hpp"

namespace ropekit::detail::diagnosis {

// Which dims rotate together.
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

// The angle by which one pair of one token was rotated, modulo 2 pi.
struct Phase {
  double radians, slack;
};

struct Gain {
  double value = 1;
  double slack = 0;

  bool allows(double other) const { return abs(other - value) <= slack; }
};

struct Measurement {
  Geometry geometry{};
  Gain gain{};
  std::vector<Coordinates> tokens{};
  std::vector<std::vector<Phase>> phases{};  // They are indexed by pair, then by token.
};

inline bool is_unrotated(const Sample& sample, std::size_t dim, const FloatFormat& format) {
  for (const std::vector<Head>& heads : sample.heads) {
    for (const Head& head : heads) {
      if (!format.is_unchanged(head.before[dim], head.after[dim])) return false;
    }
  }
  return true;
}

inline Gain measure_gain(const Sample& sample, const Geometry& geometry,
                         const FloatFormat& format) {
  double before = 0;
  double after = 0;
  const auto first = static_cast<std::size_t>(geometry.offset);
  for (const std::vector<Head>& heads : sample.heads) {
    for (const Head& head : heads) {
      for (std::size_t dim = first; dim < first + 2 * geometry.pairs(); ++dim) {
        before += double{head.before[dim]} * head.before[dim];
        after += double{head.after[dim]} * head.after[dim];
      }
    }
  }
  if (before == 0) return {.slack = 1e18};
  // Rounding the results averages out, as far as the pairs are alike; that of a table need not.
  const auto count = static_cast<double>(sample.tokens.size() * geometry.pairs());
  const double gain = std::sqrt(after / before);
  return {gain, gain * format.unit() * (2 + 4 / std::sqrt(count)) +
                    format.floor() * std::sqrt(count / before)};
}

// The result is unset unless dims a and b took the same rotation, with that gain, in all heads.
inline std::optional<Phase> measure_phase(const std::vector<Head>& heads, std::size_t a,
                                          std::size_t b, double gain, const FloatFormat& format) {
  using Complex = std::complex<double>;
  Complex rotation = 0;
  double length2 = 0;
  for (const Head& head : heads) {
    const Complex before(head.before[a], head.before[b]);
    rotation += Complex(head.after[a], head.after[b]) * std::conj(before);
    length2 += std::norm(before);
  }
  if (length2 == 0) return Phase{0, two_pi};
  rotation /= length2;
  const double slack = gain * format.tolerance() + 3 * format.floor() / std::sqrt(length2);
  if (abs(std::abs(rotation) - gain) > 2 * slack) return std::nullopt;
  for (const Head& head : heads) {
    const Complex before(head.before[a], head.before[b]);
    const double off = std::abs(Complex(head.after[a], head.after[b]) - rotation * before);
    if (off > 2 * slack * std::abs(before) + format.floor()) return std::nullopt;
  }
  return Phase{std::arg(rotation), slack < gain ? std::asin(slack / gain) : two_pi};
}

// The result is unset if those dims did not rotate together.
inline std::optional<Measurement> measure(const Sample& sample, const Geometry& geometry,
                                          const FloatFormat& format) {
  Measurement measured{geometry, measure_gain(sample, geometry, format), sample.tokens};
  for (std::size_t pair = 0; pair < geometry.pairs(); ++pair) {
    std::vector<Phase>& phases = measured.phases.emplace_back();
    for (const std::vector<Head>& heads : sample.heads) {
      const std::optional<Phase> phase = measure_phase(
          heads, geometry.first_dim(pair), geometry.second_dim(pair), measured.gain.value, format);
      if (!phase) return std::nullopt;
      phases.push_back(*phase);
    }
  }
  return measured;
}

// Measures each geometry that the sample allows, likeliest first. Adjacent pairs that are too slow
// to be seen leave the width open. A width of 0 means that nothing moved.
inline std::vector<Measurement> measure_geometries(const Sample& sample, const Geometry& expected,
                                                   const FloatFormat& format) {
  const auto head_dim = static_cast<int>(sample.heads[0][0].before.size());
  std::vector<int> moved;
  for (int dim = 0; dim < head_dim; ++dim) {
    if (!is_unrotated(sample, static_cast<std::size_t>(dim), format)) moved.push_back(dim);
  }
  if (moved.empty()) return {Measurement{}};

  std::vector<Measurement> found;
  const auto try_width = [&](int width) {
    for (const int offset : {expected.offset, 0, head_dim - width, moved.front()}) {
      for (const Pairing pairing : {Pairing::half, Pairing::adjacent}) {
        const Geometry geometry{offset, width, pairing};
        const auto is_same = [&](const Measurement& old) { return old.geometry == geometry; };
        if (width % 2 != 0 || offset + width > head_dim || !geometry.holds(moved.front()) ||
            !geometry.holds(moved.back()) || std::any_of(found.begin(), found.end(), is_same)) {
          continue;
        }
        if (auto measured = measure(sample, geometry, format)) found.push_back(*measured);
      }
    }
  };
  for (const int width : {expected.width, head_dim, head_dim / 2, head_dim / 4}) try_width(width);
  const std::size_t enough = found.size() + 1;
  for (int width = 2; width <= head_dim && found.size() < enough; width += 2) try_width(width);
  return found;
}

}  // namespace ropekit::detail::diagnosis
