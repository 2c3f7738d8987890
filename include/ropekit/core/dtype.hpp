#pragma once

#include <cstdint>
#include <type_traits>

#include "ropekit/core/linkage.hpp"

namespace ropekit {

/// How an element is stored. Arithmetic is float32 for all of them.
enum class DType { unknown, f32, f16, bf16 };

/// The bits of an IEEE 754 binary16 number.
struct Float16 {
  std::uint16_t bits;
};

/// The bits of a bfloat16 number.
struct BFloat16 {
  std::uint16_t bits;
};

/// The format of an element type. To pass your own 16-bit type, specialise it:
///   template <> inline constexpr auto ropekit::dtype_of<MyHalf> = ropekit::DType::f16;
template <class T>
inline constexpr DType dtype_of = DType::unknown;
template <>
inline constexpr DType dtype_of<float> = DType::f32;
template <>
inline constexpr DType dtype_of<Float16> = DType::f16;
template <>
inline constexpr DType dtype_of<BFloat16> = DType::bf16;

namespace detail {

ROPEKIT_INLINE constexpr int size_of(DType dtype) { return dtype == DType::f32 ? 4 : 2; }

template <class T>
consteval DType element_dtype() {
  constexpr DType dtype = dtype_of<std::remove_const_t<T>>;
  static_assert(dtype != DType::unknown,
                "elements must be float, Float16, BFloat16 or a type with a ropekit::dtype_of");
  static_assert(dtype == DType::unknown || sizeof(T) == size_of(dtype),
                "the size of the element type does not match its ropekit::dtype_of");
  return dtype;
}

}  // namespace detail
}  // namespace ropekit
