// See portable.hpp for what these do. The masked intrinsics with a full mask compile to the plain
// instructions, whose own intrinsics trip -Wuninitialized in GCC 12.
#pragma once

#include "ropekit/simd/batch.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

inline constexpr char isa_name[] = "avx512";
inline constexpr __mmask16 all_lanes = 0xffff;

using Halves = __m256i;

ROPEKIT_INLINE Bits to_upper_halves(Halves x) {
  const Bits from = Bits(_mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)) << 16;
  return _mm512_maskz_permutexvar_epi16(0xaaaaaaaa, from, _mm512_castsi256_si512(x));
}

ROPEKIT_INLINE Halves from_upper_halves(Bits x) {
  const __m256i odd = _mm256_setr_epi16(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
  return _mm512_maskz_extracti64x4_epi64(
      0xff, _mm512_permutexvar_epi16(_mm512_castsi256_si512(odd), x), 0);
}

#define ROPEKIT_HARDWARE_F16
ROPEKIT_INLINE Floats widen_f16(Halves x) { return _mm512_maskz_cvtph_ps(all_lanes, x); }
ROPEKIT_INLINE Halves narrow_f16(Floats x) {
  return _mm512_maskz_cvtps_ph(all_lanes, x, _MM_FROUND_TO_NEAREST_INT);
}

ROPEKIT_INLINE Floats swap_neighbours(Floats x) { return _mm512_shuffle_ps(x, x, 0xb1); }

ROPEKIT_INLINE Floats load_doubled(const float* source) {
  const __m512i from = _mm512_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7);
  return _mm512_maskz_permutexvar_ps(all_lanes, from,
                                     _mm512_castps256_ps512(_mm256_loadu_ps(source)));
}

ROPEKIT_INLINE float sum_lanes(Floats x) {
  const __m256 eight = _mm512_extractf32x8_ps(x, 0) + _mm512_extractf32x8_ps(x, 1);
  const __m128 four = _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
  const __m128 two = four + _mm_movehl_ps(four, four);
  return two[0] + two[1];
}

#define ROPEKIT_MASKED_MEMORY
template <class Vector>
ROPEKIT_INLINE Vector load_first(const void* source, int count) {
  const auto mask = static_cast<__mmask16>((1U << count) - 1);
  if constexpr (sizeof(Vector) == sizeof(Floats)) {
    return _mm512_maskz_loadu_ps(mask, source);
  } else {
    return _mm256_maskz_loadu_epi16(mask, source);
  }
}

template <class Vector>
ROPEKIT_INLINE void store_first(void* target, Vector x, int count) {
  const auto mask = static_cast<__mmask16>((1U << count) - 1);
  if constexpr (sizeof(Vector) == sizeof(Floats)) {
    _mm512_mask_storeu_ps(target, mask, x);
  } else {
    _mm256_mask_storeu_epi16(target, mask, x);
  }
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
