// Small helpers that stand in for their std namesakes, which live outside ROPEKIT_ISA.
#pragma once

#include <cstdint>

#include "ropekit/core/linkage.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// These are bit patterns of a float32.
inline constexpr std::uint32_t sign_bit = 0x80000000;
inline constexpr std::uint32_t infinity_bits = 0x7f800000;

ROPEKIT_EITHER_SIDE
template <class T>
ROPEKIT_HOST_DEVICE constexpr T min(T a, T b) {
  return b < a ? b : a;
}

ROPEKIT_EITHER_SIDE
template <class T>
ROPEKIT_HOST_DEVICE constexpr T max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
ROPEKIT_HOST_DEVICE constexpr T abs(T x) {
  return x < 0 ? -x : x;
}

// Hides a value from the optimiser, so that it can neither fuse, reorder nor assume it finite.
template <class T>
T opaque(T x) {
  const volatile T copy = x;
  return copy;
}

constexpr std::uint64_t bits_of(double x) {
  const auto bits = as<std::uint64_t>(x);
  return at_compile_time() ? bits : opaque(bits);
}

// These test bits, because -ffast-math removes comparisons that only NaN or infinity can fail.
constexpr bool is_finite(double x) { return (bits_of(x) >> 52 & 0x7ff) != 0x7ff; }
constexpr bool is_zero(double x) { return bits_of(x) << 1 == 0; }
constexpr bool is_within(double x, double low, double high) {
  return is_finite(x) && low <= x && x <= high;
}

// A vector of one double, for loops that also take the wider ones of cpu/simd/batch.hpp.
struct OneDouble {
  using Doubles = double;
  using Bits = std::uint64_t;
  static constexpr int size = 1;

  ROPEKIT_INLINE static constexpr double load(const double* x) { return *x; }
  ROPEKIT_INLINE static constexpr double load(const float* x) { return *x; }
  ROPEKIT_INLINE static constexpr double load(const std::uint32_t* x) {
    return static_cast<std::int32_t>(*x);
  }
  ROPEKIT_INLINE static constexpr void store(float* to, double x) { *to = static_cast<float>(x); }
  ROPEKIT_INLINE static constexpr bool any_has(Bits x, std::uint64_t bit) { return (x & bit) != 0; }
};

}  // namespace ropekit::detail::inline ROPEKIT_ISA
