#pragma once

#include <initializer_list>
#include <span>

#include "ropekit/core/limits.hpp"
#include "ropekit/core/linkage.hpp"
#include "ropekit/core/result.hpp"

namespace ropekit {

/// One number for each pair, copied from a braced list or a span. make_plan refuses a list of the
/// wrong length.
struct PairValues {
  int size;
  double values[max_pairs];

  ROPEKIT_INLINE constexpr PairValues() : size(0), values{} {}
  ROPEKIT_INLINE constexpr PairValues(std::initializer_list<double> list) : PairValues() {
    for (const double value : list) push_back(value);
  }
  ROPEKIT_INLINE constexpr PairValues(std::span<const double> list) : PairValues() {
    for (const double value : list) push_back(value);
  }
  ROPEKIT_INLINE constexpr PairValues(std::span<const float> list) : PairValues() {
    for (const float value : list) push_back(value);
  }

  /// Past `max_pairs` it only counts, so that make_plan can report the true length.
  ROPEKIT_INLINE constexpr void push_back(double value) {
    if (size < max_pairs) values[size] = value;
    ++size;
  }
};

namespace detail::inline ROPEKIT_ISA {

constexpr Status check_size(const char* key, const PairValues& list, int pairs) {
  if (list.size == pairs) return {};
  return spec_error("{} has {} values; it needs {}, one for each pair", key, list.size, pairs);
}

}  // namespace detail::inline ROPEKIT_ISA
}  // namespace ropekit
