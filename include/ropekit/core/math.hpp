// Arithmetic that gives the same bits at compile time and at run time, on every machine and under
// any flags: Real for the schemes' formulas, and DoubleDouble for log, exp and pow.
#pragma once

#include <cstdint>

#include "ropekit/core/numbers.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Ends one operation, so that the compiler cannot fuse it with the next.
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

  // Returns this value as an operation with `other` sees it.
  constexpr double beside(Real other) const {
    return other.round_to_float32 && !round_to_float32 ? round_to_float(value) : value;
  }

  friend constexpr Real operator+(Real a, Real b) {
    return {a.beside(b) + b.beside(a), a.round_to_float32 || b.round_to_float32};
  }
  friend constexpr Real operator-(Real a, Real b) {
    return {a.beside(b) - b.beside(a), a.round_to_float32 || b.round_to_float32};
  }
  friend constexpr Real operator*(Real a, Real b) {
    return {a.beside(b) * b.beside(a), a.round_to_float32 || b.round_to_float32};
  }
  friend constexpr Real operator/(Real a, Real b) {
    // PyTorch divides a scalar by a tensor as scalar * (1 / tensor), with two roundings.
    if (b.round_to_float32 && !a.round_to_float32) return a * (Real(1, true) / b);
    // The barrier keeps -ffast-math from turning a loop's divisions into one reciprocal.
    return {a.beside(b) / rounded(b.beside(a)), a.round_to_float32 || b.round_to_float32};
  }
  friend constexpr bool operator<(Real a, Real b) { return a.beside(b) < b.beside(a); }
};

constexpr double floor(double x) {
  if (!(x > -0x1p52 && x < 0x1p52)) return x;  // It is whole, or NaN, and may not fit an integer.
  const auto whole = static_cast<std::int64_t>(x);
  return static_cast<double>(x < static_cast<double>(whole) ? whole - 1 : whole);
}

constexpr double ceil(double x) { return -floor(-x); }

// The unevaluated sum high + low, where high is the nearest double. It carries about 100 bits, so
// that a frequency is the nearest double to its true value: position 2^31 multiplies any error in
// it by 2^31.
struct DoubleDouble {
  double high = 0;
  double low = 0;
};

inline constexpr double two_pi = 0x1.921fb54442d18p+2;
inline constexpr DoubleDouble turns_per_radian{0x1.45f306dc9c883p-3, -0x1.6b01ec5417056p-57};
inline constexpr DoubleDouble ln2{0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};

// Knuth's error-free sum.
constexpr DoubleDouble exact_sum(double a, double b) {
  const double sum = rounded(a + b);
  const double b_part = rounded(sum - a);
  return {sum, rounded(rounded(a - rounded(sum - b_part)) + rounded(b - b_part))};
}

// Splits x into two halves of 26 bits, whose products are exact.
constexpr DoubleDouble split(double x) {
  const auto high = as<double>((bits_of(x) + (1U << 26)) >> 27 << 27);
  return {high, rounded(x - high)};
}

constexpr DoubleDouble operator+(DoubleDouble a, DoubleDouble b) {
  const DoubleDouble sum = exact_sum(a.high, b.high);
  return exact_sum(sum.high, rounded(sum.low + rounded(a.low + b.low)));
}

constexpr DoubleDouble operator-(DoubleDouble a, DoubleDouble b) {
  return a + DoubleDouble{-b.high, -b.low};
}

// Dekker's product.
constexpr DoubleDouble operator*(DoubleDouble a, DoubleDouble b) {
  const DoubleDouble x = split(a.high);
  const DoubleDouble y = split(b.high);
  const double product = rounded(a.high * b.high);
  double error = rounded(x.high * y.high - product);
  error = rounded(rounded(error + x.high * y.low) + x.low * y.high);
  error = rounded(error + x.low * y.low);
  const double cross = rounded(rounded(a.high * b.low) + rounded(a.low * b.high));
  return exact_sum(product, rounded(error + cross));
}

constexpr DoubleDouble operator/(DoubleDouble a, DoubleDouble b) {
  const double first = rounded(rounded(a.high) / rounded(b.high));
  return exact_sum(first, rounded((a - b * DoubleDouble{first}).high / rounded(b.high)));
}

constexpr double power_of_two(std::int64_t exponent) {
  return as<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

// Takes out whole powers of two, and sums the Taylor series of the rest. |x| must be below 600.
constexpr DoubleDouble exp(DoubleDouble x) {
  const double doublings = floor((Real(x.high) / ln2.high + 0.5).value);
  const DoubleDouble rest = x - ln2 * DoubleDouble{doublings};
  DoubleDouble sum{1};
  for (int n = 20; n > 0; --n) {
    sum = DoubleDouble{1} + sum * rest / DoubleDouble{static_cast<double>(n)};
  }
  return sum * DoubleDouble{power_of_two(static_cast<std::int64_t>(doublings))};
}

// Sums 2 atanh((m - 1) / (m + 1)) for the mantissa m in [0.75, 1.5). x must be positive and normal.
constexpr DoubleDouble log(double x) {
  const auto exponent = static_cast<std::int64_t>((bits_of(x) + (1ULL << 51)) >> 52) - 1023;
  const DoubleDouble mantissa{rounded(x * power_of_two(-exponent))};
  const DoubleDouble ratio = (mantissa - DoubleDouble{1}) / (mantissa + DoubleDouble{1});
  const DoubleDouble square = ratio * ratio;
  DoubleDouble sum{};
  for (int n = 39; n > 0; n -= 2) {
    sum = DoubleDouble{2} / DoubleDouble{static_cast<double>(n)} + sum * square;
  }
  return sum * ratio + ln2 * DoubleDouble{static_cast<double>(exponent)};
}

constexpr Real ln(Real x) { return {log(x.value).high, x.round_to_float32}; }

constexpr Real pow(Real base, Real exponent) {
  return {exp(log(base.value) * DoubleDouble{exponent.value}).high, base.round_to_float32};
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
