// Checks the values of a PositionRule whose shape has been checked.
#pragma once

#include <cstdint>

#include "ropekit/call/reader.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

struct PositionBounds {
  std::int64_t low = -max_position;
  std::int64_t high = max_position;
  const char* what = "position";
  const char* reason = "";  // ends the message
};

ROPEKIT_INLINE Status check_run(std::int64_t first, std::int64_t count,
                                const PositionBounds& bounds) {
  if (count == 0 || (first >= bounds.low && first <= bounds.high - (count - 1))) return {};
  const bool starts_inside = first >= bounds.low && first <= bounds.high;
  return argument_error("{} {} is outside {} to {}{}", bounds.what,
                        starts_inside ? first + count - 1 : first, bounds.low, bounds.high,
                        bounds.reason);
}

ROPEKIT_INLINE Status check_ids(const PositionRule& rule, const PositionBounds& bounds) {
  const std::int64_t row = row_length(rule);
  const std::int64_t columns = columns_of(rule);
  for (int axis = 0; axis < rule.axes; ++axis) {
    for (std::int64_t i = 0; i < columns; ++i) {
      const std::int64_t id = whole_id(rule, axis * row + rule.first_column + i);
      if (rule.is_fractional && id == std::int64_t{1} << 62) {
        return argument_error("position {} of axis {} is NaN, infinite or far too large", i, axis);
      }
      ROPEKIT_TRY(check_run(id, 1, bounds));
    }
  }
  return {};
}

ROPEKIT_INLINE Status check_offsets(const PositionRule& rule, std::int64_t tokens,
                                    const PositionBounds& bounds) {
  const bool padded = rule.kind == PositionRule::Kind::left_padded;
  for (std::int64_t b = 0; b < rule.list.size(); ++b) {
    if (padded && (rule.list[b] < 0 || rule.start < 0)) {
      return argument_error("padding[{}] is {} and first_column is {}; neither may be negative", b,
                            rule.list[b], rule.start);
    }
    ROPEKIT_TRY(check_run(padded ? rule.start - rule.list[b] : rule.list[b], tokens, bounds));
  }
  return {};
}

ROPEKIT_INLINE Status check_packed(const PositionRule& rule, std::int64_t tokens,
                                   const PositionBounds& bounds) {
  const Integers& ends = rule.list;
  const std::int64_t sequences = ends.size() - 1;
  if (ends[0] != 0 || ends[sequences] != tokens) {
    return argument_error("cumulative_lengths must run from 0 to the {} tokens", tokens);
  }
  for (std::int64_t s = 0; s < sequences; ++s) {
    if (ends[s + 1] < ends[s] || ends[s + 1] > tokens) {
      return argument_error("cumulative_lengths[{}] is {}; it must be from {} to {}", s + 1,
                            ends[s + 1], ends[s], tokens);
    }
    ROPEKIT_TRY(
        check_run(rule.starts.size() == 0 ? 0 : rule.starts[s], ends[s + 1] - ends[s], bounds));
  }
  return {};
}

ROPEKIT_NOINLINE inline Status check_lists(const PositionRule& rule, std::int64_t tokens,
                                           const PositionBounds& bounds) {
  if (rule.kind == PositionRule::Kind::ids) return check_ids(rule, bounds);
  if (rule.kind == PositionRule::Kind::packed) return check_packed(rule, tokens, bounds);
  return check_offsets(rule, tokens, bounds);
}

ROPEKIT_INLINE Status check_position_values(const PositionRule& rule, std::int64_t tokens,
                                            const PositionBounds& bounds) {
  if (has_lists(rule)) return check_lists(rule, tokens, bounds);
  return check_run(rule.start, rule.kind == PositionRule::Kind::start ? tokens : 1, bounds);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
