// How two plans differ. `diff` and `check` both end here.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "ropekit/read/named_scheme.hpp"
#include "ropekit/read/text.hpp"

namespace ropekit {

/// One way in which two rotations differ.
struct Difference {
  enum class Kind { layers, window, pairing, frequencies, gain, softmax_multiplier, axes } kind{};
  std::string message{};  ///< All of the below, with the first side's values first.
  std::vector<int> layers{};
  std::vector<int> pairs{};  ///< For `frequencies` and `axes`.
  /// The worst ratio of frequencies, gains or multipliers, as a number above 1. It is 0 for the
  /// other kinds, and where a pair stands still or turns the other way on one side.
  double ratio = 0;
  std::int64_t from_position = 0;  ///< About where an angle is first 0.1 radians off.
  std::int64_t from_length = 0;    ///< It shows only in sequences of this many tokens or more.
};

}  // namespace ropekit

namespace ropekit::detail {

// Float32 keys and tensors, and a converter's float32 steps, stay well inside this.
inline bool is_close(double a, double b) { return abs(a - b) <= 1e-5 * max(abs(a), abs(b)); }

// 0 if there is none.
inline double ratio_of(double a, double b) {
  return is_stopped(a) || is_stopped(b) || (a < 0) != (b < 0) ? 0 : max(a / b, b / a);
}

inline std::int64_t position_that_matters(double radians_per_position) {
  return static_cast<std::int64_t>(
      min(significant(std::ceil(0.1 / radians_per_position), 2), 1e18));
}

// Adjacent pairs that stand still at the end of a window are the same as a narrower window.
inline int turning_width(const Plan& plan) {
  int width = plan.rotary_dim;
  while (plan.pairing == Pairing::adjacent && is_close(plan.gain, 1) && width > 2 &&
         is_stopped(plan.inv_freq[width / 2 - 1])) {
    width -= 2;
  }
  return width;
}

inline std::string window_text(const Plan& plan) {
  return message("dims {} to {} of {}", plan.rotary_offset,
                 plan.rotary_offset + plan.rotary_dim - 1, plan.head_dim);
}

inline void compare_frequencies(const Plan& a, const Plan& b, std::vector<Difference>& found) {
  Difference difference{.kind = Difference::Kind::frequencies};
  const int pairs = min(a.rotary_dim, b.rotary_dim) / 2;
  double widest_gap = 0;
  bool has_ratio = true;
  for (int i = 0; i < pairs; ++i) {
    const double x = a.inv_freq[i];
    const double y = b.inv_freq[i];
    if (is_close(x, y) || (is_stopped(x) && is_stopped(y))) continue;
    difference.pairs.push_back(i);
    difference.ratio = max(difference.ratio, ratio_of(x, y));
    has_ratio = has_ratio && ratio_of(x, y) != 0;
    widest_gap = max(widest_gap, abs(x - y));
  }
  if (difference.pairs.empty()) return;
  if (!has_ratio) difference.ratio = 0;
  difference.from_position = position_that_matters(widest_gap);
  difference.message =
      message("{} of {} frequencies differ, {} ({}); that matters from about position {}",
              difference.pairs.size(), pairs,
              has_ratio ? message("by up to {} times", 1 + significant(difference.ratio - 1, 2))
                        : "some by standing still or turning backwards",
              numbered("pair", difference.pairs), difference.from_position);
  found.push_back(difference);
}

inline void compare_axes(const Plan& a, const Plan& b, std::vector<Difference>& found) {
  Difference difference{.kind = Difference::Kind::axes};
  double fastest = 0;
  for (int i = 0; i < min(a.rotary_dim, b.rotary_dim) / 2; ++i) {
    const double frequency = min(abs(a.inv_freq[i]), abs(b.inv_freq[i]));
    if (a.axis[i] == b.axis[i] || is_stopped(frequency)) continue;
    difference.pairs.push_back(i);
    fastest = max(fastest, frequency);
  }
  if (difference.pairs.empty()) return;
  const int first = difference.pairs[0];
  difference.from_position = position_that_matters(fastest);
  difference.message = message(
      "the position axis differs in {} (pair {}: axis {} against {}); that matters once two axes "
      "are about {} apart",
      numbered("pair", difference.pairs), first, a.axis[first], b.axis[first],
      difference.from_position);
  found.push_back(difference);
}

// Both plans rotate. The differences name no layer.
inline std::vector<Difference> compare_plans(const Plan& a, const Plan& b) {
  using Kind = Difference::Kind;
  std::vector<Difference> found;
  const bool has_same_pairs = a.rotary_dim == b.rotary_dim || turning_width(a) == turning_width(b);
  if (!has_same_pairs || a.head_dim != b.head_dim || a.rotary_offset != b.rotary_offset) {
    found.push_back({Kind::window, message("{} turn, against {}", window_text(a), window_text(b))});
  }
  if (a.pairing != b.pairing && max(a.rotary_dim, b.rotary_dim) > 2) {
    found.push_back({Kind::pairing, message("the pairing is {}, against {}", name_of(a.pairing),
                                            name_of(b.pairing))});
  }
  if (has_same_pairs) compare_frequencies(a, b, found);
  const auto compare = [&](Kind kind, const char* name, double x, double y) {
    if (is_close(x, y)) return;
    found.push_back(
        {.kind = kind,
         .message = message("the {} is {}, against {}", name, significant(x, 6), significant(y, 6)),
         .ratio = ratio_of(x, y)});
  };
  compare(Kind::gain, "gain", a.gain, b.gain);
  compare(Kind::softmax_multiplier, "softmax multiplier", a.softmax_multiplier,
          b.softmax_multiplier);
  if (has_same_pairs) compare_axes(a, b, found);
  return found;
}

}  // namespace ropekit::detail
