// The one home of what is not standard C++: attributes, pragmas, builtins and barriers. Each has
// a GNU spelling, MSVC's where there is one, and a standard fallback. Defining ROPEKIT_STANDARD_CXX
// forces the fallbacks. Dispatch then keeps to the baseline, and objects with different -m flags
// must not share a program. Nothing else here is part of the API.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#if defined(ROPEKIT_STANDARD_CXX)
#elif defined(__GNUC__) || defined(__clang__)
#define ROPEKIT_GNU
#elif defined(_MSC_VER)
#define ROPEKIT_MSVC
#include <intrin.h>
#endif

#ifndef ROPEKIT_GNU
#include <bit>
#include <cmath>
#include <cstring>
#endif

#if defined(ROPEKIT_GNU)
#define ROPEKIT_INLINE [[gnu::always_inline]] inline
#define ROPEKIT_NOINLINE [[gnu::noinline]]
#define ROPEKIT_COLD [[gnu::cold, gnu::noinline]]
#define ROPEKIT_STD(name) __builtin_##name
#elif defined(ROPEKIT_MSVC)
#define ROPEKIT_INLINE __forceinline
#define ROPEKIT_NOINLINE __declspec(noinline)
#define ROPEKIT_COLD __declspec(noinline)
#define ROPEKIT_STD(name) std::name
#else  // then objects with different instruction sets may not share a program; see linkage.hpp
#define ROPEKIT_INLINE inline
#define ROPEKIT_NOINLINE
#define ROPEKIT_COLD
#define ROPEKIT_STD(name) std::name
#endif

// The linker puts these functions together. A model's weights push one token's code out of the
// caches between layers, and each further page of it then costs another miss.
#if defined(ROPEKIT_GNU)
#define ROPEKIT_EACH_TOKEN [[gnu::hot]]
#else
#define ROPEKIT_EACH_TOKEN
#endif

// A process then has one copy, whatever the visibility of its libraries. Each DLL has its own.
#if defined(ROPEKIT_GNU) && !defined(_WIN32)
#define ROPEKIT_EXPORTED [[gnu::visibility("default")]]
#else
#define ROPEKIT_EXPORTED
#endif

// These inline only for speed, inside ROPEKIT_ISA. An unoptimised build does not inline them, as
// each copy would take stack of its own.
#if defined(ROPEKIT_GNU) && defined(__OPTIMIZE__)
#define ROPEKIT_HOT ROPEKIT_INLINE
#define ROPEKIT_HOT_LAMBDA __attribute__((always_inline))
#elif defined(ROPEKIT_MSVC)
#define ROPEKIT_HOT __forceinline
#define ROPEKIT_HOT_LAMBDA [[msvc::forceinline]]
#else
#define ROPEKIT_HOT inline
#define ROPEKIT_HOT_LAMBDA
#endif

// These functions are inlined, and a GPU thread can call them too.
#ifdef __CUDACC__
#define ROPEKIT_HOST_DEVICE __host__ __device__ __forceinline__
#define ROPEKIT_HOT_HOST_DEVICE ROPEKIT_HOST_DEVICE
#define ROPEKIT_DEVICE __device__ __forceinline__
#else
#define ROPEKIT_HOST_DEVICE ROPEKIT_INLINE
#define ROPEKIT_HOT_HOST_DEVICE ROPEKIT_HOT
#define ROPEKIT_DEVICE inline  // the tests run the CUDA kernel on the CPU
#endif

// nvcc reads a file once more for the device, host functions included.
#ifdef __CUDA_ARCH__
#define ROPEKIT_DEVICE_PASS
#endif

// Programmatic dependent launch came with sm_90. The tests' emulator has it too.
#if !defined(__CUDACC__) || (defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900)
#define ROPEKIT_HAS_DEPENDENT_LAUNCH
#endif

// With -G, a kernel calls functions that take any number of registers, so it can have no cap.
#ifdef __CUDACC_DEBUG__
#define ROPEKIT_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads)
#else
#define ROPEKIT_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
#endif

