// Where each token of a call lies: the forms that a caller gives, and how a kernel reads them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ropekit/core/integers.hpp"
#include "ropekit/core/numbers.hpp"

namespace ropekit {
namespace detail {

// A Positions as plain data, which kernels on either side read.
struct PositionRule {
  enum class Kind { start, constant, ids, offsets, left_padded, packed } kind{};
  std::int64_t start = 0;
  Integers list{};    // ids, offsets, padding or cumulative lengths
  Integers starts{};  // of packed sequences
  int axes = 1;
  bool is_fractional = false;  // the ids are the bits of floats or doubles
  std::int64_t first_column = 0;
  std::int64_t columns = -1;  // all
};

ROPEKIT_INLINE constexpr PositionRule constant_rule(std::int64_t value) {
  return {.kind = PositionRule::Kind::constant, .start = value};
}

}  // namespace detail

/// Where each of a call's [batch, tokens] tokens lies. It borrows its lists. Positions may be
/// negative, up to `max_position` in magnitude. All forms but `axes` and `fractional` give one row,
/// which a plan with several axes takes as text: the same on each axis.
class Positions {
  using Kind = detail::PositionRule::Kind;

 public:
  /// Token t of every sequence is at `first + t`.
  ROPEKIT_INLINE static constexpr Positions start(std::int64_t first) noexcept {
    return Positions({.kind = Kind::start, .start = first});
  }

  /// One id a token: [batch, tokens], or [tokens] for every sequence alike.
  ROPEKIT_INLINE static constexpr Positions ids(Integers list ROPEKIT_BORROWED) noexcept {
    return axes(list, 1);
  }

  /// `count` rows of ids, one for each axis of the plan, each shaped as for `ids`. A batch of one
  /// can take a chunk of a longer prompt: `columns` ids of each row from `first_column`, where -1
  /// means the rest of the row.
  ROPEKIT_INLINE static constexpr Positions axes(Integers rows ROPEKIT_BORROWED, int count,
                                                 std::int64_t first_column = 0,
                                                 std::int64_t columns = -1) noexcept {
    return Positions({.kind = Kind::ids,
                      .list = rows,
                      .axes = count,
                      .first_column = first_column,
                      .columns = columns});
  }

  /// As `axes`, for positions that need not be whole: Qwen3-Omni's times, or a resized grid. A
  /// whole one gives the same bits as its id. Errors at the call: a Table, which has no such rows;
  /// a plan with a frequency of pi or more.
  ROPEKIT_INLINE static Positions fractional(std::span<const float> rows, int count = 1) noexcept {
    return from_bits(reinterpret_cast<const std::int32_t*>(rows.data()), rows.size(), count);
  }
  ROPEKIT_INLINE static Positions fractional(std::span<const double> rows, int count = 1) noexcept {
    return from_bits(reinterpret_cast<const std::int64_t*>(rows.data()), rows.size(), count);
  }

  /// Batched decode: token t of sequence b is at `starts[b] + t`.
  ROPEKIT_INLINE static constexpr Positions offsets(Integers starts ROPEKIT_BORROWED) noexcept {
    return Positions({.kind = Kind::offsets, .list = starts});
  }

  /// Sequence b has `padding[b]` pad tokens on its left, and the call begins at column
  /// `first_column` of the padded batch. Real tokens count from 0; pads are negative.
  ROPEKIT_INLINE static constexpr Positions left_padded(Integers padding ROPEKIT_BORROWED,
                                                        std::int64_t first_column = 0) noexcept {
    return Positions({.kind = Kind::left_padded, .start = first_column, .list = padding});
  }

  /// Ragged sequences packed into a batch of one. Sequence s holds the tokens from
  /// `cumulative_lengths[s]` up to `cumulative_lengths[s + 1]`, and counts from `starts[s]`, or
  /// from 0 if `starts` is empty. Tokens past the last length are padding: they lie at position 0,
  /// and are written to no cache.
  ROPEKIT_INLINE static constexpr Positions packed(Integers cumulative_lengths ROPEKIT_BORROWED,
                                                   Integers starts ROPEKIT_BORROWED = {}) noexcept {
    return Positions({.kind = Kind::packed, .list = cumulative_lengths, .starts = starts});
  }

