// Lets one program hold objects built with different -m flags. The linker keeps one copy of each
// inline function, so a copy built for AVX could end up serving a CPU without it.
//
// Engines make plans and views, and call kernels, from such objects. So each function on those
// paths is inside the inline namespace ROPEKIT_ISA, whose name spells out the flags, or is marked
// ROPEKIT_INLINE. The readers, diagnosis, multimodal positions and the making of ModelPlans are
// neither: they use the standard containers, which no namespace of ours can cover, and belong in
// objects built for the baseline.
//
// This is also the one place that reads the compiler's flags for the instruction set. Of its
// macros, only ROPEKIT_ISA is part of the API.
#pragma once

#include "ropekit/core/compiler.hpp"

#if defined(__x86_64__) || defined(_M_X64)
#define ROPEKIT_X86_64
#endif
// MSVC has no macros for FMA and F16C; its /arch:AVX2 includes both.
#if defined(_MSC_VER) && !defined(__clang__) && defined(__AVX2__)
#define ROPEKIT_AVX2_HAS_ALL
#endif

// ROPEKIT_SIMD_* picks the file in cpu/simd/, and ROPEKIT_ISA_VECTORS starts the namespace's name.
#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define ROPEKIT_SIMD_AVX512
#ifdef __AVX512VBMI__
#define ROPEKIT_ISA_VECTORS avx512vbmi
#else
#define ROPEKIT_ISA_VECTORS avx512
#endif
#elif defined(__AVX512F__)
#define ROPEKIT_ISA_VECTORS avx512f
#elif defined(__AVX2__)
#define ROPEKIT_SIMD_AVX2
#define ROPEKIT_ISA_VECTORS avx2
#elif defined(__AVX__)
#define ROPEKIT_ISA_VECTORS avx
#elif defined(__SSE2__) || defined(ROPEKIT_X86_64)
#ifdef ROPEKIT_X86_64
#define ROPEKIT_SIMD_SSE2
#endif
#if defined(__SSE4_2__)
#define ROPEKIT_ISA_VECTORS sse42
#elif defined(__SSE4_1__)
#define ROPEKIT_ISA_VECTORS sse41
#elif defined(__SSSE3__)
#define ROPEKIT_ISA_VECTORS ssse3
#elif defined(__SSE3__)
#define ROPEKIT_ISA_VECTORS sse3
#else
#define ROPEKIT_ISA_VECTORS sse2
#endif
#elif defined(__ARM_FEATURE_SVE_BITS) && __ARM_FEATURE_SVE_BITS > 0
#define ROPEKIT_ISA_VECTORS fixed_sve
#elif defined(__ARM_NEON)
#ifdef __aarch64__
#define ROPEKIT_SIMD_NEON
#endif
#ifdef __ARM_FEATURE_SVE
#define ROPEKIT_ISA_VECTORS sve
#else
#define ROPEKIT_ISA_VECTORS neon
#endif
#elif defined(__wasm_simd128__)
#define ROPEKIT_ISA_VECTORS wasm
#else
#define ROPEKIT_ISA_VECTORS other
#endif

#if defined(__AVX512F__)
#define ROPEKIT_X86_FMA_512
#elif defined(__FMA__) || defined(ROPEKIT_AVX2_HAS_ALL)
#define ROPEKIT_X86_FMA_256
#endif

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define ROPEKIT_ISA_FMA _fma
#else
#define ROPEKIT_ISA_FMA
#endif

#if defined(__F16C__) || defined(ROPEKIT_AVX2_HAS_ALL)
#define ROPEKIT_X86_F16C
#define ROPEKIT_ISA_F16C _f16c
#else
#define ROPEKIT_ISA_F16C
#endif

#ifdef __AVX512BF16__
#define ROPEKIT_ISA_BF16 _bf16
#else
#define ROPEKIT_ISA_BF16
#endif

#ifdef __BMI2__
#define ROPEKIT_ISA_BMI _bmi2
#else
#define ROPEKIT_ISA_BMI
#endif

#if defined(__FAST_MATH__) || defined(_M_FP_FAST)
#define ROPEKIT_ISA_MATH _fastmath
#else
#define ROPEKIT_ISA_MATH
#endif

#define ROPEKIT_PASTE(a, b, c, d, e, f) isa_##a##b##c##d##e##f
#define ROPEKIT_JOIN(a, b, c, d, e, f) ROPEKIT_PASTE(a, b, c, d, e, f)

// Define ROPEKIT_ISA yourself to separate two builds whose flags differ in a way not listed here.
#ifndef ROPEKIT_ISA
#define ROPEKIT_ISA                                                                      \
  ROPEKIT_JOIN(ROPEKIT_ISA_VECTORS, ROPEKIT_ISA_FMA, ROPEKIT_ISA_F16C, ROPEKIT_ISA_BF16, \
               ROPEKIT_ISA_BMI, ROPEKIT_ISA_MATH)
#endif
