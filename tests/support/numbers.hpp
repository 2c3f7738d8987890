// Scalar conversions and random numbers that owe nothing to the library.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "ropekit/core/view.hpp"

namespace test {

using ropekit::DType;

struct Format {
  int exponent_bits, mantissa_bits;
  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  int bytes() const { return (1 + exponent_bits + mantissa_bits) / 8; }
  std::uint32_t sign() const { return 1U << (exponent_bits + mantissa_bits); }
  std::uint32_t infinity() const { return ((1U << exponent_bits) - 1) << mantissa_bits; }
};

inline Format format_of(DType type) {
  if (type == DType::f32) return {8, 23};
  if (type == DType::f8_e4m3) return {4, 3};
  if (type == DType::i8) return {0, 7};
  return type == DType::f16 ? Format{5, 10} : Format{8, 7};
}

inline const char* name_of(DType type) {
  constexpr const char* names[] = {"unknown", "f32", "f16", "bf16", "fp8", "int8"};
  return names[static_cast<int>(type)];
}

// The spacing of the type's values round x.
inline double ulp(DType type, double x) {
  if (type == DType::i8) return 1;
  const Format f = format_of(type);
  return std::ldexp(1.0, std::max(std::ilogb(x), 1 - f.bias()) - f.mantissa_bits);
}

inline double decode(DType type, std::uint32_t bits) {
  if (type == DType::i8) return static_cast<std::int8_t>(bits);
  const Format f = format_of(type);
  const std::uint32_t magnitude = bits & (f.sign() - 1);
  const double sign = (bits & f.sign()) != 0 ? -1 : 1;
  if (type == DType::f8_e4m3) {  // its top exponent holds numbers too
    if (magnitude == 0x7f) return std::nan("");
  } else if (magnitude >= f.infinity()) {
    return magnitude == f.infinity() ? sign * HUGE_VAL : std::nan("");
  }
  const int exponent = static_cast<int>(magnitude >> f.mantissa_bits);
  const std::uint32_t one = 1U << f.mantissa_bits;
  const double mantissa = (magnitude & (one - 1)) + (exponent == 0 ? 0 : one);
  return sign * std::ldexp(mantissa, std::max(exponent, 1) - f.bias() - f.mantissa_bits);
}

// Rounds to nearest even. For the 8-bit types, x must be within their range.
inline std::uint32_t encode(DType type, double x) {
  if (type == DType::i8) return static_cast<std::uint8_t>(std::lrint(x));
  const Format f = format_of(type);
  if (std::isnan(x)) return f.sign() - 1;
  const std::uint32_t sign = std::signbit(x) ? f.sign() : 0;
  if (std::abs(x) >= std::ldexp(2.0, f.bias()) && f.bytes() > 1) return sign | f.infinity();
  const auto steps = static_cast<std::uint32_t>(std::nearbyint(std::abs(x) / ulp(type, x)));
  const auto binades =
      static_cast<std::uint32_t>(std::max(std::ilogb(x), 1 - f.bias()) + f.bias() - 1);
  return sign | ((binades << f.mantissa_bits) + steps);
}

// SplitMix64: unlike the std distributions, the same sequence with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }
  int below(int end) { return static_cast<int>(between(0, end - 1)); }
  // In [-1, 1), and exact in float32.
  float unit() { return static_cast<float>(between(-(1 << 23), (1 << 23) - 1)) / (1 << 23); }

 private:
  std::uint64_t state_;
};

}  // namespace test
