// Where each token of a call lies. The checks here read no list, so they serve lists on a device
// too.
#pragma once

#include <cstdint>

#include "ropekit/call/positions.hpp"
#include "ropekit/core/limits.hpp"
#include "ropekit/core/numbers.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

ROPEKIT_HOST_DEVICE std::int64_t row_length(const PositionRule& rule) {
  return rule.axes == 1 ? rule.list.size() : rule.list.size() / rule.axes;
}

// How many ids of each row the call takes.
ROPEKIT_HOST_DEVICE std::int64_t columns_of(const PositionRule& rule) {
  return rule.columns == -1 ? row_length(rule) - rule.first_column : rule.columns;
}

// Of a fractional rule. What is not a position, NaN included, becomes one far out of range.
ROPEKIT_HOST_DEVICE double fractional_id(const PositionRule& rule, std::int64_t index) {
  const auto bits = static_cast<std::uint64_t>(rule.list[index]);
  // By the exponent, since -ffast-math assumes that there is no NaN.
  if (rule.list.element_size() == 8) {
    return (bits >> 52 & 0x7ff) < 0x43c ? as<double>(bits) : 0x1p62;
  }
  return (bits >> 23 & 0xff) < 0xbc ? double{as<float>(static_cast<std::uint32_t>(bits))} : 0x1p62;
}

// Rounded down, if it is fractional.
ROPEKIT_HOST_DEVICE std::int64_t whole_id(const PositionRule& rule, std::int64_t index) {
  if (!rule.is_fractional) return rule.list[index];
  const double id = fractional_id(rule, index);
  const auto whole = static_cast<std::int64_t>(id);
  return id < static_cast<double>(whole) ? whole - 1 : whole;
}

ROPEKIT_NOINLINE inline Status check_list_shape(const PositionRule& rule, std::int64_t batch,
                                                std::int64_t tokens) {
  using Kind = PositionRule::Kind;
  ROPEKIT_TRY(check_readable("positions", rule.list));
  const std::int64_t size = rule.list.size();
  if (rule.kind == Kind::packed) {
    if (batch != 1) return argument_error("packed positions need a batch of 1, not {}", batch);
    if (size == 0) {
      return argument_error("cumulative_lengths must run from 0 to the {} tokens", tokens);
    }
    ROPEKIT_TRY(check_readable("starts", rule.starts));
    if (rule.starts.size() == 0 || rule.starts.size() == size - 1) return {};
    return argument_error("starts has {} values; it needs one for each of the {} sequences",
                          rule.starts.size(), size - 1);
  }
  if (rule.kind != Kind::ids) {
    if (size == batch) return {};
    return argument_error("positions has {} {}; it needs one for each of the {} sequences", size,
                          rule.kind == Kind::left_padded ? "padding counts" : "offsets", batch);
  }
  const std::int64_t row = row_length(rule);
  if (row * rule.axes != size) {
    return argument_error("positions has {} ids, which is not {} equal rows", size, rule.axes);
  }
  if (rule.first_column < 0 || rule.first_column > row || rule.columns > row - rule.first_column) {
    return argument_error("{} columns from column {} do not fit rows of {} positions", rule.columns,
                          rule.first_column, row);
  }
  const std::int64_t columns = columns_of(rule);
  if (columns != row && batch > 1) {
    return argument_error("a chunk of the positions' columns needs a batch of 1, not {}", batch);
  }
  if (columns == tokens || columns == batch * tokens) return {};
  return argument_error("positions has {} ids in a row, for a batch of {} with {} tokens each",
                        columns, batch, tokens);
}

ROPEKIT_HOST_DEVICE bool has_lists(const PositionRule& rule) {
  return rule.kind != PositionRule::Kind::start && rule.kind != PositionRule::Kind::constant;
}

ROPEKIT_INLINE Status check_position_shape(const PositionRule& rule, std::int64_t batch,
                                           std::int64_t tokens, int plan_axes) {
  if (rule.axes != 1 && rule.axes != max(plan_axes, 1)) {
    return argument_error("positions has {} axes; the plan takes {}{}", rule.axes, plan_axes,
                          plan_axes == 1 ? "" : ", or 1 for text");
  }
  return has_lists(rule) ? check_list_shape(rule, batch, tokens) : Status{};
}

// For a rule whose shape has been checked against `tokens`.
class PositionReader {
  using Kind = PositionRule::Kind;

 public:
  ROPEKIT_HOST_DEVICE PositionReader(const PositionRule& rule, std::int64_t tokens) : rule_(rule) {
    if (rule.kind != Kind::ids) return;
    axis_stride_ = row_length(rule);
    batch_stride_ = columns_of(rule) == tokens ? 0 : tokens;
  }

  ROPEKIT_HOST_DEVICE int axes() const { return rule_.axes; }
  ROPEKIT_HOST_DEVICE bool is_fractional() const { return rule_.is_fractional; }

  // For a list whose values have not been checked: goes to one token without leaving the list, and
  // says whether that token's padding or lengths make sense.
  ROPEKIT_HOST_DEVICE bool seek(std::int64_t b, std::int64_t t) {
    const Integers& list = rule_.list;
    if (rule_.kind == Kind::left_padded) return list[b] >= 0 && rule_.start >= 0;
    if (rule_.kind != Kind::packed) return true;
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
    const std::int64_t s = sequence(b, t);
    return plus(rule_.starts.size() == 0 ? 0 : rule_.starts[s], t - list[s]);
  }

  // What position() leaves out, from 0 to 1.
  ROPEKIT_HOST_DEVICE double fraction(std::int64_t b, std::int64_t t, int axis) const {
    if (!rule_.is_fractional) return 0;
    const std::int64_t at = index(b, t, axis < rule_.axes ? axis : 0);
    return fractional_id(rule_, at) - static_cast<double>(whole_id(rule_, at));
  }

  ROPEKIT_HOST_DEVICE std::int64_t sequence(std::int64_t b, std::int64_t t) {
    if (rule_.kind != Kind::packed) return b;
    while (rule_.list[sequence_ + 1] <= t) ++sequence_;
    return sequence_;
  }

 private:
  ROPEKIT_HOST_DEVICE std::int64_t index(std::int64_t b, std::int64_t t, int axis) const {
    return rule_.first_column + b * batch_stride_ + t + axis * axis_stride_;
  }

  // An unchecked value wraps, and is then far out of range.
  ROPEKIT_HOST_DEVICE static std::int64_t plus(std::int64_t a, std::int64_t b) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  }

  const PositionRule& rule_;
  std::int64_t axis_stride_ = 0;
  std::int64_t batch_stride_ = 0;
  std::int64_t sequence_ = 0;  // the packed sequence that holds the last token asked for
};

}  // namespace ropekit::detail::inline ROPEKIT_ISA
