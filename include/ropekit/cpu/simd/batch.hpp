// The vector types, and what xsimd's versions spell differently.
#pragma once

#include <cstdint>
#include <xsimd/xsimd.hpp>

#include "ropekit/core/limits.hpp"
#include "ropekit/core/linkage.hpp"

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

}  // namespace ropekit::detail::inline ROPEKIT_ISA
ROPEKIT_END_INTRINSICS