  /// For the kernels; not part of the API.
  ROPEKIT_INLINE constexpr const detail::PositionRule& rule() const noexcept { return rule_; }

 private:
  ROPEKIT_INLINE constexpr explicit Positions(const detail::PositionRule& rule) : rule_(rule) {}

  template <class Bits>
  ROPEKIT_INLINE static Positions from_bits(const Bits* bits, std::size_t size, int count) {
    return Positions({.kind = Kind::ids,
                      .list = {bits, static_cast<std::int64_t>(size)},
                      .axes = count,
                      .is_fractional = true});
  }

  detail::PositionRule rule_;
};

namespace detail {

ROPEKIT_HOST_DEVICE std::int64_t row_length(const PositionRule& rule) {
  return rule.axes == 1 ? rule.list.size() : rule.list.size() / rule.axes;
}

// How many ids of each row the call takes.
ROPEKIT_HOST_DEVICE std::int64_t columns_of(const PositionRule& rule) {
  return rule.columns == -1 ? row_length(rule) - rule.first_column : rule.columns;
}

// Reads an id of a fractional rule. NaN, infinities and huge values become one far out of range.
ROPEKIT_HOST_DEVICE double fractional_id(const PositionRule& rule, std::int64_t index) {
  const auto bits = static_cast<std::uint64_t>(rule.list[index]);
  // The test is on the exponent, since -ffast-math assumes that there is no NaN.
  if (rule.list.element_size() == 8) {
    return (bits >> 52 & 0x7ff) < 0x43c ? as<double>(bits) : 0x1p62;
  }
  return (bits >> 23 & 0xff) < 0xbc ? double{as<float>(static_cast<std::uint32_t>(bits))} : 0x1p62;
}

// Reads an id, and rounds it down if it is fractional.
ROPEKIT_HOST_DEVICE std::int64_t whole_id(const PositionRule& rule, std::int64_t index) {
  if (!rule.is_fractional) return rule.list[index];
  const double id = fractional_id(rule, index);
  const auto whole = static_cast<std::int64_t>(id);
  return id < static_cast<double>(whole) ? whole - 1 : whole;
}

ROPEKIT_HOST_DEVICE bool has_lists(const PositionRule& rule) {
  return rule.kind != PositionRule::Kind::start && rule.kind != PositionRule::Kind::constant;
}

ROPEKIT_HOST_DEVICE std::int64_t count_sequences(const PositionRule& rule, std::int64_t batch) {
  return rule.kind == PositionRule::Kind::packed ? rule.list.size() - 1 : batch;
}

// Why a token has no position for Q's scale. These stand in place of one, and are negative.
struct NoPosition {
  static constexpr std::int32_t negative = -0x7fffffff;  // As floats in storage, none is a NaN.
  static constexpr std::int32_t axes_differ = negative + 1;
  static constexpr std::int32_t hidden = negative + 2;  // behind the row numbers of a table
};

// Whether token t lies past the last packed length.
ROPEKIT_HOST_DEVICE bool is_packed_padding(const PositionRule& rule, std::int64_t t) {
  return rule.kind == PositionRule::Kind::packed && t >= rule.list[rule.list.size() - 1];
}

// The steps through a list of ids, from one axis and from one sequence to the next.
struct IdStrides {
  std::int64_t axis = 0, batch = 0;
};

ROPEKIT_HOST_DEVICE IdStrides id_strides(const PositionRule& rule, std::int64_t tokens) {
  if (rule.kind != PositionRule::Kind::ids) return {};
  return {row_length(rule), columns_of(rule) == tokens ? 0 : tokens};
}

// Finds each token's position, by a rule whose shape has been checked against `tokens`.
class PositionReader {
  using Kind = PositionRule::Kind;

