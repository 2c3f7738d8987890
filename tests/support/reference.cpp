#include "support/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace test {
namespace {

using namespace ropekit;
using Long = long double;
constexpr Long turn = 2 * std::numbers::pi_v<Long>;

struct Pair {
  int i, width;
  Long theta;
  std::int64_t length;

  Long plain(Long growth = 1) const {
    const Long base = growth == 1 ? theta : theta * std::pow(growth, width / (width - 2.0L));
    return std::pow(base, -2.0L * i / width);
  }
};

Long frequency(Unscaled /*s*/, Pair p) { return p.plain(); }
Long frequency(Linear s, Pair p) { return p.plain() / s.factor; }
Long frequency(NtkAlpha s, Pair p) { return p.plain(s.alpha); }
Long frequency(const Frequencies& s, Pair p) { return s.inv_freq.values[p.i]; }
Long frequency(const Divisors& s, Pair p) { return p.plain() / s.divisors.values[p.i]; }

Long frequency(Proportional s, Pair p) {
  return p.i < std::floor(s.partial_rotary_factor * p.width / 2) ? p.plain() / s.factor : 0;
}

Long frequency(DynamicNtk s, Pair p) {
  Long ratio = std::max(1.0L, Long(p.length) / s.max_position_embeddings);
  if (s.doubling) ratio = std::exp2(std::ceil(std::log2(ratio)));
  return p.plain(1 + s.factor * (ratio - 1));
}

Long frequency(const LongRope& s, Pair p) {
  const bool is_long = p.length > s.original_max_position_embeddings;
  return p.plain() / (is_long ? s.long_factor : s.short_factor).values[p.i];
}

Long frequency(Llama3 s, Pair p) {
  const Long turns = s.original_max_position_embeddings * p.plain() / turn;
  const Long kept = std::clamp(
      (turns - s.low_freq_factor) / (s.high_freq_factor - s.low_freq_factor), 0.0L, 1.0L);
  return p.plain() * (kept + (1 - kept) / s.factor);
}

Long frequency(Yarn s, Pair p) {
  const auto edge = [&](Long beta) {
    return p.width * std::log(s.original_max_position_embeddings / (turn * beta)) /
           (2 * std::log(p.theta));
  };
  const Long a = std::max(s.truncate ? std::floor(edge(s.beta_fast)) : edge(s.beta_fast), 0.0L);
  const Long b =
      std::min(s.truncate ? std::ceil(edge(s.beta_slow)) : edge(s.beta_slow), p.width - 1.0L);
  const Long slowed = std::clamp((p.i - a) / (a == b ? 0.001L : b - a), 0.0L, 1.0L);
  return p.plain() * (1 - slowed + slowed / s.factor);
}

Long gain_of(const auto& s) {
  if constexpr (requires { s.attention_factor; }) return s.attention_factor;
  return 1;
}

Long gain_of(const Yarn& s) {
  const auto g = [&](Long m) { return 1 + 0.1L * m * std::log(std::max(1.0L, Long{s.factor})); };
  if (s.attention_factor != 0) return s.attention_factor;
  return s.mscale != 0 && s.mscale_all_dim != 0 ? g(s.mscale) / g(s.mscale_all_dim) : g(1);
}

Long gain_of(const LongRope& s) {
  if (s.attention_factor != 0) return s.attention_factor;
  return std::sqrt(1 +
                   std::log(Long{s.factor}) / std::log(Long(s.original_max_position_embeddings)));
}

// These return the pair's axis, and may change which frequency it takes.
int place(OneAxis /*a*/, Pair& /*p*/) { return 0; }
int place(Sectioned a, Pair& p) { return int{p.i >= a.time} + int{p.i >= a.time + a.height}; }

int place(Interleaved a, Pair& p) {
  const int counts[] = {0, a.height, a.width};
  return p.i / 3 < counts[p.i % 3] ? p.i % 3 : 0;
}

int place(Axial /*a*/, Pair& p) {
  const int each = p.width / 4;
  const int axis = p.i / each;
  p.i = 2 * (p.i % each);
  return axis;
}

int place(AxisBlocks a, Pair& p) {
  int axis = 0;
  for (; 2 * p.i >= a.dims[axis]; ++axis) p.i -= a.dims[axis] / 2;
  p.width = a.dims[axis];
  return axis;
}

int place(const ListedAxes& a, Pair& p) {
  const int axis = static_cast<int>(a.axis.values[p.i]);
  if (a.frequency.size != 0) p.i = static_cast<int>(a.frequency.values[p.i]);
  return axis;
}

}  // namespace

Reference::Reference(const Spec& spec, std::int64_t length)
    : offset(static_cast<std::size_t>(spec.rotary_offset)), half(spec.pairing == Pairing::half) {
  const int width = spec.rotary_dim != 0 ? spec.rotary_dim : spec.head_dim - spec.rotary_offset;
  gain = spec.gain * spec.scaling.visit([](const auto& scheme) { return gain_of(scheme); });
  for (int i = 0; i < width / 2; ++i) {
    Pair pair{i, width, spec.theta, length};
    axis.push_back(
        static_cast<std::size_t>(spec.axes.visit([&](const auto& a) { return place(a, pair); })));
    Long forward = spec.scaling.visit([&](const auto& s) { return frequency(s, pair); });
    if (spec.divisors.size != 0) forward /= spec.divisors.values[i];
    inv_freq.push_back(spec.reversed ? -forward : forward);
  }
}

std::vector<Long> Reference::rotate(std::vector<Long> head, const Position& position) const {
  for (std::size_t i = 0; i < inv_freq.size(); ++i) {
    const Long angle = inv_freq[i] * position.at(axis[i]);
    const Long cos = gain * std::cos(angle);
    const Long sin = gain * std::sin(angle);
    const Long x = head[first_dim(i)];
    const Long y = head[second_dim(i)];
    head[first_dim(i)] = x * cos - y * sin;
    head[second_dim(i)] = x * sin + y * cos;
  }
  return head;
}

std::vector<Long> Reference::pair_lengths(const std::vector<Long>& head) const {
  std::vector<Long> lengths = head;
  for (Long& length : lengths) length = std::abs(length);
  for (std::size_t i = 0; i < inv_freq.size(); ++i) {
    const Long x = head[first_dim(i)];
    const Long y = head[second_dim(i)];
    lengths[first_dim(i)] = lengths[second_dim(i)] = std::sqrt(x * x + y * y);
  }
  return lengths;
}

std::vector<Long> rms_norm(std::vector<Long> head, const std::vector<float>& weight, float epsilon,
                           bool plus_one) {
  Long mean = 0;
  for (const Long x : head) mean += x * x / head.size();
  for (std::size_t i = 0; i < head.size(); ++i) {
    head[i] *= (weight[i] + (plus_one ? 1.0L : 0.0L)) / std::sqrt(mean + epsilon);
  }
  return head;
}

}  // namespace test
