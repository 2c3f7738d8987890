// Arithmetic that gives the same bits at compile time and at run time, under any flags.
#pragma once

#include <cstdint>

#include "ropekit/core/numbers.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// The result of one operation, which the compiler may not merge with the next.
constexpr double rounded(double x) { return at_compile_time() ? x : opaque(x); }

// Saturates and flushes to zero: an overflow is no constant expression, and subnormals depend on
// the CPU's mode.
constexpr double round_to_float(double x) {
  if (x > -0x1p-126 && x < 0x1p-126) return 0;
  const auto narrow = static_cast<float>(max(-0x1.fffffep127, min(x, 0x1.fffffep127)));
  return at_compile_time() ? narrow : opaque(narrow);
}

// A double whose every operation is rounded on its own, never fused or reordered. With
// `round_to_float32` it behaves as a float32 tensor in PyTorch: it rounds the other operand and the
// result to float. So one formula serves both numerics.
struct Real {
  double value = 0;
  bool round_to_float32 = false;

  constexpr Real() = default;
  constexpr Real(double x, bool as_float32 = false)
      : value(rounded(as_float32 ? round_to_float(x) : x)), round_to_float32(as_float32) {}

  // This value as an operand beside `other`.
  constexpr double with(Real other) const {
    return other.round_to_float32 && !round_to_float32 ? round_to_float(value) : value;
  }

  friend constexpr Real operator+(Real a, Real b) {
    return {a.with(b) + b.with(a), a.round_to_float32 || b.round_to_float32};
  }
  friend constexpr Real operator-(Real a, Real b) {
    return {a.with(b) - b.with(a), a.round_to_float32 || b.round_to_float32};
  }
  friend constexpr Real operator*(Real a, Real b) {
    return {a.with(b) * b.with(a), a.round_to_float32 || b.round_to_float32};
  }
  friend constexpr Real operator/(Real a, Real b) {
    // PyTorch divides a scalar by a tensor as scalar * (1 / tensor), with two roundings.
    if (b.round_to_float32 && !a.round_to_float32) return a * (Real(1, true) / b);
    // The barrier keeps -ffast-math from turning a loop's divisions into one reciprocal.
    return {a.with(b) / rounded(b.with(a)), a.round_to_float32 || b.round_to_float32};
  }
  friend constexpr bool operator<(Real a, Real b) { return a.with(b) < b.with(a); }
};

// For |x| < 2^63.
constexpr double floor(double x) {
  const auto whole = static_cast<std::int64_t>(x);
  return static_cast<double>(x < static_cast<double>(whole) ? whole - 1 : whole);
}

constexpr double ceil(double x) { return -floor(-x); }

}  // namespace ropekit::detail::inline ROPEKIT_ISA
