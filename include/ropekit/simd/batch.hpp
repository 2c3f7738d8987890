// The vector types, and what xsimd's versions spell differently.
#pragma once

#include <cstdint>
#include <xsimd/xsimd.hpp>

#include "ropekit/core/limits.hpp"
#include "ropekit/core/linkage.hpp"

// GCC 12's own AVX-512 intrinsics trip these two warnings wherever they are inlined.
#if defined(__GNUC__) && !defined(__clang__)
#define ROPEKIT_BEGIN_INTRINSICS                                                       \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wuninitialized\"") \
      _Pragma("GCC diagnostic ignored \"-Wmaybe-uninitialized\"")
#define ROPEKIT_END_INTRINSICS _Pragma("GCC diagnostic pop")
#else
#define ROPEKIT_BEGIN_INTRINSICS
#define ROPEKIT_END_INTRINSICS
#endif

ROPEKIT_BEGIN_INTRINSICS
namespace ropekit::detail::inline ROPEKIT_ISA {

using Floats = xsimd::batch<float>;
using Ints = xsimd::batch<std::int32_t>;
using Bits = xsimd::batch<std::uint32_t>;  // wraps on overflow, and shifts in zeros

inline constexpr int lanes = static_cast<int>(Floats::size);
static_assert(lanes <= max_lanes, "vectors wider than 512 bits are not supported");

template <class To, class From>
ROPEKIT_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

ROPEKIT_INLINE Floats to_floats(Ints x) { return xsimd::to_float(x); }
ROPEKIT_INLINE Ints truncated(Floats x) { return xsimd::to_int(x); }

ROPEKIT_INLINE Ints where(Ints::batch_bool_type condition, Ints then, Ints otherwise) {
#ifdef __AVX512F__  // with GCC at -O0, xsimd 8's own does not compile
  return _mm512_mask_blend_epi32(condition.data, otherwise.data, then.data);
#else
  return xsimd::select(condition, then, otherwise);
#endif
}

// Keeps a product from being fused or reordered with what follows.
ROPEKIT_INLINE Floats unfused(Floats x) {
#if defined(__x86_64__)
  asm("" : "+v"(x.data));
#elif defined(__aarch64__)
  asm("" : "+w"(x.data));
#else
  asm("" : "+m"(x));
#endif
  return x;
}

// a * b + c and a * b - c, rounded once where the CPU can. xsimd's own are unfused on AVX-512 in
// version 8 and with -mavxvnni in 12.1 to 14.2, and a compiler's choice would depend on its flags.
#if defined(__AVX512F__)
ROPEKIT_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
ROPEKIT_INLINE Floats mul_sub(Floats a, Floats b, Floats c) { return _mm512_fmsub_ps(a, b, c); }
#elif defined(__FMA__)
ROPEKIT_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
ROPEKIT_INLINE Floats mul_sub(Floats a, Floats b, Floats c) { return _mm256_fmsub_ps(a, b, c); }
#else
ROPEKIT_INLINE Floats mul_add(Floats a, Floats b, Floats c) {
#if defined(__aarch64__) && !(defined(__ARM_FEATURE_SVE_BITS) && __ARM_FEATURE_SVE_BITS > 0)
  return vfmaq_f32(c.data, a.data, b.data);
#else
  return xsimd::fma(a, b, c);
#endif
}
ROPEKIT_INLINE Floats mul_sub(Floats a, Floats b, Floats c) {
#ifdef __x86_64__
  return a * b - c;
#else  // for SVE, xsimd's fms negates c - a * b, which gives a zero the wrong sign
  return mul_add(a, b, -c);
#endif
}
#endif

}  // namespace ropekit::detail::inline ROPEKIT_ISA
ROPEKIT_END_INTRINSICS
