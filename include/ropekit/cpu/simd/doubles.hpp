// The lanes in which every call checks its plan's phases. Compilers vectorise OneDouble too, but on
// x86 they split each load into halves before they widen it, which doubles the time.
#pragma once

#include "ropekit/core/numbers.hpp"
#include "ropekit/cpu/simd/batch.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

#if defined(ROPEKIT_SIMD_AVX2) || defined(ROPEKIT_SIMD_AVX512)
struct DoubleLanes {
  // Not xsimd's, whose functions for this width would be shared by AVX2 and AVX-512 objects.
  struct Doubles {
    __m256d four;

    ROPEKIT_HOT Doubles(__m256d x) : four(x) {}
    ROPEKIT_HOT explicit Doubles(double x) : four(_mm256_set1_pd(x)) {}
    ROPEKIT_HOT Doubles operator+(Doubles x) const { return _mm256_add_pd(four, x.four); }
    ROPEKIT_HOT Doubles operator-(Doubles x) const { return _mm256_sub_pd(four, x.four); }
    ROPEKIT_HOT Doubles operator*(Doubles x) const { return _mm256_mul_pd(four, x.four); }
    ROPEKIT_HOT Doubles operator|(Doubles x) const { return _mm256_or_pd(four, x.four); }
  };
  using Bits = Doubles;
  static constexpr int size = 4;

  ROPEKIT_HOT static Doubles load(const double* x) { return _mm256_loadu_pd(x); }
  ROPEKIT_HOT static Doubles load(const float* x) { return _mm256_cvtps_pd(_mm_loadu_ps(x)); }
  ROPEKIT_HOT static Doubles load(const std::uint32_t* x) {
    return _mm256_cvtepi32_pd(_mm_loadu_si128(reinterpret_cast<const __m128i*>(x)));
  }
  ROPEKIT_HOT static bool any_has(Bits x, std::uint64_t bit) {
    return _mm256_testz_si256(_mm256_castpd_si256(x.four),
                              _mm256_set1_epi64x(static_cast<long long>(bit))) == 0;
  }
};
#else
using DoubleLanes = OneDouble;
#endif

}  // namespace ropekit::detail::inline ROPEKIT_ISA
