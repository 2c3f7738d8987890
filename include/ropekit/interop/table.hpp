// cos/sin tables in other libraries' layouts: fill one for a GPU kernel, or rotate from one.
#pragma once

#include <cstdint>
#include <span>

#include "ropekit/kernels/run.hpp"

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

namespace detail::inline ROPEKIT_ISA {

template <class T>
class TableRows {
  static constexpr DType type = element_dtype<T>();

 public:
  TableRows(const Table<T>& table, int width)
      : table_(table),
        pairs_(width / 2),
        row_size_(table.layout == TableLayout::separate ? pairs_ : width),
        size_(static_cast<std::int64_t>(table.cos.size())) {}

  Status check() const {
    if (pairs_ == 0) return argument_error("the plan rotates nothing, so it has no table");
    const bool one_array = table_.layout == TableLayout::cos_then_sin;
    if (table_.sin.size() != (one_array ? 0 : table_.cos.size()) || size_ % row_size_ != 0 ||
        size_ / row_size_ != count()) {
      return argument_error("the table has {} cos and {} sin values, not {} rows of {} for {}",
                            size_, table_.sin.size(), count(), row_size_,
                            one_array ? "both" : "each");
    }
    if (size_ != 0 && (table_.cos.data() == nullptr || sin() == nullptr)) {
      return argument_error("the table has null data");
    }
    return {};
  }

  std::int64_t count() const { return table_.rows; }

  bool is_in(const Region& region) const {
    return overlap(region, table_.cos.data(), size_, size_of(type)) ||
           overlap(region, table_.sin.data(), static_cast<std::int64_t>(table_.sin.size()),
                   size_of(type));
  }

  // The values of a vector of pairs from `pair` on; `half` is 0 for cos and 1 for sin.
  Floats read(int half, std::int64_t row, int pair) const {
    const T* source = start(half, row);
    if (table_.layout != TableLayout::values_twice) return load<type>(source, pair, pairs_ - pair);
    std::remove_const_t<T> picked[lanes]{};
    for (int i = 0; i < min(lanes, pairs_ - pair); ++i)
      picked[i] = source[std::ptrdiff_t{2} * (pair + i)];
    return load<type>(picked, 0);
  }

  void write(int half, std::int64_t row, const float* values) const {
    T* target = start(half, row);
    if (table_.layout == TableLayout::values_twice) {
      for (int i = 0; i < row_size_; i += lanes) {
        store<type>(target, i, load_doubled(values + i / 2), row_size_ - i);
      }
      return;
    }
    for (int i = 0; i < pairs_; i += lanes) {
      const Floats x = load<DType::f32>(values, i);
      store<type>(target, i, x, pairs_ - i);
      if (table_.layout == TableLayout::halves_twice)
        store<type>(target, pairs_ + i, x, pairs_ - i);
    }
  }

 private:
  T* sin() const {
    return table_.layout == TableLayout::cos_then_sin ? table_.cos.data() + pairs_
                                                      : table_.sin.data();
  }
  T* start(int half, std::int64_t row) const {
    return (half == 0 ? table_.cos.data() : sin()) + row * row_size_;
  }

  const Table<T>& table_;
  int pairs_, row_size_;
  std::int64_t size_;
};

template <class T>
struct TableAngles {
  const Plan& plan;
  TableRows<T> table;
  PositionReader reader;

  Status check(std::int64_t batch, std::int64_t tokens) {
    if (plan.rotary_dim == 0) return {};  // no_rope reads neither table nor positions
    ROPEKIT_TRY(table.check());
    const PositionBounds bounds{
        .low = 0, .high = min(table.count() - 1, max_position), .reason = ", the table's rows"};
    ROPEKIT_TRY(reader.check(batch, tokens, min(plan.axis_count, max_axes), bounds));
    ROPEKIT_TRY(check_pair_axes(plan, reader.axes()));
    if (!turns_against_plan()) return {};
    return argument_error(
        "the table turns the opposite way to the plan, and only the table gives angles; for an "
        "inverse, fill a table from that inverse");
  }

