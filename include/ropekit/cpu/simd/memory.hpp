// Loads and stores of any storage type as float32 vectors, at any alignment. `at` counts elements.
// With a `count` below a full vector they touch only that many, and the other lanes load as zero.
#pragma once

#include <cstddef>

#include "ropekit/cpu/simd/convert.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

#ifndef ROPEKIT_MASKED_MEMORY
template <class Vector>
ROPEKIT_NOINLINE Vector load_first(const void* source, int bytes) {
  Vector x{0};
  copy_bytes(&x, source, static_cast<unsigned>(bytes));
  return x;
}

template <class Vector>
ROPEKIT_NOINLINE void store_first(void* target, Vector x, int bytes) {
  copy_bytes(target, &x, static_cast<unsigned>(bytes));
}
#endif

template <class Vector, DType Type>
ROPEKIT_HOT Vector load_raw(const void* base, std::ptrdiff_t at, int count) {
  const char* source = static_cast<const char*>(base) + at * size_of(Type);
  Vector x;
  if (count * size_of(Type) < int{sizeof x}) {
    return load_first<Vector>(source, count * size_of(Type));
  }
  copy_bytes(&x, source, sizeof x);
  return x;
}

template <DType Type, class Vector>
ROPEKIT_HOT void store_raw(void* base, std::ptrdiff_t at, Vector x, int count) {
  char* target = static_cast<char*>(base) + at * size_of(Type);
  if (count * size_of(Type) < int{sizeof x}) return store_first(target, x, count * size_of(Type));
  copy_bytes(target, &x, sizeof x);
}

template <DType Type>
ROPEKIT_HOT Floats load(const void* base, std::ptrdiff_t at, int count = lanes) {
  return Codec<Type>::widen(load_raw<typename Codec<Type>::Raw, Type>(base, at, count));
}

template <DType Type>
ROPEKIT_HOT void store(void* base, std::ptrdiff_t at, Floats x, int count = lanes) {
  store_raw<Type>(base, at, Codec<Type>::narrow(x), count);
}

// For tables and weights, whose type is known only at run time.
ROPEKIT_HOT Floats load_any(DType type, const void* base, std::ptrdiff_t at, int count) {
  Floats x(0.0F);
  with_type(InputTypes{}, type,
            [&]<DType Type>() ROPEKIT_HOT_LAMBDA { x = load<Type>(base, at, count); });
  return x;
}

ROPEKIT_HOT void store_any(DType type, void* base, std::ptrdiff_t at, Floats x, int count) {
  with_type(InputTypes{}, type,
            [&]<DType Type>() ROPEKIT_HOT_LAMBDA { store<Type>(base, at, x, count); });
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
