// The lanes in which every call checks its plan's phases. Compilers vectorise OneDouble too, but on
// x86 they split each load into halves before they widen it, which doubles the time.
#pragma once

#include "ropekit/plan/phases.hpp"
#include "ropekit/simd/batch.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

#if defined(ROPEKIT_SIMD_AVX2) || defined(ROPEKIT_SIMD_AVX512)
struct DoubleLanes {
  using Doubles = xsimd::batch<double, xsimd::avx2>;
  using Bits = xsimd::batch<std::uint64_t, xsimd::avx2>;
  static constexpr int size = 4;

  ROPEKIT_HOT static Doubles load(const double* x) { return _mm256_loadu_pd(x); }
  ROPEKIT_HOT static Doubles load(const float* x) { return _mm256_cvtps_pd(_mm_loadu_ps(x)); }
  ROPEKIT_HOT static Doubles load(const std::uint32_t* x) {
    return _mm256_cvtepi32_pd(_mm_loadu_si128(reinterpret_cast<const __m128i*>(x)));
  }
  ROPEKIT_HOT static bool any_has(Bits x, std::uint64_t bit) {
    return _mm256_testz_si256(x, Bits(bit)) == 0;
  }
};
#else
using DoubleLanes = OneDouble;
#endif

}  // namespace ropekit::detail::inline ROPEKIT_ISA
