// The vector types, and what xsimd's versions spell differently.
#pragma once

#include <cstdint>
#include <xsimd/xsimd.hpp>

#include "ropekit/core/linkage.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

using Floats = xsimd::batch<float>;
using Ints = xsimd::batch<std::int32_t>;
using Bits = xsimd::batch<std::uint32_t>;  // wraps on overflow, and shifts in zeros

inline constexpr int lanes = static_cast<int>(Floats::size);
// Tables are padded to this, so that any instruction set can read whole vectors from them.
inline constexpr int max_lanes = 16;
static_assert(lanes <= max_lanes, "vectors wider than 512 bits are not supported");

template <class To, class From>
ROPEKIT_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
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

// a * b + c and a * b - c, rounded once where the CPU can. xsimd 8 has no fused form for AVX-512,
// and leaving it to the compiler would make the bits depend on the flags.
#ifdef __AVX512F__
ROPEKIT_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
ROPEKIT_INLINE Floats mul_sub(Floats a, Floats b, Floats c) { return _mm512_fmsub_ps(a, b, c); }
#else
ROPEKIT_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return xsimd::fma(a, b, c); }
ROPEKIT_INLINE Floats mul_sub(Floats a, Floats b, Floats c) { return xsimd::fms(a, b, c); }
#endif

}  // namespace ropekit::detail::inline ROPEKIT_ISA
