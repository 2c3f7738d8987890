// cos and sin that are read from memory: a Rotation, or a Table of the caller's.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ropekit/cpu/check_table.hpp"
#include "ropekit/cpu/plan_angles.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

class StoredAngles {
 public:
  static constexpr AngleSource::Kind kind = AngleSource::Kind::stored;

  // make_rotation has checked the positions.
  ROPEKIT_INLINE static Status check_values(const AngleSource& source, std::int64_t batch,
                                            std::int64_t tokens) {
    const RotationData& stored = source.stored;
    const int width = stored.window.width;
    if (stored.witness == 0 ||
        stored.witness ==
            witness_of(stored.table + (batch * tokens - 1) * row_floats(width), width)) {
      return {};
    }
    return argument_error(
        "the storage of this rotation has changed since make_rotation; each needs its own");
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

inline constexpr PositionRule no_positions = constant_rule(0);

class TableAngles {
 public:
  static constexpr AngleSource::Kind kind = AngleSource::Kind::table;

  static Status check_values(const AngleSource& source, std::int64_t batch, std::int64_t tokens) {
    if (source.window.width == 0) return {};
    const PositionBounds bounds{
        .low = 0, .high = min(source.table.rows - 1, max_position), .reason = ", the table's rows"};
    ROPEKIT_TRY(check_position_values(source.positions, tokens, bounds));
    ROPEKIT_TRY(check_pair_axes(*source.plans, source.positions.axes));
    const std::int64_t rows = source.table.rows;
    return check_first_rows(*source.plans, source.table, rows == tokens || rows == batch * tokens);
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
