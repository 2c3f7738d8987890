// cos and sin that are read from memory: a Rotation, or a Table of the caller's.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ropekit/kernels/plan_angles.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

class StoredAngles {
 public:
  static constexpr AngleSource::Kind kind = AngleSource::Kind::stored;

  // make_rotation has checked them.
  ROPEKIT_INLINE static Status check_values(const AngleSource& /*source*/, std::int64_t /*batch*/,
                                            std::int64_t /*tokens*/) {
    return {};
  }

  ROPEKIT_INLINE StoredAngles(const AngleSource& source, std::int64_t /*batch*/,
                              std::int64_t /*tokens*/)
      : stored_(source.stored) {}

  ROPEKIT_INLINE const float* rows(std::int64_t b, std::int64_t t, int /*count*/,
                                   float* /*scratch*/) const {
    return stored_.table + (b * stored_.tokens + t) * row_floats(stored_.window.width);
  }

 private:
  const RotationData& stored_;
};

// Reads and writes a checked table. `half` is 0 for cos and 1 for sin.
class TableRows {
 public:
  TableRows(const TableArgs& table, int width)
      : table_(table), pairs_(width / 2), row_size_(row_size(table, width)) {}

  // The values of a vector of pairs from `pair` on.
  Floats read(int half, std::int64_t row, int pair) const {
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

  float value(int half, std::int64_t row, int pair) const {
    float lane[lanes];
    read(half, row, pair).store_unaligned(lane);
    return lane[0];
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
  const void* start(int half, std::int64_t row) const {
    const bool one_array = table_.layout == TableLayout::cos_then_sin;
    const void* array = half == 0 || one_array ? table_.cos : table_.sin;
    return static_cast<const char*>(array) +
           (row * row_size_ + (one_array ? half * pairs_ : 0)) * size_of(table_.type);
  }

  const TableArgs& table_;
  int pairs_, row_size_;
};

// Whether rows 0 and 1 are the plan's positions 0 and -1, whatever the gain. No more can be told:
// a table with a row for each token may hold any positions in any order.
inline bool turns_against(const Plan& plan, const TableArgs& args) {
  using Math = Arithmetic<ScalarLanes>;
  const TableRows table(args, plan.rotary_dim);
  if (args.rows < 2 || table.value(1, 0, 0) != 0) return false;
  bool turns = false;
  for (int pair = 0; pair < plan.rotary_dim / 2; ++pair) {
    const float forward = Math::cos_sin(plan.phase_whole[pair], table.value(0, 0, pair)).sin;
    // Wide enough for a 16-bit table.
    if (!(abs(table.value(1, 1, pair) + forward) <= 0.02F * abs(forward) + 1e-6F)) return false;
    turns = turns || abs(forward) > 1e-5F;
  }
  return turns;
}

inline constexpr PositionRule no_positions = constant_rule(0);

class TableAngles {
 public:
  static constexpr AngleSource::Kind kind = AngleSource::Kind::table;

  static Status check_values(const AngleSource& source, std::int64_t /*batch*/,
                             std::int64_t tokens) {
    if (source.window.width == 0) return {};
    const PositionBounds bounds{
        .low = 0, .high = min(source.table.rows - 1, max_position), .reason = ", the table's rows"};
    ROPEKIT_TRY(check_position_values(source.positions, tokens, bounds));
    ROPEKIT_TRY(check_pair_axes(*source.plans, source.positions.axes));
    if (!turns_against(*source.plans, source.table)) return {};
    return argument_error(
        "the table turns the opposite way to the plan, and only the table gives angles; for an "
        "inverse, fill a table from that inverse");
  }

  // The positions of no_rope have not been checked.
  TableAngles(const AngleSource& source, std::int64_t /*batch*/, std::int64_t tokens)
      : plan_(*source.plans),
        table_(source.table, source.window.width),
        reader_(source.window.width == 0 ? no_positions : source.positions, tokens) {}

  const float* rows(std::int64_t b, std::int64_t t, int count, float* scratch) {
    const std::ptrdiff_t padded = padded_pairs(plan_.rotary_dim);
    for (int row = 0; row < 2 * count; ++row) {  // each token's cos, then its sin
      std::int64_t at[max_axes]{};
      for (int axis = 0; axis < reader_.axes(); ++axis) {
        at[axis] = reader_.position(b, t + row / 2, axis);
      }
      for (int i = 0; i < padded; i += lanes) {
        Ints x(0);
        for (int axis = 0; axis < reader_.axes() && i < plan_.rotary_dim / 2; ++axis) {
          const Ints read = as<Ints>(table_.read(row % 2, at[axis], i));
          x = axis == 0 ? read : where_axis(plan_, i, axis, read, x);
        }
        // See EvenOddChunk::store.
        store<DType::f32>(scratch, row * padded + i, with_plain_nan(as<Floats>(x)));
      }
    }
    return scratch;
  }

 private:
  const Plan& plan_;
  TableRows table_;
  PositionReader reader_;
};

// Returns visit<Source>() with the class that serves this kind.
template <class Visit>
ROPEKIT_INLINE auto with_source(AngleSource::Kind kind, const Visit& visit) {
  switch (kind) {
    case AngleSource::Kind::plan: break;
    case AngleSource::Kind::shift: return visit.template operator()<ShiftAngles>();
    case AngleSource::Kind::plan_by_sequence:
      return visit.template operator()<PlanBySequenceAngles>();
    case AngleSource::Kind::stored: return visit.template operator()<StoredAngles>();
    case AngleSource::Kind::table: return visit.template operator()<TableAngles>();
  }
  return visit.template operator()<PlanAngles>();
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
