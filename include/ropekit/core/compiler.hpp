// The one home of what is not standard C++: attributes, pragmas, builtins and barriers.
// None of it is part of the API.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#define ROPEKIT_INLINE [[gnu::always_inline]] inline
#define ROPEKIT_NOINLINE [[gnu::noinline]]
#define ROPEKIT_COLD [[gnu::cold, gnu::noinline]]
// One copy in a process, whatever visibility its libraries were built with.
#define ROPEKIT_EXPORTED [[gnu::visibility("default")]]

// Inlined only for speed, inside ROPEKIT_ISA. Unoptimised, each copy would take stack of its own.
#ifdef __OPTIMIZE__
#define ROPEKIT_HOT ROPEKIT_INLINE
#define ROPEKIT_HOT_LAMBDA __attribute__((always_inline))
#else
#define ROPEKIT_HOT inline
#define ROPEKIT_HOT_LAMBDA
#endif

// Inlined, and callable from a GPU thread too.
#ifdef __CUDACC__
#define ROPEKIT_HOST_DEVICE __host__ __device__ __forceinline__
#define ROPEKIT_DEVICE __device__ __forceinline__
#else
#define ROPEKIT_HOST_DEVICE ROPEKIT_INLINE
#define ROPEKIT_DEVICE inline  // the tests run the CUDA kernel on the CPU
#endif

// nvcc reads a file once more for the device, host functions included.
#ifdef __CUDA_ARCH__
#define ROPEKIT_DEVICE_PASS
#endif

// Goes before such a template if some of its instances are for the host or the device alone.
#ifdef __NVCC__
#define ROPEKIT_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define ROPEKIT_EITHER_SIDE
#endif

// The result refers to this argument. Clang then warns if it is a temporary and the result is kept.
#if __has_cpp_attribute(clang::lifetimebound) && !defined(__NVCC__)
#define ROPEKIT_BORROWED [[clang::lifetimebound]]
#else
#define ROPEKIT_BORROWED
#endif

#define ROPEKIT_PRAGMA(text) _Pragma(#text)
#if defined(__CUDA_ARCH__)
#define ROPEKIT_UNROLL(times) ROPEKIT_PRAGMA(unroll times)
#elif defined(__NVCC__)  // which warns of GCC's spelling, and hands its own on to GCC
#define ROPEKIT_UNROLL(times)
#else
#define ROPEKIT_UNROLL(times) ROPEKIT_PRAGMA(GCC unroll times)
#endif

// GCC 12's own AVX-512 intrinsics trip these two warnings wherever they are inlined.
#if defined(__GNUC__) && !defined(__clang__)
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
#elif defined(__x86_64__)
#define ROPEKIT_HIDE_VECTOR(x) asm("" : "+v"(x))
#elif defined(__aarch64__)
#define ROPEKIT_HIDE_VECTOR(x) asm("" : "+w"(x))
#else
#define ROPEKIT_HIDE_VECTOR(x) asm("" : "+m"(x))
#endif

// x /= y, rounded once. On x86, -ffast-math turns even the intrinsic into an estimate.
#if defined(__CUDA_ARCH__) || !defined(__x86_64__)
#define ROPEKIT_DIVIDE_VECTOR(x, y) (x) /= (y)
#elif defined(__AVX__)
#define ROPEKIT_DIVIDE_VECTOR(x, y) \
  asm("vdivps {%2, %1, %0|%0, %1, %2}" : "=v"((x).data) : "v"((x).data), "v"((y).data))
#else
#define ROPEKIT_DIVIDE_VECTOR(x, y) asm("divps {%1, %0|%0, %1}" : "+x"((x).data) : "x"((y).data))
#endif

// Their namesakes in std are functions that the linker may share between instruction sets.
namespace ropekit::detail {

template <class To, class From>
ROPEKIT_INLINE To as(const From& bits) {
  return __builtin_bit_cast(To, bits);
}

// Apart, since nvcc allows no CPU vector in a function that a device could call.
template <class To, class From>
requires std::is_arithmetic_v<From> && std::is_arithmetic_v<To> ROPEKIT_HOST_DEVICE constexpr To as(
    const From& bits) {
  return __builtin_bit_cast(To, bits);
}

ROPEKIT_HOST_DEVICE constexpr bool at_compile_time() { return __builtin_is_constant_evaluated(); }

ROPEKIT_INLINE void copy_bytes(void* target, const void* source, std::size_t bytes) {
  __builtin_memcpy(target, source, bytes);
}

// On the host at any alignment, and without the rules of aliasing.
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

// `address` may be anything.
ROPEKIT_INLINE void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address));
}

ROPEKIT_INLINE constexpr bool sum_overflows(std::int64_t a, std::int64_t b, std::int64_t& sum) {
  return __builtin_add_overflow(a, b, &sum);
}

ROPEKIT_INLINE bool product_overflows(std::int64_t a, std::int64_t b, std::int64_t& product) {
  return __builtin_mul_overflow(a, b, &product);
}

ROPEKIT_HOST_DEVICE double square_root(double x) { return __builtin_sqrt(x); }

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
  return __builtin_fmaf(a, b, c);
#endif
}

}  // namespace ropekit::detail
