#pragma once

#include <cstdint>
#include <type_traits>

#include "ropekit/core/linkage.hpp"

namespace ropekit {

/// How an element is stored. Arithmetic is float32 for all of them. The 8-bit types are for
/// outputs only, through `scaled`.
enum class DType { unknown, f32, f16, bf16, f8_e4m3, i8 };

/// The bits of an IEEE 754 binary16 number.
struct Float16 {
  std::uint16_t bits;
};

/// The bits of a bfloat16 number.
struct BFloat16 {
  std::uint16_t bits;
};

/// The bits of an fp8 E4M3 number: at most 448, and no infinity (PyTorch's float8_e4m3fn).
struct Float8E4M3 {
  std::uint8_t bits;
};

/// The format of an element type. To pass your own type, specialise it:
///   template <> inline constexpr auto ropekit::dtype_of<MyHalf> = ropekit::DType::f16;
template <class T>
inline constexpr DType dtype_of = DType::unknown;
template <>
inline constexpr DType dtype_of<float> = DType::f32;
template <>
inline constexpr DType dtype_of<Float16> = DType::f16;
template <>
inline constexpr DType dtype_of<BFloat16> = DType::bf16;
template <>
inline constexpr DType dtype_of<Float8E4M3> = DType::f8_e4m3;
template <>
inline constexpr DType dtype_of<std::int8_t> = DType::i8;

namespace detail {

// Where the number comes from by which values are divided before they are stored.
enum class Scale { none, given, computed };

// All that the checks know of a storage type. Each back end adds its conversions.
struct Storage {
  int bytes;
  Scale scale;
};

ROPEKIT_HOST_DEVICE constexpr Storage storage_of(DType type) {
  switch (type) {
    case DType::f32: return {4, Scale::none};
    case DType::f16:
    case DType::bf16: return {2, Scale::none};
    case DType::f8_e4m3: return {1, Scale::given};
    case DType::i8: return {1, Scale::computed};
    case DType::unknown: break;
  }
  return {0, Scale::none};
}

ROPEKIT_HOST_DEVICE constexpr int size_of(DType type) { return storage_of(type).bytes; }

template <DType... Types>
struct DTypes {};
using InputTypes = DTypes<DType::f32, DType::f16, DType::bf16>;
using OutputTypes = DTypes<DType::f32, DType::f16, DType::bf16, DType::f8_e4m3, DType::i8>;

// Calls visit<type>() if `type` is in the list.
ROPEKIT_EITHER_SIDE
template <DType... Types, class Visit>
ROPEKIT_HOST_DEVICE void with_type(DTypes<Types...> /*list*/, DType type, const Visit& visit) {
  (void)((type == Types && (visit.template operator()<Types>(), true)) || ...);
}

template <class T>
consteval DType stored_dtype() {
  constexpr DType dtype = dtype_of<std::remove_const_t<T>>;
  static_assert(dtype != DType::unknown,
                "elements must be float, Float16, BFloat16 or a type with a ropekit::dtype_of");
  static_assert(dtype == DType::unknown || sizeof(T) == size_of(dtype),
                "the size of the element type does not match its ropekit::dtype_of");
  return dtype;
}

template <class T>
consteval DType element_dtype() {
  static_assert(storage_of(stored_dtype<T>()).scale == Scale::none,
                "8-bit elements can only be written, as into(x, scaled(cache, ...))");
  return stored_dtype<T>();
}

}  // namespace detail
}  // namespace ropekit
