// Loads and stores of any storage type as float32 vectors, at any alignment. With a `count` below
// `lanes` they touch only that many elements, and the other lanes load as zero.
#pragma once

#include <cstddef>

#include "ropekit/simd/convert.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

#ifndef ROPEKIT_MASKED_MEMORY
template <class Vector>
ROPEKIT_INLINE Vector load_first(const void* source, int count) {
  Vector x{0};
  __builtin_memcpy(static_cast<void*>(&x), source, sizeof x / lanes * static_cast<unsigned>(count));
  return x;
}

template <class Vector>
ROPEKIT_INLINE void store_first(void* target, Vector x, int count) {
  __builtin_memcpy(target, &x, sizeof x / lanes * static_cast<unsigned>(count));
}
#endif

template <class Vector>
ROPEKIT_INLINE Vector load_raw(const void* source, int count) {
  if (count < lanes) return load_first<Vector>(source, count);
  Vector x;
  __builtin_memcpy(static_cast<void*>(&x), source, sizeof x);
  return x;
}

template <class Vector>
ROPEKIT_INLINE void store_raw(void* target, Vector x, int count) {
  if (count < lanes) return store_first(target, x, count);
  __builtin_memcpy(target, &x, sizeof x);
}

// `at` counts elements from `base`.
template <DType Type>
ROPEKIT_INLINE Floats load(const void* base, std::ptrdiff_t at, int count = lanes) {
  const char* source = static_cast<const char*>(base) + at * size_of(Type);
  if constexpr (Type == DType::f32) {
    return load_raw<Floats::register_type>(source, count);
  } else {
    return widen<Type>(load_raw<Halves>(source, count));
  }
}

template <DType Type>
ROPEKIT_INLINE void store(void* base, std::ptrdiff_t at, Floats x, int count = lanes) {
  char* target = static_cast<char*>(base) + at * size_of(Type);
  if constexpr (Type == DType::f32) {
    store_raw(target, x.data, count);
  } else {
    store_raw(target, narrow<Type>(x), count);
  }
}

// Without widening, which would make a signalling NaN quiet.
template <DType Type>
ROPEKIT_INLINE void copy(const char* from, char* to, std::ptrdiff_t at, int count) {
  const std::ptrdiff_t offset = at * size_of(Type);
  if constexpr (Type == DType::f32) {
    store_raw(to + offset, load_raw<Floats::register_type>(from + offset, count), count);
  } else {
    store_raw(to + offset, load_raw<Halves>(from + offset, count), count);
  }
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
