// A vector's worth of adjacent pairs, as their first elements and their second ones. It is defined
// where that costs less than doubling each cos and sin. `at` and `count` are in elements.
#pragma once

#include <cstddef>

#include "ropekit/cpu/simd/chunk.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

template <DType Type>
struct SplitPairs;

template <DType Type>
concept Splittable = requires {
  sizeof(SplitPairs<Type>);
};

template <>
struct SplitPairs<DType::bf16> {
  static constexpr bool keeps_order = true;
  Floats first, second;

  ROPEKIT_HOT static SplitPairs load(const void* base, std::ptrdiff_t at, int count) {
    const EvenOddChunk chunk = EvenOddChunk::load(base, at, count);
    return {chunk.part[0], chunk.part[1]};
  }
  ROPEKIT_HOT void store(void* base, std::ptrdiff_t at, int count) const {
    EvenOddChunk{{first, second}}.store<DType::bf16>(base, at, count);
  }
  // One float for each pair.
  ROPEKIT_HOT static Floats per_pair(const float* source) { return Floats::load_unaligned(source); }
};

#ifdef ROPEKIT_SIMD_AVX2
// Shuffles within each half of a vector are the cheap ones. They order the pairs 0 1 4 5 2 3 6 7.
template <>
struct SplitPairs<DType::f32> {
  static constexpr bool keeps_order = false;
  Floats first, second;

  ROPEKIT_HOT static SplitPairs load(const void* base, std::ptrdiff_t at, int count) {
    const Floats a = unfused(detail::load<DType::f32>(base, at, count));
    const Floats b =
        count > lanes ? unfused(detail::load<DType::f32>(base, at + lanes, count - lanes)) : a;
    return {_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xdd)};
  }
  ROPEKIT_HOT void store(void* base, std::ptrdiff_t at, int count) const {
    detail::store<DType::f32>(base, at, _mm256_unpacklo_ps(first, second), count);
    if (count <= lanes) return;
    detail::store<DType::f32>(base, at + lanes, _mm256_unpackhi_ps(first, second), count - lanes);
  }
  ROPEKIT_HOT static Floats per_pair(const float* source) {
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(_mm256_loadu_ps(source)), 0xd8));
  }
};
#endif

}  // namespace ropekit::detail::inline ROPEKIT_ISA