 public:
  ROPEKIT_HOST_DEVICE PositionReader(const PositionRule& rule, std::int64_t tokens)
      : PositionReader(rule, id_strides(rule, tokens)) {}
  ROPEKIT_HOST_DEVICE PositionReader(const PositionRule& rule, IdStrides strides)
      : rule_(rule), strides_(strides) {}

  ROPEKIT_HOST_DEVICE int axes() const { return rule_.axes; }
  ROPEKIT_HOST_DEVICE bool is_fractional() const { return rule_.is_fractional; }

  // Goes to one token without leaving the list, whose values need not have been checked. Returns
  // whether that token's padding or lengths make sense.
  ROPEKIT_HOST_DEVICE bool seek(std::int64_t b, std::int64_t t) {
    const Integers& list = rule_.list;
    if (rule_.kind == Kind::left_padded) return list[b] >= 0 && rule_.start >= 0;
    if (rule_.kind != Kind::packed) return true;
    if (is_packed_padding(rule_, t)) return list[0] == 0;
    if (list.size() < 2) return false;
    for (std::int64_t end = list.size() - 1; end - sequence_ > 1;) {
      const std::int64_t middle = (sequence_ + end) / 2;
      if (list[middle] <= t) {
        sequence_ = middle;
      } else {
        end = middle;
      }
    }
    return list[0] == 0 && list[sequence_] >= 0 && list[sequence_] <= t && t < list[sequence_ + 1];
  }

  // Packed tokens must be asked for in order.
  ROPEKIT_HOST_DEVICE std::int64_t position(std::int64_t b, std::int64_t t, int axis = 0) {
    const Integers& list = rule_.list;
    switch (rule_.kind) {
      case Kind::start: return plus(rule_.start, t);
      case Kind::constant: return rule_.start;
      case Kind::ids: return whole_id(rule_, index(b, t, axis));
      case Kind::offsets: return plus(list[b], t);
      case Kind::left_padded: return plus(rule_.start - list[b], t);
      case Kind::packed: break;
    }
    if (is_packed_padding(rule_, t)) return 0;
    const std::int64_t s = sequence(b, t);
    return plus(rule_.starts.size() == 0 ? 0 : rule_.starts[s], t - list[s]);
  }

  // The token's one position, which must be in range, or a NoPosition. Pads count as position 0.
  ROPEKIT_HOST_DEVICE std::int32_t scale_position(std::int64_t b, std::int64_t t) {
    const std::int64_t first = position(b, t);
    for (int axis = 1; axis < rule_.axes; ++axis) {
      if (whole_id(rule_, index(b, t, axis)) != first) return NoPosition::axes_differ;
    }
    if (first >= 0) return static_cast<std::int32_t>(first);
    return rule_.kind == Kind::left_padded ? 0 : NoPosition::negative;
  }

  // What position() leaves out, from 0 to 1.
  ROPEKIT_HOST_DEVICE double fraction(std::int64_t b, std::int64_t t, int axis) const {
    if (!rule_.is_fractional) return 0;
    const std::int64_t at = index(b, t, axis < rule_.axes ? axis : 0);
    return fractional_id(rule_, at) - static_cast<double>(whole_id(rule_, at));
  }

  // Packed padding is in no sequence, and must not be asked for.
  ROPEKIT_HOST_DEVICE std::int64_t sequence(std::int64_t b, std::int64_t t) {
    if (rule_.kind != Kind::packed) return b;
    while (rule_.list[sequence_ + 1] <= t) ++sequence_;
    return sequence_;
  }

 private:
  ROPEKIT_HOST_DEVICE std::int64_t index(std::int64_t b, std::int64_t t, int axis) const {
    return rule_.first_column + b * strides_.batch + t + axis * strides_.axis;
  }

  // An unchecked value wraps, and is then far out of range.
  ROPEKIT_HOST_DEVICE static std::int64_t plus(std::int64_t a, std::int64_t b) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  }

  const PositionRule& rule_;
  IdStrides strides_;
  std::int64_t sequence_ = 0;  // the packed sequence that holds the last token asked for
};

}  // namespace detail
}  // namespace ropekit