  // Whether rows 0 and 1 are the plan's positions 0 and -1, whatever the gain. No more can be told:
  // a table with a row for each token may hold any positions in any order.
  bool turns_against_plan() const {
    const auto value = [&](int half, int row, int pair) -> double {
      float lane[lanes];
      table.read(half, row, pair).store_unaligned(lane);
      return lane[0];
    };
    if (table.count() < 2 || value(1, 0, 0) != 0) return false;
    bool turns = false;
    for (int pair = 0; pair < plan.rotary_dim / 2; ++pair) {
      if (!is_within(plan.inv_freq[pair], -max_frequency, max_frequency)) return false;
      const double forward = value(0, 0, pair) * __builtin_sin(plan.inv_freq[pair]);
      const double found = value(1, 1, pair);
      // Wide enough for a 16-bit table.
      if (abs(found + forward) > 0.02 * abs(forward) + 1e-6) return false;
      turns = turns || abs(forward) > 1e-5;
    }
    return turns;
  }

  bool is_in(const Region& region) const { return table.is_in(region) || reader.is_in(region); }

  const float* rows(std::int64_t b, std::int64_t t, int count, float* scratch) {
    const std::ptrdiff_t padded = padded_pairs(plan.rotary_dim);
    std::int32_t at[max_axes]{};
    for (int row = 0; row < 2 * count && padded != 0; ++row) {  // each token's cos, then its sin
      if (row % 2 == 0) reader.read(b, t + row / 2, at);
      for (int i = 0; i < padded; i += lanes) {
        Ints x(0);
        for (int axis = 0; axis < reader.axes() && i < plan.rotary_dim / 2; ++axis) {
          const Ints read = as<Ints>(table.read(row % 2, at[axis], i));
          x = axis == 0 ? read : where_axis(plan, i, axis, read, x);
        }
        store<DType::f32>(scratch, row * padded + i, as<Floats>(x));
      }
    }
    return scratch;
  }
};

template <class T, class... Operands>
Status run_table(const Plan& plan, const Table<T>& table, const Positions& positions, Part part,
                 const Operands&... operands) {
  const TableAngles<T> angles{plan, {table, plan.rotary_dim}, PositionReader(positions.rule())};
  return run_operands(window_of(plan), angles, part, operands...);
}

}  // namespace detail::inline ROPEKIT_ISA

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

/// Fills row i with the cos and sin of token i of `positions`; Positions::start(0) makes a table
/// that is indexed by position. Errors: arrays that are not `rows` rows of the plan's width or that
/// overlap; positions that apply would refuse.
template <class T>
Status fill_table(const Plan& plan, const Positions& positions, const Table<T>& table,
                  Part part = {}) noexcept {
  static_assert(!std::is_const_v<T>, "the table must be writable");
  ROPEKIT_TRY(detail::check_part(part));
  ROPEKIT_TRY(detail::check_window(detail::window_of(plan)));
  const detail::TableRows<T> rows(table, plan.rotary_dim);
  ROPEKIT_TRY(rows.check());
  detail::PlanAngles angles(plan, positions.rule());
  ROPEKIT_TRY(angles.check(1, rows.count()));
  const Layout whole{1, 1, 1, static_cast<std::int64_t>(table.cos.size())};
  detail::Region cos{};
  detail::Region sin{};
  ROPEKIT_TRY(detail::measure("cos", table.cos.data(), whole, sizeof(T), cos));
  if (!table.sin.empty())
    ROPEKIT_TRY(detail::measure("sin", table.sin.data(), whole, sizeof(T), sin));
  if (detail::overlap(cos, sin) || angles.is_in(cos) || angles.is_in(sin)) {
    return detail::argument_error("cos, sin and the positions must not overlap");
  }
  float scratch[2 * max_pairs];
  const detail::Range share = detail::share_of(rows.count(), part);
  for (std::int64_t row = share.begin; row < share.end; ++row) {
    angles.rows(0, row, 1, scratch);
    rows.write(0, row, scratch);
    rows.write(1, row, scratch + detail::padded_pairs(plan.rotary_dim));
  }
  return {};
}

/// Rotates with the table's row at each position. The plan gives the window, pairing, axes and
/// rounding; its frequencies and gain are not used. Errors, besides: a position with no row; a
/// table from position 0 that turns the opposite way to the plan, as it does for `inverse(plan)`.
template <class T, Rotatable Q, Rotatable K>
Status apply(const Plan& plan, const Table<T>& table, const Positions& positions, const Q& q,
             const K& k, Part part = {}) noexcept {
  return detail::run_table(plan, table, positions, part, detail::operand_of(q),
                           detail::operand_of(k));
}

/// Rotates one tensor from a table.
template <class T, Rotatable X>
Status apply(const Plan& plan, const Table<T>& table, const Positions& positions, const X& x,
             Part part = {}) noexcept {
  return detail::run_table(plan, table, positions, part, detail::operand_of(x));
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
