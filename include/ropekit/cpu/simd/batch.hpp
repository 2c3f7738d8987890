// The vector types, and the operations on them that differ between targets or versions of xsimd.
#pragma once

#include <cstdint>
#include <xsimd/xsimd.hpp>

#include "ropekit/call/arithmetic.hpp"
#include "ropekit/core/limits.hpp"
#include "ropekit/core/numbers.hpp"

// The vector types, and what xsimd's versions spell differently.
ROPEKIT_BEGIN_INTRINSICS
namespace ropekit::detail::inline ROPEKIT_ISA {

using Floats = xsimd::batch<float>;
using Ints = xsimd::batch<std::int32_t>;
using Bits = xsimd::batch<std::uint32_t>;  // wraps on overflow, and shifts in zeros

inline constexpr int lanes = static_cast<int>(Floats::size);
static_assert(lanes <= max_lanes, "vectors wider than 512 bits are not supported");

#if defined(ROPEKIT_SIMD_AVX512) || defined(ROPEKIT_SIMD_NEON)
inline constexpr int registers = 32;
#else
inline constexpr int registers = 16;
#endif

ROPEKIT_HOT Floats to_floats(Ints x) { return xsimd::to_float(x); }
ROPEKIT_HOT Ints truncated(Floats x) { return xsimd::to_int(x); }

ROPEKIT_HOT Ints where(Ints::batch_bool_type condition, Ints then, Ints otherwise) {
#ifdef ROPEKIT_X86_FMA_512  // with GCC at -O0, xsimd 8's own does not compile
  return _mm512_mask_blend_epi32(condition.data, otherwise.data, then.data);
#else
  return xsimd::select(condition, then, otherwise);
#endif
}

// Keeps a product from being fused or reordered with what follows.
ROPEKIT_HOT Floats unfused(Floats x) {
  ROPEKIT_HIDE_VECTOR(x.data);
  return x;
}

ROPEKIT_HOT Floats quotient(Floats x, Floats y) {
  ROPEKIT_DIVIDE_VECTOR(x, y);
  return unfused(x);
}

// a * b + c and a * b - c, rounded once where the CPU can. xsimd's own are unfused on AVX-512 in
// version 8 and with -mavxvnni in 12.1 to 14.2, and a compiler's choice would depend on its flags.
ROPEKIT_HOT Floats mul_add(Floats a, Floats b, Floats c) {
#if defined(ROPEKIT_X86_FMA_512)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(ROPEKIT_X86_FMA_256)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(ROPEKIT_SIMD_NEON)
  return vfmaq_f32(c.data, a.data, b.data);
#else
  return xsimd::fma(a, b, c);
#endif
}

ROPEKIT_HOT Floats mul_sub(Floats a, Floats b, Floats c) {
#if defined(ROPEKIT_X86_FMA_512)
  return _mm512_fmsub_ps(a, b, c);
#elif defined(ROPEKIT_X86_FMA_256)
  return _mm256_fmsub_ps(a, b, c);
#elif defined(ROPEKIT_SIMD_SSE2)
  return a * b - c;
#else  // for SVE, xsimd's fms negates c - a * b, which gives a zero the wrong sign
  return mul_add(a, b, -c);
#endif
}

// a * b - c in the even lanes, and a * b + c in the odd ones, where one instruction does that.
#if defined(ROPEKIT_X86_FMA_256) && !defined(ROPEKIT_X86_FMA_512)
inline constexpr bool has_mul_sub_add = true;
ROPEKIT_HOT Floats mul_sub_add(Floats a, Floats b, Floats c) { return _mm256_fmaddsub_ps(a, b, c); }
#else
inline constexpr bool has_mul_sub_add = false;
Floats mul_sub_add(Floats a, Floats b, Floats c);
#endif

// These vectors as the lanes of call/arithmetic.hpp.
struct VectorLanes {
  using Floats = detail::Floats;
  using Ints = detail::Ints;
  using Bits = detail::Bits;

