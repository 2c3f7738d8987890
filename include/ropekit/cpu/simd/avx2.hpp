// See portable.hpp for what these do.
#pragma once

#include "ropekit/cpu/simd/batch.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

inline constexpr char isa_name[] = "avx2";

using Halves = __m128i;

// A load does the broadcast, which leaves one cheap shuffle.
ROPEKIT_HOT Bits to_upper_halves(Halves x) {
  const __m256i from = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706,  //
                                         -1, 0x908, -1, 0xb0a, -1, 0xd0c, -1, 0xf0e);
  return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(x), from);
}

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

// On AMD a shuffle of bytes is quicker than one of floats, into which Clang would turn it.
ROPEKIT_HOT Floats load_doubled(const float* source) {
  __m256i from = _mm256_setr_epi32(0x03020100, 0x03020100, 0x07060504, 0x07060504, 0x0b0a0908,
                                   0x0b0a0908, 0x0f0e0d0c, 0x0f0e0d0c);
  ROPEKIT_HIDE_VECTOR(from);
  const __m256 four = _mm256_broadcast_ps(reinterpret_cast<const __m128*>(source));
  return _mm256_castsi256_ps(_mm256_shuffle_epi8(_mm256_castps_si256(four), from));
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

// Gives the bytes of narrow_e4m3 for four vectors, with much of the work in narrower lanes.
#define ROPEKIT_OWN_FOUR_E4M3
ROPEKIT_HOT Bits narrow_four_e4m3(const Floats (&x)[4]) {
  __m256i codes[4];  // times 16
  __m256i nans[4];
  ROPEKIT_UNROLL(4)
  for (int i = 0; i < 4; ++i) {
    const Bits magnitude = as<Bits>(x[i]) & Bits(~sign_bit);
    const Bits power = _mm256_max_epi32(magnitude & Bits(infinity_bits), Bits(0x3c800000));
    // The sum rounds, and has the exponent in its upper half. Its lower half, read with a sign,
    // counts the steps from -1128, which makes the code of 2^-6 come out as 8.
    const Floats sum = mul_add(as<Floats>(power), Floats(0x1p20F + (65536 - 1128) * 0x1p-3F),
                               as<Floats>(magnitude));
    codes[i] = _mm256_madd_epi16(as<Bits>(sum), Bits(1U << 16 | 16));
    nans[i] = _mm256_cmpgt_epi32(magnitude, Bits(infinity_bits));
  }
  // Packing saturates, and so keeps each lane's sign.
  const auto pack = [](__m256i a, __m256i b, __m256i c, __m256i d, int shift) ROPEKIT_HOT_LAMBDA {
    return _mm256_packs_epi16(_mm256_srai_epi16(_mm256_packs_epi32(a, b), shift),
                              _mm256_srai_epi16(_mm256_packs_epi32(c, d), shift));
  };
  const __m256i finite =
      _mm256_min_epu8(pack(codes[0], codes[1], codes[2], codes[3], 4), _mm256_set1_epi8(0x7e));
  const __m256i nan = pack(nans[0], nans[1], nans[2], nans[3], 0);
  const __m256i signs = pack(as<Bits>(x[0]), as<Bits>(x[1]), as<Bits>(x[2]), as<Bits>(x[3]), 0);
  const Bits bytes = (Bits(finite) | (Bits(signs) & Bits(0x80808080)) | Bits(nan)) ^
                     (Bits(nan) & Bits(0x80808080));
  return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
