// Measures, in a sample of a Dump, which dims turned together, the gain, and each pair's angle.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <set>
#include <vector>

#include "ropekit/diagnose/scan.hpp"

namespace ropekit::detail::diagnosis {

struct Sample {
  std::vector<Coordinates> tokens{};
  std::vector<std::vector<Head>> heads{};  // of each token
};

// The smallest positions fix an angle's whole turns, and the largest give its precision.
inline std::set<std::int64_t> choose_tokens(const Dump& dump) {
  std::vector<std::int64_t> order(static_cast<std::size_t>(dump.tokens));
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::int64_t a, std::int64_t b) {
    return abs(dump.positions[static_cast<std::size_t>(a)]) <
           abs(dump.positions[static_cast<std::size_t>(b)]);
  });
  std::set<std::int64_t> chosen{order.back()};
  for (std::size_t rank = 0; rank < order.size(); rank += 1 + rank / 4) chosen.insert(order[rank]);
  const auto spread = [&](const std::vector<std::int64_t>& tokens) {
    for (std::size_t i = 0; i < tokens.size(); i += 1 + tokens.size() / 24) {
      chosen.insert(tokens[i]);
    }
  };
  spread(order);
  std::erase_if(order, [&](std::int64_t token) { return is_text(coordinates_of(dump, token)); });
  spread(order);  // those of images
  return chosen;
}

// It includes the `misfits`, where earlier guesses failed.
inline Sample take_sample(const Dump& dump, const std::vector<Place>& misfits) {
  std::set<std::int64_t> tokens = choose_tokens(dump);
  std::set<std::int64_t> heads{0, dump.heads / 2, dump.heads - 1};
  for (const Place& place : misfits) {
    tokens.insert(place.token);
    heads.insert(place.head);
  }
  Sample sample;
  for (const std::int64_t token : tokens) {
    sample.tokens.push_back(coordinates_of(dump, token));
    std::vector<Head>& own = sample.heads.emplace_back();
    for (const std::int64_t head : heads) own.emplace_back(dump).read(dump, token, head);
  }
  return sample;
}

// The angle by which one pair of one token turned, but for whole turns.
struct Phase {
  double radians, slack;
};

struct Measurement {
  Geometry geometry{};
  double gain = 1;
  double gain_slack = 0;
  std::vector<Coordinates> tokens{};
  std::vector<std::vector<Phase>> phases{};  // of each pair, for each token

  bool has_gain(double other) const { return abs(other - gain) <= gain_slack; }
};

inline bool stands_still(const Sample& sample, std::size_t dim, const Format& format) {
  const double tolerance = format.tolerance();
  for (const std::vector<Head>& heads : sample.heads) {
    for (const Head& head : heads) {
      const double x = head.before[dim];
      if (abs(head.after[dim] - x) > tolerance * abs(x) + format.floor()) return false;
    }
  }
  return true;
}

inline void measure_gain(const Sample& sample, const Format& format, Measurement& measured) {
  double before = 0;
  double after = 0;
  const auto first = static_cast<std::size_t>(measured.geometry.offset);
  for (const std::vector<Head>& heads : sample.heads) {
    for (const Head& head : heads) {
      for (std::size_t dim = first; dim < first + 2 * measured.geometry.pairs(); ++dim) {
        before += double{head.before[dim]} * head.before[dim];
        after += double{head.after[dim]} * head.after[dim];
      }
    }
  }
  if (before == 0) {
    measured.gain_slack = 1e18;
    return;
  }
  // Rounding the results averages out, as far as the pairs are alike; that of a table need not.
  const auto count = static_cast<double>(sample.tokens.size() * measured.geometry.pairs());
  measured.gain = std::sqrt(after / before);
  measured.gain_slack = measured.gain * format.unit() * (2 + 4 / std::sqrt(count)) +
                        format.floor() * std::sqrt(count / before);
}

// Unset unless all heads took one turn, with that gain.
inline std::optional<Phase> measure_phase(const std::vector<Head>& heads, std::size_t a,
                                          std::size_t b, double gain, const Format& format) {
  using Complex = std::complex<double>;
  Complex turn = 0;
  double length2 = 0;
  for (const Head& head : heads) {
    const Complex before(head.before[a], head.before[b]);
    turn += Complex(head.after[a], head.after[b]) * std::conj(before);
    length2 += std::norm(before);
  }
  if (length2 == 0) return Phase{0, two_pi};
  turn /= length2;
  const double slack = gain * format.tolerance() + 3 * format.floor() / std::sqrt(length2);
  if (abs(std::abs(turn) - gain) > 2 * slack) return std::nullopt;
  for (const Head& head : heads) {
    const Complex before(head.before[a], head.before[b]);
    const double off = std::abs(Complex(head.after[a], head.after[b]) - turn * before);
    if (off > 2 * slack * std::abs(before) + format.floor()) return std::nullopt;
  }
  return Phase{std::arg(turn), slack < gain ? std::asin(slack / gain) : two_pi};
}

// Unset if those dims did not turn together.
inline std::optional<Measurement> measure(const Sample& sample, const Geometry& geometry,
                                          const Format& format) {
  Measurement measured{.geometry = geometry, .tokens = sample.tokens};
  measure_gain(sample, format, measured);
  for (std::size_t pair = 0; pair < geometry.pairs(); ++pair) {
    std::vector<Phase>& phases = measured.phases.emplace_back();
    for (const std::vector<Head>& heads : sample.heads) {
      const std::optional<Phase> phase = measure_phase(
          heads, geometry.first_dim(pair), geometry.second_dim(pair), measured.gain, format);
      if (!phase) return std::nullopt;
      phases.push_back(*phase);
    }
  }
  return measured;
}

// The geometries that the sample allows, likeliest first. Adjacent pairs that are too slow to be
// seen leave the width open. A width of 0 means that nothing moved.
inline std::vector<Measurement> measure_geometries(const Sample& sample, const Geometry& expected,
                                                   const Format& format) {
  const auto head_dim = static_cast<int>(sample.heads[0][0].before.size());
  std::vector<int> moved;
  for (int dim = 0; dim < head_dim; ++dim) {
    if (!stands_still(sample, static_cast<std::size_t>(dim), format)) moved.push_back(dim);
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
