// From DLPack's arrays to the library's views and lists. Python has checked their shapes and types.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "errors.hpp"
#include "ropekit/core/view.hpp"

namespace ropekit::python {

using Array = nb::ndarray<nb::ro, nb::device::cpu>;

inline bool has_code(const Array& array, nb::dlpack::dtype_code code) {
  return array.dtype().code == static_cast<std::uint8_t>(code);
}

inline bool is_input_type(const Array& array) {
  if (has_code(array, nb::dlpack::dtype_code::Bfloat)) return array.itemsize() == 2;
  return has_code(array, nb::dlpack::dtype_code::Float) &&
         (array.itemsize() == 2 || array.itemsize() == 4);
}

inline DType type_of(const Array& array) {
  const bool is_float = has_code(array, nb::dlpack::dtype_code::Float);
  if (is_float && array.itemsize() == 4) return DType::f32;
  if (array.itemsize() != 2) throw Refusal("the elements must be float32, float16 or bfloat16");
  // NumPy cannot export bfloat16, so that comes as uint16.
  return is_float ? DType::f16 : DType::bf16;
}

// `order` is such as "bhtd". The result is empty if the elements of a head do not lie side by side.
inline std::optional<Layout> layout_of(const Array& array, std::string_view order) {
  if (array.ndim() != order.size()) throw Refusal("an array does not have the dims of its layout");
  Layout layout{.batch = 1};
  for (std::size_t dim = 0; dim < order.size(); ++dim) {
    const auto size = static_cast<std::int64_t>(array.shape(dim));
    const auto set = [&](std::int64_t& own_size, std::int64_t& own_stride) {
      own_size = size;
      own_stride = array.stride(dim);
    };
    switch (order[dim]) {
      case 'b': set(layout.batch, layout.batch_stride); break;
      case 't': set(layout.tokens, layout.token_stride); break;
      case 'h': set(layout.heads, layout.head_stride); break;
      default:
        if (array.stride(dim) != 1 && size > 1 && array.size() != 0) return std::nullopt;
        layout.head_dim = size;
    }
  }
  return layout;
}

inline bool is_dense(const Array& array) {
  std::int64_t stride = 1;
  for (std::size_t dim = array.ndim(); dim-- > 0;) {
    if (array.shape(dim) > 1 && array.stride(dim) != stride) return false;
    stride *= static_cast<std::int64_t>(array.shape(dim));
  }
  return true;
}

template <class From, class To>
void append_values(const Array& array, std::size_t dim, const char* at, std::vector<To>& values) {
  if (dim == array.ndim()) {
    values.push_back(static_cast<To>(detail::read_value<From>(at)));
    return;
  }
  const std::int64_t step = array.stride(dim) * std::int64_t{sizeof(From)};
  for (std::size_t i = 0; i < array.shape(dim); ++i, at += step) {
    append_values<From>(array, dim + 1, at, values);
  }
}

// Copies a list of any strides, whose type is one of `From`. Being a copy, it cannot be changed by
// another thread between the checks and the kernel.
template <class To, class... From>
std::vector<To> copy_of(const Array& array) {
  std::vector<To> values;
  values.reserve(array.size());
  const auto* const data = static_cast<const char*>(array.data());
  if (!((array.dtype() == nb::dtype<From>() &&
         (append_values<From>(array, 0, data, values), true)) ||
        ...)) {
    throw Refusal("a list of positions, lengths or slots has a type that is not supported");
  }
  return values;
}

inline std::vector<std::int64_t> integers_of(const Array& array) {
  return copy_of<std::int64_t, std::int64_t, std::int32_t, std::int16_t, std::uint32_t,
                 std::uint16_t, std::uint8_t, std::uint64_t>(array);
}

}  // namespace ropekit::python
