// Angles as phases: 32-bit fractions of a turn. Whole turns fall away as the integer wraps, so the
// range reduction is exact, needs neither FMA nor doubles, and is out of -ffast-math's reach.
#pragma once

#include "ropekit/simd/convert.hpp"

ROPEKIT_BEGIN_INTRINSICS
namespace ropekit::detail::inline ROPEKIT_ISA {

// count x (whole + fraction), which together hold 56 bits of a frequency. Within 2e-9 radians for
// |count| <= 2^24, and 1.5e-7 up to 2^31, where the float32 product rounds.
ROPEKIT_INLINE Bits phase_of(Ints count, Bits whole, Floats fraction) {
  return as<Bits>(count) * whole + as<Bits>(truncated(to_floats(count) * fraction));
}

struct CosSin {
  Floats cos, sin;
};

// Within 1e-7 of the true values, with or without FMA. The coefficients are from
// tools/fit_sincos.py, for x in quarter turns from -1/2 to 1/2.
ROPEKIT_INLINE CosSin cos_sin(Bits phase) {
  const Floats x = unfused(to_floats(as<Ints>(phase << 2)) * Floats(0x1p-32F));
  const Floats x2 = unfused(x * x);
  const auto horner = [x2](Floats sum, float next) { return mul_add(sum, x2, Floats(next)); };
  // pi/2 is split in two, since its rounding alone would take a third of the error budget.
  const Floats sin_rest = horner(
      horner(horner(Floats(-0x1.2cfc72p-8F), 0x1.465a68p-4F), -0x1.4abba8p-1F), -0x1.18fe7ep-24F);
  const Floats sin = mul_add(x, Floats(0x1.921fb6p+0F), unfused(x * unfused(sin_rest)));
  const Floats cos =
      horner(horner(horner(horner(Floats(0x1.d47d5ep-11F), -0x1.55b146p-6F), 0x1.03c1aep-2F),
                    -0x1.3bd3ccp+0F),
             1);

  const Bits quadrant = phase + Bits(1U << 29);  // the nearest one, in the top two bits
  const auto odd = as<Ints>(quadrant << 1) < Ints(0);
  const auto pick = [odd](Floats if_odd, Floats if_even, Bits sign) {
    const Ints picked = where(odd, as<Ints>(if_odd), as<Ints>(if_even));
    return as<Floats>(as<Bits>(picked) ^ (sign & Bits(sign_bit)));
  };
  return {pick(sin, cos, quadrant + Bits(1U << 30)), pick(cos, sin, quadrant)};
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
ROPEKIT_END_INTRINSICS
