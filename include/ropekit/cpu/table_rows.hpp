// The rows of a caller's table, in any layout and type.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ropekit/call/table.hpp"
#include "ropekit/cpu/simd/memory.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Reads and writes a checked table. `half` is 0 for cos and 1 for sin.
class TableRows {
 public:
  TableRows(const TableArgs& table, int width)
      : table_(table), pairs_(width / 2), row_size_(row_size(table, width)) {}

  // The values of a vector of pairs from `pair` on.
  ROPEKIT_HOT Floats read(int half, std::int64_t row, int pair) const {
    const void* source = start(half, row);
    const int count = pairs_ - pair;
    if (table_.layout != TableLayout::values_twice) {
      return load_any(table_.type, source, pair, count);
    }
    const std::ptrdiff_t at = std::ptrdiff_t{2} * pair;
    const Floats low = load_any(table_.type, source, at, 2 * count);
    return even_lanes(low, 2 * count > lanes
                               ? load_any(table_.type, source, at + lanes, 2 * count - lanes)
                               : low);
  }

  // Whether the first pair's value stands twice, if this layout has it so.
  bool repeats(int half, std::int64_t row) const {
    const bool is_halves = table_.layout == TableLayout::halves_twice;
    if (!is_halves && table_.layout != TableLayout::values_twice) return true;
    return element(half, row, 0) == element(half, row, is_halves ? pairs_ : 1);
  }

  float value(int half, std::int64_t row, int pair) const {
    return element(half, row, table_.layout == TableLayout::values_twice ? 2 * pair : pair);
  }

  void write(int half, std::int64_t row, const float* values) const {
    void* target = const_cast<void*>(start(half, row));
    if (table_.layout == TableLayout::values_twice) {
      for (int i = 0; i < row_size_; i += lanes) {
        store_any(table_.type, target, i, load_doubled(values + i / 2), row_size_ - i);
      }
      return;
    }
    for (int i = 0; i < pairs_; i += lanes) {
      const Floats x = load<DType::f32>(values, i);
      store_any(table_.type, target, i, x, pairs_ - i);
      if (table_.layout == TableLayout::halves_twice) {
        store_any(table_.type, target, pairs_ + i, x, pairs_ - i);
      }
    }
  }

 private:
  float element(int half, std::int64_t row, int at) const {
    float lane[lanes];
    load_any(table_.type, start(half, row), at, 1).store_unaligned(lane);
    return lane[0];
  }

  const void* start(int half, std::int64_t row) const {
    const bool one_array = table_.layout == TableLayout::cos_then_sin;
    const void* array = half == 0 || one_array ? table_.cos : table_.sin;
    return static_cast<const char*>(array) +
           (row * row_size_ + (one_array ? half * pairs_ : 0)) * size_of(table_.type);
  }

  const TableArgs& table_;
  int pairs_, row_size_;
};

}  // namespace ropekit::detail::inline ROPEKIT_ISA