// This goes before a ROPEKIT_HOST_DEVICE template with instances that only one side can call.
#ifdef __NVCC__
#define ROPEKIT_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define ROPEKIT_EITHER_SIDE
#endif

// The result refers to this argument. Clang then warns if it is a temporary and the result is kept.
#if defined(ROPEKIT_GNU) && __has_cpp_attribute(clang::lifetimebound) && !defined(__NVCC__)
#define ROPEKIT_BORROWED [[clang::lifetimebound]]
#else
#define ROPEKIT_BORROWED
#endif

#define ROPEKIT_PRAGMA(text) _Pragma(#text)
#if defined(ROPEKIT_GNU) && !defined(__NVCC__)  // nvcc warns of GCC's spelling
#define ROPEKIT_UNROLL(times) ROPEKIT_PRAGMA(GCC unroll times)
#else
#define ROPEKIT_UNROLL(times)
#endif
#ifdef __CUDA_ARCH__
#define ROPEKIT_GPU_UNROLL(times) ROPEKIT_PRAGMA(unroll times)
#else
#define ROPEKIT_GPU_UNROLL(times)
#endif

// GCC 12's own AVX-512 intrinsics trip these two warnings wherever they are inlined.
#if defined(ROPEKIT_GNU) && !defined(__clang__)
#define ROPEKIT_BEGIN_INTRINSICS                           \
  ROPEKIT_PRAGMA(GCC diagnostic push)                      \
  ROPEKIT_PRAGMA(GCC diagnostic ignored "-Wuninitialized") \
  ROPEKIT_PRAGMA(GCC diagnostic ignored "-Wmaybe-uninitialized")
#define ROPEKIT_END_INTRINSICS ROPEKIT_PRAGMA(GCC diagnostic pop)
#else
#define ROPEKIT_BEGIN_INTRINSICS
#define ROPEKIT_END_INTRINSICS
#endif

// Makes the optimiser forget how a vector was computed, at the cost of no instruction.
#if defined(__CUDA_ARCH__)
#define ROPEKIT_HIDE_VECTOR(x) (void)(x)
#elif defined(ROPEKIT_GNU) && defined(__x86_64__)
#define ROPEKIT_HIDE_VECTOR(x) asm("" : "+v"(x))
#elif defined(ROPEKIT_GNU) && defined(__aarch64__)
#define ROPEKIT_HIDE_VECTOR(x) asm("" : "+w"(x))
#else  // this costs a store and a load
#define ROPEKIT_HIDE_VECTOR(x)          \
  do {                                  \
    const auto* volatile hidden = &(x); \
    (x) = *hidden;                      \
  } while (false)
#endif

// The same for an address. In a loop, GCC would derive more counters from it than registers hold.
// nvcc would read a kernel's parameter as constant memory, which serves one address at a time.
#if defined(__CUDA_ARCH__)
#define ROPEKIT_HIDE_ADDRESS(x) asm("" : "+l"(x))
#elif defined(ROPEKIT_GNU)
#define ROPEKIT_HIDE_ADDRESS(x) asm("" : "+r"(x))
#else
#define ROPEKIT_HIDE_ADDRESS(x) (void)(x)
#endif

// x /= y, rounded once. On x86, -ffast-math turns even the intrinsic into an estimate.
#if defined(__CUDA_ARCH__) || !defined(ROPEKIT_GNU) || !defined(__x86_64__)
#define ROPEKIT_DIVIDE_VECTOR(x, y) (x) /= (y)
#elif defined(__AVX__)
#define ROPEKIT_DIVIDE_VECTOR(x, y) \
  asm("vdivps {%2, %1, %0|%0, %1, %2}" : "=v"((x).data) : "v"((x).data), "v"((y).data))
#else
#define ROPEKIT_DIVIDE_VECTOR(x, y) asm("divps {%1, %0|%0, %1}" : "+x"((x).data) : "x"((y).data))
#endif

// Tuned for the first Zen, GCC splits each unaligned store of 32 bytes, which slows the rotation.
#if defined(ROPEKIT_GNU) && defined(__tune_znver1__) && defined(__AVX__) && !defined(__clang__) && \
    !defined(__CUDA_ARCH__) && !defined(__SANITIZE_ADDRESS__)
