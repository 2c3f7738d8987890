// The arithmetic of an angle and a rotation, stated once. `L` is the lane type: ScalarLanes below,
// for one value or one GPU thread, or a CPU's VectorLanes.
//
// Angles are phases: 32-bit fractions of a circle. Whole circles fall away as the integer wraps, so
// the range reduction is exact, needs neither FMA nor doubles, and is out of -ffast-math's reach.
#pragma once

#include <cstdint>

#include "ropekit/core/numbers.hpp"
#include "ropekit/plan/attention.hpp"

ROPEKIT_BEGIN_INTRINSICS
namespace ropekit::detail::inline ROPEKIT_ISA {

// Gives the bits of the vector targets that have FMA.
struct ScalarLanes {
  using Floats = float;
  using Ints = std::int32_t;
  using Bits = std::uint32_t;  // wraps on overflow, and shifts in zeros

  ROPEKIT_HOST_DEVICE static float to_floats(Ints x) { return static_cast<float>(x); }
  ROPEKIT_HOST_DEVICE static Ints truncated(float x) { return static_cast<Ints>(x); }
  ROPEKIT_HOST_DEVICE static Ints where_negative(Ints x, Ints then, Ints otherwise) {
    return x < 0 ? then : otherwise;
  }
  // Keeps a result from being fused or reordered with what follows, as `mul` here does itself.
  ROPEKIT_HOST_DEVICE static float unfused(float x) { return x; }
  ROPEKIT_HOST_DEVICE static float mul(float a, float b) { return rounded_product(a, b); }
  ROPEKIT_HOST_DEVICE static float mul_add(float a, float b, float c) {
    return fused_multiply_add(a, b, c);
  }
  ROPEKIT_HOST_DEVICE static float mul_sub(float a, float b, float c) {
    return mul_add(a, b, as<float>(as<Bits>(c) ^ sign_bit));
  }
};

template <class L>
struct Arithmetic {
  using Floats = typename L::Floats;
  using Ints = typename L::Ints;
  using Bits = typename L::Bits;

  struct CosSin {
    Floats cos, sin;
  };

  // count x (whole + fraction), which together hold 56 bits of a frequency. Within 2e-9 radians for
  // |count| <= 2^24, and 1.5e-7 up to 2^31, where the float32 product rounds.
  ROPEKIT_EITHER_SIDE
  ROPEKIT_HOT_HOST_DEVICE static Bits phase_of(Ints count, Bits whole, Floats fraction) {
    return as<Bits>(count) * whole + as<Bits>(L::truncated(L::mul(L::to_floats(count), fraction)));
  }

  // An angle as its nearest quadrant, in the top two bits, and the rest: from -1/2 to 1/2 of one.
  struct Reduced {
    Bits quadrant;
    Floats rest;
  };

  ROPEKIT_EITHER_SIDE
  ROPEKIT_HOT_HOST_DEVICE static Reduced reduce(Bits phase) {
    return {phase + Bits(1U << 29),
            L::unfused(L::mul(L::to_floats(as<Ints>(phase << 2)), Floats(0x1p-32F)))};
  }

  // Within 1e-7 of the true values, with or without FMA. The coefficients are from
  // tools/fit_sincos.py.
  ROPEKIT_EITHER_SIDE
  ROPEKIT_HOT_HOST_DEVICE static CosSin cos_sin(Reduced angle) {
    const Bits quadrant = angle.quadrant;
    const Floats x = angle.rest;
    const Floats x2 = L::unfused(L::mul(x, x));
    // pi/2 is split in two, since its rounding alone would take a third of the error budget.
    const Floats sin_rest =
        horner(x2, Floats(-0x1.2cfc72p-8F), 0x1.465a68p-4F, -0x1.4abba8p-1F, -0x1.18fe7ep-24F);
    const Floats sin =
        L::mul_add(x, Floats(0x1.921fb6p+0F), L::unfused(L::mul(x, L::unfused(sin_rest))));
    const Floats cos =
        horner(x2, Floats(0x1.d47d5ep-11F), -0x1.55b146p-6F, 0x1.03c1aep-2F, -0x1.3bd3ccp+0F, 1.0F);
    return {pick(quadrant, sin, cos, quadrant + Bits(1U << 30)),
            pick(quadrant, cos, sin, quadrant)};
  }

