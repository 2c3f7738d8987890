// See portable.hpp for what these do.
#pragma once

#include "ropekit/cpu/simd/batch.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

inline constexpr char isa_name[] = "sse2";

using Halves = long long;

ROPEKIT_HOT Bits to_upper_halves(Halves x) {
  return _mm_unpacklo_epi16(_mm_setzero_si128(), _mm_cvtsi64_si128(x));
}

ROPEKIT_HOT Halves from_upper_halves(Bits x) {
  const __m128i signed_halves = _mm_srai_epi32(x, 16);  // so that the pack cannot saturate
  return _mm_cvtsi128_si64(_mm_packs_epi32(signed_halves, signed_halves));
}

using Bytes = int;

ROPEKIT_HOT Bytes from_low_bytes(Bits x) {
  const __m128i halves = _mm_packs_epi32(x, x);
  return _mm_cvtsi128_si32(_mm_packus_epi16(halves, halves));
}

ROPEKIT_HOT Floats swap_neighbours(Floats x) { return _mm_shuffle_ps(x, x, 0xb1); }

ROPEKIT_HOT Floats even_lanes(Floats a, Floats b) { return _mm_shuffle_ps(a, b, 0x88); }
ROPEKIT_HOT Floats odd_lanes(Floats a, Floats b) { return _mm_shuffle_ps(a, b, 0xdd); }

ROPEKIT_HOT Floats load_doubled(const float* source) {
  return _mm_set_ps(source[1], source[1], source[0], source[0]);
}

ROPEKIT_HOT float sum_lanes(Floats x) {
  const __m128 two = x + Floats(_mm_movehl_ps(x, x));
  return two[0] + two[1];
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
