// cos/sin tables in other libraries' layouts.
#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

#include "ropekit/core/result.hpp"
#include "ropekit/core/view.hpp"

namespace ropekit {

/// The shape of one row of a table, for a window of r dims.
enum class TableLayout {
  cos_then_sin,  ///< One array, [rows, r].
  separate,      ///< Two arrays, [rows, r / 2].
  halves_twice,  ///< Two arrays, [rows, r]: (a, b, ..., a, b, ...).
  values_twice,  ///< Two arrays, [rows, r]: (a, a, b, b, ...).
};

/// A table in the caller's memory, gain included. `rows` is what catches one of another width.
template <class T>
struct Table {
  TableLayout layout{};
  std::int64_t rows{};
  std::span<T> cos{};
  std::span<T> sin{};  ///< Empty for `cos_then_sin`.
};

namespace detail {

// A Table without its static type.
struct TableArgs {
  const void* cos{};
  const void* sin{};
  std::int64_t cos_size{}, sin_size{}, rows{};
  TableLayout layout{};
  DType type{};
};

template <class T>
ROPEKIT_INLINE TableArgs args_of(const Table<T>& table) {
  return {table.cos.data(),
          table.sin.data(),
          static_cast<std::int64_t>(table.cos.size()),
          static_cast<std::int64_t>(table.sin.size()),
          table.rows,
          table.layout,
          element_dtype<T>()};
}

template <class T>
ROPEKIT_INLINE TableArgs writable_args_of(const Table<T>& table) {
  static_assert(!std::is_const_v<T>, "the table must be writable");
  return args_of(table);
}

inline namespace ROPEKIT_ISA {

// In elements, for a window of `width`.
ROPEKIT_INLINE int row_size(const TableArgs& table, int width) {
  return table.layout == TableLayout::separate ? width / 2 : width;
}

inline Status check_table(const TableArgs& table, int width) {
  if (width == 0) return argument_error("the plan rotates nothing, so it has no table");
  const bool one_array = table.layout == TableLayout::cos_then_sin;
  const int row = row_size(table, width);
  if (table.sin_size != (one_array ? 0 : table.cos_size) || table.cos_size % row != 0 ||
      table.cos_size / row != table.rows) {
    return argument_error("the table has {} cos and {} sin values, not {} rows of {} for {}",
                          table.cos_size, table.sin_size, table.rows, row,
                          one_array ? "both" : "each");
  }
  if (table.cos_size != 0 && (table.cos == nullptr || (!one_array && table.sin == nullptr))) {
    return argument_error("the table has null data");
  }
  return {};
}

}  // namespace ROPEKIT_ISA
}  // namespace detail

inline namespace ROPEKIT_ISA {

/// vLLM's and FlashInfer's `cos_sin_cache`.
template <class T>
constexpr Table<T> vllm_table(std::span<T> cache, std::int64_t rows) noexcept {
  return {TableLayout::cos_then_sin, rows, cache, {}};
}

/// The `cos_cache` and `sin_cache` of ONNX's RotaryEmbedding.
template <class T>
constexpr Table<T> onnx_table(std::span<T> cos, std::span<T> sin, std::int64_t rows) noexcept {
  return {TableLayout::separate, rows, cos, sin};
}

/// What the rotary module of most transformers models returns. Cohere's is `values_twice`.
/// That has a row for each token, not each position: rotate from it with Positions::start(0).
template <class T>
constexpr Table<T> transformers_table(std::span<T> cos, std::span<T> sin,
                                      std::int64_t rows) noexcept {
  return {TableLayout::halves_twice, rows, cos, sin};
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
