// Picks the instruction set from the compiler's flags.
#pragma once

#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#include "ropekit/simd/avx512.hpp"
#elif defined(__AVX2__) && !defined(__AVX512F__)
#include "ropekit/simd/avx2.hpp"
#elif defined(__x86_64__) && !defined(__AVX__)
#include "ropekit/simd/sse2.hpp"
#elif defined(__aarch64__) && !(defined(__ARM_FEATURE_SVE_BITS) && __ARM_FEATURE_SVE_BITS > 0)
#include "ropekit/simd/neon.hpp"
#else
#include "ropekit/simd/portable.hpp"
#endif

namespace ropekit::inline ROPEKIT_ISA {

/// The kernels that this translation unit's flags select: "sse2", "avx2", "avx512", "neon", or
/// "portable" on any other xsimd target.
constexpr const char* instruction_set() noexcept { return detail::isa_name; }

}  // namespace ropekit::inline ROPEKIT_ISA