#define ROPEKIT_STORE_UNSPLIT(target, x) \
  asm("vmovups {%1, %0|%0, %1}" : "=m"(*reinterpret_cast<char(*)[32]>(target)) : "x"(x))
#endif

// AVX's blend by the sign of `x`, into `out`. Given the intrinsic, GCC compares `x` with 0 first.
#if defined(ROPEKIT_GNU) && !defined(__CUDA_ARCH__)
#define ROPEKIT_BLEND_BY_SIGN(out, x, negative, other) \
  asm("vblendvps {%3, %2, %1, %0|%0, %1, %2, %3}" : "=x"(out) : "x"(other), "x"(negative), "x"(x))
#endif

#ifdef ROPEKIT_GNU
#define ROPEKIT_BIT_CAST(To, bits) __builtin_bit_cast(To, bits)
#else
#define ROPEKIT_BIT_CAST(To, bits) std::bit_cast<To>(bits)
#endif

// These use builtins, since the linker may share std's functions between instruction sets.
namespace ropekit::detail {

template <class To, class From>
ROPEKIT_INLINE To as(const From& bits) {
  return ROPEKIT_BIT_CAST(To, bits);
}

// Scalars have an overload of their own, since nvcc allows no CPU vector in a device function.
template <class To, class From>
requires std::is_arithmetic_v<From> && std::is_arithmetic_v<To> ROPEKIT_HOST_DEVICE constexpr To as(
    const From& bits) {
  return ROPEKIT_BIT_CAST(To, bits);
}

ROPEKIT_HOST_DEVICE constexpr bool at_compile_time() {
  return ROPEKIT_STD(is_constant_evaluated)();
}

ROPEKIT_INLINE void copy_bytes(void* target, const void* source, std::size_t bytes) {
  ROPEKIT_STD(memcpy)(target, source, bytes);
}

// On the host, `source` may have any alignment and any type.
template <class T>
ROPEKIT_HOST_DEVICE T read_value(const void* source) {
#ifdef __CUDA_ARCH__
  return *static_cast<const T*>(source);
#else
  T value{};
  copy_bytes(&value, source, sizeof value);
  return value;
#endif
}

// This asks for the second-level cache: on Zen 4, asking for the first is slower than not asking.
// `address` may be anything, but one that is not mapped costs a walk of the page tables.
ROPEKIT_INLINE void prefetch([[maybe_unused]] std::uintptr_t address) {
#if defined(ROPEKIT_GNU)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
#elif defined(ROPEKIT_MSVC) && defined(_M_X64)
  _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T1);
#endif
}

// On overflow, `product` wraps.
ROPEKIT_INLINE bool product_overflows(std::int64_t a, std::int64_t b, std::int64_t& product) {
#ifdef ROPEKIT_GNU
  return __builtin_mul_overflow(a, b, &product);
#else
  product =
      static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
  return a == -1 ? b == INT64_MIN : a != 0 && product / a != b;
#endif
}

ROPEKIT_HOST_DEVICE double square_root(double x) { return ROPEKIT_STD(sqrt)(x); }

// a * b, a / b and a * b + c, each rounded once whatever the flags. On a GPU only PTX keeps
// subnormals under -use_fast_math.
ROPEKIT_HOST_DEVICE float rounded_product(float a, float b) {
#ifdef __CUDA_ARCH__
  asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  const volatile float product = a * b;
  return product;
#endif
}

ROPEKIT_HOST_DEVICE float rounded_quotient(float a, float b) {
#ifdef __CUDA_ARCH__
  asm("div.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a / b;
#endif
}

ROPEKIT_HOST_DEVICE float fused_multiply_add(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  asm("fma.rn.f32 %0, %1, %2, %0;" : "+f"(c) : "f"(a), "f"(b));
  return c;
#else
  return ROPEKIT_STD(fmaf)(a, b, c);
#endif
}

}  // namespace ropekit::detail