  ROPEKIT_HOT static Floats to_floats(Ints x) { return detail::to_floats(x); }
  ROPEKIT_HOT static Ints truncated(Floats x) { return detail::truncated(x); }
  ROPEKIT_HOT static Ints where_negative(Ints x, Ints then, Ints otherwise) {
#if defined(ROPEKIT_SIMD_AVX2) && defined(ROPEKIT_BLEND_BY_SIGN)
    Ints picked;
    ROPEKIT_BLEND_BY_SIGN(picked.data, x.data, then.data, otherwise.data);
    return picked;
#else
    return where(x < Ints(0), then, otherwise);
#endif
  }
  ROPEKIT_HOT static Floats unfused(Floats x) { return detail::unfused(x); }
  ROPEKIT_HOT static Floats mul(Floats a, Floats b) { return a * b; }
  ROPEKIT_HOT static Floats mul_add(Floats a, Floats b, Floats c) {
    return detail::mul_add(a, b, c);
  }
  ROPEKIT_HOT static Floats mul_sub(Floats a, Floats b, Floats c) {
    return detail::mul_sub(a, b, c);
  }
};

#ifndef ROPEKIT_DEVICE_PASS
using VectorMath = Arithmetic<VectorLanes>;
#else
// nvcc's pass for the device refuses Arithmetic over vectors, and needs only to parse the CPU's
// kernels.
struct VectorMath {
  struct CosSin {
    Floats cos, sin;
  };
  static Bits phase_of(Ints, Bits, Floats);
  struct Reduced {
    Bits quadrant;
    Floats rest;
  };
  static Reduced reduce(Bits);
  static CosSin cos_sin(Reduced);
  static CosSin cos_sin(Bits, Floats);
  template <bool First>
  static Floats rotate(Floats, Floats, Floats, Floats);
};
#endif

// The lanes in which a call checks its plan's phases, and takes a norm's roots. Compilers vectorise
// no root, and on x86 they split each load into halves before they widen it.
#if defined(ROPEKIT_SIMD_AVX2) || defined(ROPEKIT_SIMD_AVX512)
struct DoubleLanes {
  // xsimd's functions for this width would be shared by AVX2 and AVX-512 objects.
  struct Doubles {
    __m256d four;

    ROPEKIT_HOT Doubles(__m256d x) : four(x) {}
    ROPEKIT_HOT explicit Doubles(double x) : four(_mm256_set1_pd(x)) {}
    ROPEKIT_HOT Doubles operator+(Doubles x) const { return _mm256_add_pd(four, x.four); }
    ROPEKIT_HOT Doubles operator-(Doubles x) const { return _mm256_sub_pd(four, x.four); }
    ROPEKIT_HOT Doubles operator*(Doubles x) const { return _mm256_mul_pd(four, x.four); }
    ROPEKIT_HOT Doubles operator/(Doubles x) const { return _mm256_div_pd(four, x.four); }
    ROPEKIT_HOT friend Doubles square_root(Doubles x) { return _mm256_sqrt_pd(x.four); }
    ROPEKIT_HOT Doubles operator|(Doubles x) const { return _mm256_or_pd(four, x.four); }
  };
  using Bits = Doubles;
  static constexpr int size = 4;

  ROPEKIT_HOT static Doubles load(const double* x) { return _mm256_loadu_pd(x); }
  ROPEKIT_HOT static Doubles load(const float* x) { return _mm256_cvtps_pd(_mm_loadu_ps(x)); }
  ROPEKIT_HOT static Doubles load(const std::uint32_t* x) {
    return _mm256_cvtepi32_pd(_mm_loadu_si128(reinterpret_cast<const __m128i*>(x)));
  }
  ROPEKIT_HOT static void store(float* to, Doubles x) {
    _mm_storeu_ps(to, _mm256_cvtpd_ps(x.four));
  }
  ROPEKIT_HOT static bool any_has(Bits x, std::uint64_t bit) {
    return _mm256_testz_si256(_mm256_castpd_si256(x.four),
                              _mm256_set1_epi64x(static_cast<long long>(bit))) == 0;
  }
};
#else
using DoubleLanes = OneDouble;
#endif

// Stores that go round the caches. Only x86 needs to be told; Arm's cores notice by themselves.
#ifdef ROPEKIT_X86_64
inline constexpr bool has_streaming_stores = true;

// Copies 64 bytes to the start of a cache line.
ROPEKIT_HOT void stream_line(char* target, const char* source) {
  for (int i = 0; i < 4; ++i) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(target) + i,
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(source) + i));
  }
}

// Until this, another thread may see a later store before a streamed one.
ROPEKIT_HOT void finish_streaming() { _mm_sfence(); }
#else
inline constexpr bool has_streaming_stores = false;

ROPEKIT_HOT void stream_line(char* target, const char* source) { copy_bytes(target, source, 64); }
ROPEKIT_HOT void finish_streaming() {}
#endif

}  // namespace ropekit::detail::inline ROPEKIT_ISA
ROPEKIT_END_INTRINSICS
