// The checks of a call's source of angles. Those of shapes come first. They read no list, and so
// serve lists on a device too. Those of the positions' values follow.
#pragma once

#include <cstdint>

#include "ropekit/call/angles.hpp"
#include "ropekit/core/region.hpp"
#include "ropekit/plan/transition.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

ROPEKIT_NOINLINE inline Status check_list_shape(const PositionRule& rule, std::int64_t batch,
                                                std::int64_t tokens) {
  using Kind = PositionRule::Kind;
  ROPEKIT_TRY(check_readable("positions", rule.list));
  const std::int64_t size = rule.list.size();
  if (rule.kind == Kind::packed) {
    if (batch != 1) return argument_error("packed positions need a batch of 1, not {}", batch);
    if (size == 0) return argument_error("cumulative_lengths is empty; it must start with 0");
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

ROPEKIT_INLINE Status check_position_shape(const PositionRule& rule, std::int64_t batch,
                                           std::int64_t tokens, int plan_axes) {
  if (rule.axes != 1 && rule.axes != max(plan_axes, 1)) {
    return argument_error("positions has {} axes; the plan takes {}{}", rule.axes, plan_axes,
                          plan_axes == 1 ? "" : ", or 1 for text");
  }
  return has_lists(rule) ? check_list_shape(rule, batch, tokens) : Status{};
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

ROPEKIT_INLINE Error plans_differ(std::int64_t index) {
  return argument_error("plans 0 and {} differ in window, pairing, numerics or number of axes",
                        index);
}

inline Status check_plan_indices(const AngleSource& source, std::int64_t batch,
                                 std::int64_t tokens) {
  if (source.plan_count == 0) return argument_error("the list of plans is empty");
  ROPEKIT_TRY(check_readable("plan_indices", source.plan_indices));
  const std::int64_t size = source.plan_indices.size();
  const std::int64_t sequences = count_sequences(source.positions, batch);
  if (size == sequences) return {};
  if (source.positions.kind != PositionRule::Kind::packed && size == batch * tokens) return {};
  return argument_error("plan_indices has {} values; it needs one for each of the {} sequences",
                        size, sequences);
}

ROPEKIT_COLD inline Status check_fractional(const AngleSource& source) {
  if (source.kind == AngleSource::Kind::table) {
    return argument_error("a table has no rows for fractional positions; use the plan itself");
  }
  // A phase drops the whole periods of a frequency, which a fraction of a position would need.
  for (std::int64_t plan = 0; plan < source.plan_count; ++plan) {
    for (int i = 0; i < source.rotary.width / 2; ++i) {
      const double frequency = source.plans[plan].inv_freq[i];
      if (is_within(frequency, -3.14159, 3.14159)) continue;
      return argument_error("inv_freq[{}] is {}; fractional positions need less than pi", i,
                            frequency);
    }
  }
  return {};
}

// The kind is passed beside the source, so that a caller who knows it compiles only its checks.
ROPEKIT_INLINE Status check_angle_shape(AngleSource::Kind kind, const AngleSource& source,
                                        std::int64_t batch, std::int64_t tokens) {
  using Kind = AngleSource::Kind;
  const bool rotates = source.rotary.width != 0;
  if (kind == Kind::stored) {
    if (tokens == source.stored.tokens && batch == source.stored.batch) return {};
    return argument_error("the rotation is for a batch of {} with {} tokens, not {} with {}",
                          source.stored.batch, source.stored.tokens, batch, tokens);
  }
  if (kind == Kind::table) {
    // no_rope reads no table, and of the positions only where packed padding starts.
    if (!rotates && source.positions.kind != PositionRule::Kind::packed) return {};
    if (rotates) ROPEKIT_TRY(check_table(source.table, source.rotary.width));
  }
  if (kind == Kind::shift) ROPEKIT_TRY(require_exact("a shift", source.rotary.numerics));
  if (source.positions.is_fractional) ROPEKIT_TRY(check_fractional(source));
  // no_rope uses no position, so it takes those of any model.
  const int axes = rotates ? source.axis_count : max(source.positions.axes, 1);
  ROPEKIT_TRY(check_position_shape(source.positions, batch, tokens, min(axes, max_axes)));
  return kind == Kind::plan_by_sequence ? check_plan_indices(source, batch, tokens) : Status{};
}

// Whether any list or table of the source lies in `region`, a Region or a ByteRange.
template <class Written>
ROPEKIT_INLINE bool reads_from(const Written& region, AngleSource::Kind kind,
                               const AngleSource& source) {
  using Kind = AngleSource::Kind;
  if (kind == Kind::stored) {
    const RotationArgs& stored = source.stored;
    const std::int64_t each = row_floats(stored.rotary.width) + int{stored.has_positions};
    return overlap(region, range_of(stored.table, stored.batch * stored.tokens * each, 4));
  }
  const TableArgs& table = source.table;
  const PositionRule& rule = source.positions;
  const auto meets = [&](const auto&... list)
                         ROPEKIT_HOT_LAMBDA { return overlap(region, range_of(list...)); };
  return (has_lists(rule) && (meets(rule.list) || meets(rule.starts))) ||
         (kind == Kind::plan_by_sequence && meets(source.plan_indices)) ||
         (kind == Kind::table && (meets(table.cos, table.cos_size, size_of(table.type)) ||
                                  meets(table.sin, table.sin_size, size_of(table.type))));
}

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
  if (ends[0] != 0) return argument_error("cumulative_lengths[0] is {}; it must be 0", ends[0]);
  for (std::int64_t s = 0; s < sequences; ++s) {
    if (ends[s + 1] < ends[s] || ends[s + 1] > tokens) {
      return argument_error("cumulative_lengths[{}] is {}; it must be from {} to {}", s + 1,
                            ends[s + 1], ends[s], tokens);
    }
    ROPEKIT_TRY(
        check_run(rule.starts.size() == 0 ? 0 : rule.starts[s], ends[s + 1] - ends[s], bounds));
  }
  return check_run(0, ends[sequences] < tokens ? 1 : 0, bounds);  // Padding lies at position 0.
}

ROPEKIT_NOINLINE inline Status check_lists(const PositionRule& rule, std::int64_t tokens,
                                           const PositionBounds& bounds) {
  if (rule.kind == PositionRule::Kind::ids) return check_ids(rule, bounds);
  if (rule.kind == PositionRule::Kind::packed) return check_packed(rule, tokens, bounds);
  return check_offsets(rule, tokens, bounds);
}

// The shape of the rule must have been checked.
ROPEKIT_INLINE Status check_position_values(const PositionRule& rule, std::int64_t tokens,
                                            const PositionBounds& bounds) {
  if (has_lists(rule)) return check_lists(rule, tokens, bounds);
  return check_run(rule.start, rule.kind == PositionRule::Kind::start ? tokens : 1, bounds);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
