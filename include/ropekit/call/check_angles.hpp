// The checks of an AngleSource that read no list, and so serve lists on a device too. Each takes
// the source's kind apart from it, so that a caller who knows the kind compiles only its checks.
#pragma once

#include <cstdint>

#include "ropekit/call/angles.hpp"
#include "ropekit/call/reader.hpp"
#include "ropekit/core/region.hpp"
#include "ropekit/plan/transition.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

ROPEKIT_HOST_DEVICE std::int64_t count_sequences(const PositionRule& rule, std::int64_t batch) {
  return rule.kind == PositionRule::Kind::packed ? rule.list.size() - 1 : batch;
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
  // Phases drop whole turns, which a part of a position would need.
  for (std::int64_t plan = 0; plan < source.plan_count; ++plan) {
    for (int i = 0; i < source.window.width / 2; ++i) {
      const double frequency = source.plans[plan].inv_freq[i];
      if (is_within(frequency, -3.14159, 3.14159)) continue;
      return argument_error("inv_freq[{}] is {}; fractional positions need less than pi", i,
                            frequency);
    }
  }
  return {};
}

ROPEKIT_INLINE Status check_angle_shape(AngleSource::Kind kind, const AngleSource& source,
                                        std::int64_t batch, std::int64_t tokens) {
  using Kind = AngleSource::Kind;
  const bool turns = source.window.width != 0;
  if (kind == Kind::stored) {
    if (tokens == source.stored.tokens && batch == source.stored.batch) return {};
    return argument_error("the rotation is for a batch of {} with {} tokens, not {} with {}",
                          source.stored.batch, source.stored.tokens, batch, tokens);
  }
  if (kind == Kind::table) {
    if (!turns) return {};  // no_rope reads neither table nor positions
    ROPEKIT_TRY(check_table(source.table, source.window.width));
  }
  if (kind == Kind::shift) ROPEKIT_TRY(require_exact("a shift", source.window.numerics));
  if (source.positions.is_fractional) ROPEKIT_TRY(check_fractional(source));
  // no_rope uses no position, so it takes those of any model.
  const int axes = turns ? source.axis_count : max(source.positions.axes, 1);
  ROPEKIT_TRY(check_position_shape(source.positions, batch, tokens, min(axes, max_axes)));
  return kind == Kind::plan_by_sequence ? check_plan_indices(source, batch, tokens) : Status{};
}

// Whether any list or table of the source lies in `region`, a Region or a ByteRange.
template <class Written>
ROPEKIT_INLINE bool reads_from(const Written& region, AngleSource::Kind kind,
                               const AngleSource& source) {
  using Kind = AngleSource::Kind;
  if (kind == Kind::stored) {
    const RotationData& stored = source.stored;
    return overlap(region, stored.table,
                   stored.batch * stored.tokens * row_floats(stored.window.width), 4);
  }
  const TableArgs& table = source.table;
  const PositionRule& rule = source.positions;
  return (has_lists(rule) && (overlap(region, rule.list) || overlap(region, rule.starts))) ||
         (kind == Kind::plan_by_sequence && overlap(region, source.plan_indices)) ||
         (kind == Kind::table && (overlap(region, table.cos, table.cos_size, size_of(table.type)) ||
                                  overlap(region, table.sin, table.sin_size, size_of(table.type))));
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
