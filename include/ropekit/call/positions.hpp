#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ropekit/core/integers.hpp"

namespace ropekit {
namespace detail {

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
  /// from 0 if `starts` is empty.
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

}  // namespace ropekit
