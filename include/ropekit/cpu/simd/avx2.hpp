// See portable.hpp for what these do.
#pragma once

#include "ropekit/cpu/simd/batch.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

inline constexpr char isa_name[] = "avx2";

using Halves = __m128i;

ROPEKIT_HOT Bits to_upper_halves(Halves x) { return Bits(_mm256_cvtepu16_epi32(x)) << 16; }

ROPEKIT_HOT Halves from_upper_halves(Bits x) {
  const __m256i low = x >> 16;
  return _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
}

using Bytes = long long;

ROPEKIT_HOT Bytes from_low_bytes(Bits x) {
  const __m256i wide = x;
  const __m128i halves =
      _mm_packus_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
  return _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves));
}

#ifdef ROPEKIT_X86_F16C
#define ROPEKIT_HARDWARE_F16
ROPEKIT_HOT Floats widen_f16(Halves x) { return _mm256_cvtph_ps(x); }
ROPEKIT_HOT Halves narrow_f16(Floats x) {
  Halves narrow = _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
  ROPEKIT_HIDE_VECTOR(narrow);  // the form that converts straight to memory is slow on AMD
  return narrow;
}
#endif

ROPEKIT_HOT Floats swap_neighbours(Floats x) { return _mm256_permute_ps(x, 0xb1); }

ROPEKIT_HOT Floats even_lanes(Floats a, Floats b) {
  return _mm256_castpd_ps(
      _mm256_permute4x64_pd(_mm256_castps_pd(_mm256_shuffle_ps(a, b, 0x88)), 0xd8));
}

ROPEKIT_HOT Floats odd_lanes(Floats a, Floats b) {
  return _mm256_castpd_ps(
      _mm256_permute4x64_pd(_mm256_castps_pd(_mm256_shuffle_ps(a, b, 0xdd)), 0xd8));
}

ROPEKIT_HOT Floats load_doubled(const float* source) {
  return _mm256_permutevar_ps(_mm256_broadcast_ps(reinterpret_cast<const __m128*>(source)),
                              _mm256_setr_epi32(0, 0, 1, 1, 2, 2, 3, 3));
}

ROPEKIT_HOT float sum_lanes(Floats x) {
  const __m128 four = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  const __m128 two = four + _mm_movehl_ps(four, four);
  return two[0] + two[1];
}

// Rounds both vectors at once, in 16-bit lanes. The top dropped bit says "up", after an even
// result has had one taken off its dropped bits, so that its ties go down.
#define ROPEKIT_OWN_ROUND_AND_MERGE
ROPEKIT_HOT Bits round_and_merge(Bits even, Bits odd) {
  const __m256i kept = _mm256_blend_epi16(even >> 16, odd, 0xaa);
  const __m256i dropped = _mm256_blend_epi16(even, odd << 16, 0xaa);
  const __m256i is_even = _mm256_andnot_si256(kept, _mm256_set1_epi16(1));
  return _mm256_add_epi16(kept, _mm256_srli_epi16(_mm256_subs_epu16(dropped, is_even), 15));
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
