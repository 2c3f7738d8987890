// See portable.hpp for what these do.
#pragma once

#include "ropekit/cpu/simd/batch.hpp"

ROPEKIT_BEGIN_INTRINSICS
namespace ropekit::detail::inline ROPEKIT_ISA {

inline constexpr char isa_name[] = "avx512";

using Halves = __m256i;

ROPEKIT_HOT Bits to_upper_halves(Halves x) { return Bits(_mm512_cvtepu16_epi32(x)) << 16; }
ROPEKIT_HOT Halves from_upper_halves(Bits x) { return _mm512_cvtepi32_epi16(x >> 16); }

using Bytes = __m128i;

ROPEKIT_HOT Bytes from_low_bytes(Bits x) { return _mm512_cvtepi32_epi8(x); }

#define ROPEKIT_HARDWARE_F16
ROPEKIT_HOT Floats widen_f16(Halves x) { return _mm512_cvtph_ps(x); }
ROPEKIT_HOT Halves narrow_f16(Floats x) {
  Halves narrow = _mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT);
  ROPEKIT_HIDE_VECTOR(narrow);  // the form that converts straight to memory is slow on AMD
  return narrow;
}

ROPEKIT_HOT Floats swap_neighbours(Floats x) { return _mm512_shuffle_ps(x, x, 0xb1); }

ROPEKIT_HOT Floats even_lanes(Floats a, Floats b) {
  return _mm512_permutex2var_ps(
      a, _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30), b);
}

ROPEKIT_HOT Floats odd_lanes(Floats a, Floats b) {
  return _mm512_permutex2var_ps(
      a, _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31), b);
}

ROPEKIT_HOT Floats load_doubled(const float* source) {
  const __m512i from = _mm512_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7);
  return _mm512_permutexvar_ps(from, _mm512_castps256_ps512(_mm256_loadu_ps(source)));
}

ROPEKIT_HOT float sum_lanes(Floats x) {
  const __m256 eight = _mm512_castps512_ps256(x) + _mm512_extractf32x8_ps(x, 1);
  const __m128 four = _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
  const __m128 two = four + _mm_movehl_ps(four, four);
  return two[0] + two[1];
}

// Rounds both vectors at once, in 16-bit lanes: up past the middle, or at it if the result is odd.
#define ROPEKIT_OWN_ROUND_AND_MERGE
ROPEKIT_HOT Bits round_and_merge(Bits even, Bits odd) {
  const __m512i other_half = _mm512_set4_epi32(0x0d0c0f0e, 0x09080b0a, 0x05040706, 0x01000302);
  constexpr __mmask64 lower = 0x3333333333333333;
  const __m512i one = _mm512_set1_epi16(1);
  const __m512i kept = _mm512_mask_shuffle_epi8(odd, lower, even, other_half);
  const __m512i dropped = _mm512_mask_shuffle_epi8(even, ~lower, odd, other_half);
  const __mmask32 up = _mm512_cmpgt_epu16_mask(dropped | (kept & one), _mm512_set1_epi16(-0x8000));
  return _mm512_mask_add_epi16(kept, up, kept, one);
}

#define ROPEKIT_MASKED_MEMORY
template <class Vector>
ROPEKIT_HOT Vector load_first(const void* source, int bytes) {
  const std::uint64_t mask = (std::uint64_t{1} << bytes) - 1;
  if constexpr (sizeof(Vector) == sizeof(Floats)) {
    return as<Vector>(_mm512_maskz_loadu_epi8(mask, source));
  } else {
    return _mm256_maskz_loadu_epi8(static_cast<__mmask32>(mask), source);
  }
}

template <class Vector>
ROPEKIT_HOT void store_first(void* target, Vector x, int bytes) {
  const std::uint64_t mask = (std::uint64_t{1} << bytes) - 1;
  if constexpr (sizeof(Vector) == sizeof(Floats)) {
    _mm512_mask_storeu_epi8(target, mask, as<__m512i>(x));
  } else if constexpr (sizeof(Vector) == sizeof(Halves)) {
    _mm256_mask_storeu_epi8(target, static_cast<__mmask32>(mask), x);
  } else {
    _mm_mask_storeu_epi8(target, static_cast<__mmask16>(mask), x);
  }
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
ROPEKIT_END_INTRINSICS