  ROPEKIT_EITHER_SIDE
  ROPEKIT_HOT_HOST_DEVICE static CosSin cos_sin(Bits phase, Floats gain) {
    const CosSin unit = cos_sin(reduce(phase));
    return {L::mul(unit.cos, gain), L::mul(unit.sin, gain)};
  }

  // One dim of a pair: x cos - partner sin for its first, x cos + partner sin for its second.
  ROPEKIT_EITHER_SIDE
  template <bool First>
  ROPEKIT_HOT_HOST_DEVICE static Floats rotate(Floats x, Floats partner, Floats cos, Floats sin) {
    const Floats across = L::mul(partner, sin);
    return First ? L::mul_sub(x, cos, across) : L::mul_add(x, cos, across);
  }

 private:
  ROPEKIT_EITHER_SIDE
  template <class... Coefficients>
  ROPEKIT_HOT_HOST_DEVICE static Floats horner(Floats x, Floats sum, Coefficients... lower) {
    ((sum = L::mul_add(sum, x, Floats(lower))), ...);
    return sum;
  }

  ROPEKIT_EITHER_SIDE
  ROPEKIT_HOT_HOST_DEVICE static Floats pick(Bits quadrant, Floats if_odd, Floats if_even,
                                             Bits sign) {
    const Ints picked =
        L::where_negative(as<Ints>(quadrant << 1), as<Ints>(if_odd), as<Ints>(if_even));
    return L::unfused(as<Floats>(as<Bits>(picked) ^ (sign & Bits(sign_bit))));
  }
};

// The phase of `part` of one position, for a frequency of less than pi.
ROPEKIT_HOST_DEVICE std::uint32_t phase_of_part(double part, std::uint32_t whole, float fraction) {
  const double step = static_cast<std::int32_t>(whole) + double{fraction};
  return static_cast<std::uint32_t>(static_cast<std::int64_t>(step * part));
}

// What RMSNorm multiplies by, times Q's `scale`. The root is a double's, for which -ffast-math has
// no estimate. `Doubles` is double, or a vector of them.
ROPEKIT_EITHER_SIDE
template <class Doubles>
ROPEKIT_HOT_HOST_DEVICE Doubles norm_factors(Doubles sums_of_squares, std::int64_t count,
                                             float epsilon, float scale) {
  const auto size = static_cast<double>(count);
  return square_root(Doubles(size) / (sums_of_squares + Doubles(size * epsilon))) * Doubles(scale);
}

ROPEKIT_HOST_DEVICE float norm_factor(double sum_of_squares, std::int64_t count, float epsilon,
                                      float scale = 1) {
  return static_cast<float>(norm_factors(sum_of_squares, count, epsilon, scale));
}

// Within 2e-9 for any n from 1. It takes integers alone, so every CPU and GPU gets the same bits.
ROPEKIT_HOST_DEVICE double binary_log(std::uint32_t n) {
  std::uint64_t log = 31;
  std::uint64_t mantissa = n;  // from 1 to 2, with 31 bits after the point
  for (; mantissa >> 31 == 0; mantissa <<= 1) --log;
  for (int i = 0; i < 30; ++i) {  // Squaring doubles the logarithm, which brings up its next bit.
    const std::uint64_t square = mantissa * mantissa;
    log = 2 * log + (square >> 63);
    mantissa = square >> (31 + (square >> 63));
  }
  return static_cast<double>(static_cast<std::int64_t>(log)) * 0x1p-30;
}

// The scale must have been checked, and the position must not be negative.
ROPEKIT_HOST_DEVICE float query_scale_at(const QueryScale& scale, std::int32_t position) {
  const std::int64_t periods = (position + scale.offset) / scale.period;
  if (periods == 0) return 1;
  const auto factor = static_cast<float>(scale.beta * 0x1.62e42fefa39efp-1);  // ln 2
  const auto log = static_cast<float>(binary_log(static_cast<std::uint32_t>(periods + 1)));
  // The product is exact in double, fused or not. MinGW's fmaf would round it wrongly.
  return static_cast<float>(double{factor} * double{log} + 1);
}

// The scale of an int8 head, from the bits of its largest magnitude.
ROPEKIT_HOST_DEVICE float int8_scale_of(std::uint32_t largest) {
  if (largest >= infinity_bits) return as<float>(0x7fc00000U);
  // Rounds as the float32 quotient does, and in double it is safe from fast math's estimates.
  return static_cast<float>(max(double{as<float>(largest)} / 127, 0x1p-126));
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
ROPEKIT_END_INTRINSICS
