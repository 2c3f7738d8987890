// Loads and stores of any storage type as float32 vectors, at any alignment. `at` counts elements.
// With a `count` below a full vector they touch only that many, and the other lanes load as zero.
#pragma once

#include <cstddef>

#include "ropekit/simd/convert.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

#ifndef ROPEKIT_MASKED_MEMORY
template <class Vector>
[[gnu::noinline]] Vector load_first(const void* source, int bytes) {
  Vector x{0};
  __builtin_memcpy(&x, source, static_cast<unsigned>(bytes));
  return x;
}

template <class Vector>
[[gnu::noinline]] void store_first(void* target, Vector x, int bytes) {
  __builtin_memcpy(target, &x, static_cast<unsigned>(bytes));
}
#endif

template <class Vector, DType Type>
ROPEKIT_INLINE Vector load_raw(const void* base, std::ptrdiff_t at, int count) {
  const char* source = static_cast<const char*>(base) + at * size_of(Type);
  Vector x;
  if (count * size_of(Type) < int{sizeof x})
    return load_first<Vector>(source, count * size_of(Type));
  __builtin_memcpy(&x, source, sizeof x);
  return x;
}

template <DType Type, class Vector>
ROPEKIT_INLINE void store_raw(void* base, std::ptrdiff_t at, Vector x, int count) {
  char* target = static_cast<char*>(base) + at * size_of(Type);
  if (count * size_of(Type) < int{sizeof x}) return store_first(target, x, count * size_of(Type));
  __builtin_memcpy(target, &x, sizeof x);
}

template <DType Type>
ROPEKIT_INLINE Floats load(const void* base, std::ptrdiff_t at, int count = lanes) {
  if constexpr (Type == DType::f32) {
    return load_raw<Floats::register_type, Type>(base, at, count);
  } else {
    return widen<Type>(load_raw<Halves, Type>(base, at, count));
  }
}

template <DType Type>
ROPEKIT_INLINE void store(void* base, std::ptrdiff_t at, Floats x, int count = lanes) {
  if constexpr (Type == DType::f32) {
    store_raw<Type>(base, at, x.data, count);
  } else {
    store_raw<Type>(base, at, narrow<Type>(x), count);
  }
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
