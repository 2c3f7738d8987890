// Picks the instruction set from the compiler's flags.
#pragma once

#include "ropekit/core/linkage.hpp"

#if defined(ROPEKIT_SIMD_AVX512)
#include "ropekit/cpu/simd/avx512.hpp"
#elif defined(ROPEKIT_SIMD_AVX2)
#include "ropekit/cpu/simd/avx2.hpp"
#elif defined(ROPEKIT_SIMD_SSE2)
#include "ropekit/cpu/simd/sse2.hpp"
#elif defined(ROPEKIT_SIMD_NEON)
#include "ropekit/cpu/simd/neon.hpp"
#else
#include "ropekit/cpu/simd/portable.hpp"
#endif

namespace ropekit::inline ROPEKIT_ISA {

/// The kernels that this translation unit's flags select: "sse2", "avx2", "avx512", "neon", or
/// "portable" on any other xsimd target.
constexpr const char* instruction_set() noexcept { return detail::isa_name; }

}  // namespace ropekit::inline ROPEKIT_ISA
