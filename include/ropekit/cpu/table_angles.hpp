// The sources of angles that read cos and sin from memory: a Rotation, or a Table of the caller's.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "ropekit/core/math.hpp"
#include "ropekit/cpu/plan_angles.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

ROPEKIT_INLINE Error storage_changed() {
  return argument_error(
      "the storage of this rotation has changed since make_rotation; each needs its own");
}

class StoredAngles {
 public:
  static constexpr AngleSource::Kind kind = AngleSource::Kind::stored;

  // make_rotation has checked the positions.
  ROPEKIT_INLINE static Status check_values(const AngleSource& source, std::int64_t /*batch*/,
                                            std::int64_t /*tokens*/) {
    const RotationArgs& stored = source.stored;
    const int width = stored.rotary.width;
    if (stored.checksum == 0 ||
        stored.checksum == checksum_of(stored.table[0],
                                       stored.table + stored.checked_row * row_floats(width),
                                       width)) {
      return {};
    }
    return storage_changed();
  }

  ROPEKIT_INLINE StoredAngles(const AngleSource& source, std::int64_t /*batch*/,
                              std::int64_t /*tokens*/)
      : stored_(source.stored) {}

  ROPEKIT_INLINE const float* rows(std::int64_t b, std::int64_t t, int /*count*/,
                                   float* /*scratch*/) const {
    return stored_.table + (b * stored_.tokens + t) * row_floats(stored_.rotary.width);
  }

 private:
  const RotationArgs& stored_;
};

// Reads and writes a checked table. `array` is 0 for cos and 1 for sin.
class TableRows {
 public:
  TableRows(const TableArgs& table, int width)
      : table_(table), pairs_(width / 2), row_size_(row_size(table, width)) {}

  // The values of a vector of pairs from `pair` on.
  ROPEKIT_HOT Floats read(int array, std::int64_t row, int pair) const {
    const void* source = start(array, row);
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
  bool repeats(int array, std::int64_t row) const {
    const bool is_halves = table_.layout == TableLayout::halves_twice;
    if (!is_halves && table_.layout != TableLayout::values_twice) return true;
    return element(array, row, 0) == element(array, row, is_halves ? pairs_ : 1);
  }

  float value(int array, std::int64_t row, int pair) const {
    return element(array, row, table_.layout == TableLayout::values_twice ? 2 * pair : pair);
  }

  void write(int array, std::int64_t row, const float* values) const {
    void* target = const_cast<void*>(start(array, row));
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
  float element(int array, std::int64_t row, int at) const {
    float lane[lanes];
    load_any(table_.type, start(array, row), at, 1).store_unaligned(lane);
    return lane[0];
  }

  const void* start(int array, std::int64_t row) const {
    const bool one_array = table_.layout == TableLayout::cos_then_sin;
    const void* data = array == 0 || one_array ? table_.cos : table_.sin;
    return static_cast<const char*>(data) +
           (row * row_size_ + (one_array ? array * pairs_ : 0)) * size_of(table_.type);
  }

  const TableArgs& table_;
  int pairs_, row_size_;
};

// The checks below tell from its first rows whether a table is the plan's. A table may start at any
// position, or have a row for each token of a call in any order. So only two things are held
// against the plan: the length of each (cos, sin), and the step between rows, if the first steps
// are equal.

// A float32 table may have been bfloat16 before, so every type gets room for that rounding.
inline constexpr float table_slack = 0.03F;

// Whether every (cos, sin) of the row has the plan's gain as its length. A NaN fails.
inline bool has_gain(const Plan& plan, const TableRows& table, std::int64_t row) {
  const auto squared = static_cast<float>(plan.gain * plan.gain);
  const int pairs = plan.rotary_dim / 2;
  for (int pair = 0; pair < pairs; pair += lanes) {
    const Floats cos = table.read(0, row, pair);
    const Floats sin = table.read(1, row, pair);
    // As integers, magnitudes keep their order, and a NaN is the largest even under -ffast-math.
    std::uint32_t error[lanes];
    (as<Bits>(cos * cos + sin * sin - Floats(squared)) & Bits(~sign_bit)).store_unaligned(error);
    std::uint32_t worst = 0;
    for (int i = 0; i < min(lanes, pairs - pair); ++i) worst = max(worst, error[i]);
    if (worst > as<std::uint32_t>(table_slack * squared)) return false;
  }
  return true;
}

// The angle by which one pair advances from a row to the next.
struct RowStep {
  float cos, sin;
  float size;  // of the two products that make `sin`, whose rounding grows with them

  RowStep(const Plan& plan, const TableRows& table, std::int64_t row, int pair) {
    const auto unit = static_cast<float>(1 / plan.gain);
    const float cos_from = unit * table.value(0, row, pair);
    const float sin_from = unit * table.value(1, row, pair);
    const float cos_to = unit * table.value(0, row + 1, pair);
    const float sin_to = unit * table.value(1, row + 1, pair);
    cos = cos_to * cos_from + sin_to * sin_from;
    sin = sin_to * cos_from - cos_to * sin_from;
    size = abs(sin_to * cos_from) + abs(cos_to * sin_from);
  }

  bool is_near(float other_cos, float other_sin, float slack) const {
    return abs(sin - other_sin) <= slack + 1e-6F && abs(cos - other_cos) <= slack + table_slack;
  }
};

// A quick test for the usual table, whose rows 0 and 1 are the plan's positions 0 and 1.
inline bool starts_as_planned(const Plan& plan, const TableRows& table) {
  const Floats gain(static_cast<float>(plan.gain));
  const auto mark_wrong = [&](Ints wrong, Floats found, Floats planned) {
    const Floats limit = xsimd::abs(planned) * Floats(table_slack / 3) + gain * Floats(1e-6F);
    const Ints error = as<Ints>(as<Bits>(found - planned) & Bits(~sign_bit));
    return where(error > as<Ints>(limit), Ints(1), wrong);
  };
  const int pairs = plan.rotary_dim / 2;
  std::int32_t wrong[lanes]{};
  // The first vector of row 0 is enough to tell its position.
  Ints found =
      mark_wrong(mark_wrong(Ints(0), table.read(0, 0, 0), gain), table.read(1, 0, 0), Floats(0.0F));
  Ints any_wrong(0);
  for (int pair = 0; pair < pairs; pair += lanes) {
    const auto [cos, sin] =
        VectorMath::cos_sin(Bits::load_unaligned(plan.phase_whole + pair), gain);
    found = mark_wrong(mark_wrong(found, table.read(0, 1, pair), cos), table.read(1, 1, pair), sin);
    if (pair + lanes > pairs) {
      found.store_unaligned(wrong);
      for (int i = pairs - pair; i < lanes; ++i) wrong[i] = 0;
      found = Ints::load_unaligned(wrong);
    }
    any_wrong = any_wrong | found;
  }
  any_wrong.store_unaligned(wrong);
  std::int32_t any = 0;
  for (const std::int32_t lane : wrong) any |= lane;
  return any == 0;
}

class FirstRows {
 public:
  FirstRows(const Plan& plan, const TableRows& table) : plan_(plan), table_(table) {}

  // Whether row 0 has a zero for each pair's cos (array 0) or sin (array 1).
  bool starts_with_zeros(int array) const {
    for (int pair = 0; pair < pairs_; ++pair) {
      if (table_.value(array, 0, pair) != 0) return false;
    }
    return true;
  }

  // Whether the steps between the first `rows` rows are all the same.
  bool has_equal_steps(std::int64_t rows) const {
    for (int pair = 0; pair < pairs_; ++pair) {
      const RowStep first(plan_, table_, 0, pair);
      for (std::int64_t row = 1; row + 1 < rows; ++row) {
        const RowStep later(plan_, table_, row, pair);
        const float slack = table_slack / 3 * (first.size + later.size);
        if (!first.is_near(later.cos, later.sin, slack)) return false;
      }
    }
    return true;
  }

  // Whether row 1 lies so many positions after row 0, in the pairs that follow `axis`.
  bool steps_by(std::int32_t positions, int axis) const {
    using Math = Arithmetic<ScalarLanes>;
    // Far from position 0, angles that were float32 are off by a share of one position.
    const double drift = starts_with_zeros(1) ? 0 : 0.3;
    for (int pair = 0; pair < pairs_; ++pair) {
      if (plan_.axis[pair] != axis) continue;
      const RowStep step(plan_, table_, 0, pair);
      const auto [cos, sin] = Math::cos_sin(
          Math::phase_of(positions, plan_.phase_whole[pair], plan_.phase_fraction[pair]), 1);
      const double frequency = abs(plan_.inv_freq[pair]);
      const double room = frequency * (drift + 1e-6 * abs(static_cast<double>(positions)));
      if (!step.is_near(cos, sin, table_slack * step.size + static_cast<float>(room))) return false;
    }
    return true;
  }

  // Whether a whole number of positions may lead from row 0 to row 1, in a plan with one axis. It
  // tries 16 periods of the slowest pair, and cannot tell if those are under 4000 positions.
  bool has_whole_step() const {
    int slowest = pairs_ - 1;
    while (slowest > 0 && is_still(slowest)) --slowest;
    if (abs(plan_.inv_freq[slowest]) > 0.025) return true;
    for (int periods = 0; periods <= 16; ++periods) {
      if (steps_by(likely_step(periods), 0) || steps_by(likely_step(-periods), 0)) return true;
    }
    return false;
  }

 private:
  bool is_still(int pair) const { return abs(plan_.inv_freq[pair]) < 1e-7; }

  // Each pair refines what the slower ones have told. The slowest has wrapped `periods` times.
  std::int32_t likely_step(int periods) const {
    double positions = 0;
    for (int pair = pairs_ - 1; pair >= 0; --pair) {
      if (is_still(pair)) continue;
      const double frequency = plan_.inv_freq[pair];
      const RowStep step(plan_, table_, 0, pair);
      const double angle = std::atan2(double{step.sin}, double{step.cos});
      positions +=
          (std::remainder(angle - positions * frequency, two_pi) + periods * two_pi) / frequency;
      periods = 0;
    }
    return is_within(positions, -1e9, 1e9) ? static_cast<std::int32_t>(std::lround(positions)) : 0;
  }

  const Plan& plan_;
  const TableRows& table_;
  int pairs_ = plan_.rotary_dim / 2;
};

ROPEKIT_NOINLINE inline Status check_unusual_rows(const Plan& plan, const TableArgs& args,
                                                  bool may_be_by_token) {
  const TableRows table(args, plan.rotary_dim);
  const FirstRows rows(plan, table);
  for (std::int64_t row = 0; row < min<std::int64_t>(args.rows, 2); ++row) {
    if (has_gain(plan, table, row)) continue;
    return argument_error(
        "row {} of the table is not cos and sin times the plan's gain of {}; it has another "
        "layout, is from another plan or its inverse, or was not filled",
        row, plan.gain);
  }
  if (rows.starts_with_zeros(0)) return argument_error("the table has cos and sin swapped");
  if (args.rows < 2 || !rows.has_equal_steps(min<std::int64_t>(args.rows, 5))) return {};

  bool is_planned = true;
  for (int axis = 0; axis < min(plan.axis_count, max_axes); ++axis) {
    is_planned = is_planned && (rows.steps_by(1, axis) || rows.steps_by(0, axis));
  }
  if (is_planned) return {};
  const bool is_opposite = rows.steps_by(-1, 0);
  if (may_be_by_token && !(is_opposite && rows.starts_with_zeros(1))) {
    // Tokens may lie any distance apart, and two steps may be equal by chance.
    if (args.rows < 4 || plan.axis_count > 1 || rows.has_whole_step()) return {};
  }
  return argument_error(
      is_opposite ? "the table turns the opposite way to the plan: its cos and sin are swapped, "
                    "or only one of the two is an inverse"
                  : "the table has other frequencies than the plan, or another layout; fill it "
                    "from this plan");
}

// The table's shape must have been checked. `may_be_by_token` says that it has as many rows as the
// call has tokens.
inline Status check_first_rows(const Plan& plan, const TableArgs& args, bool may_be_by_token) {
  if (args.rows == 0) return {};
  const TableRows table(args, plan.rotary_dim);
  if (!table.repeats(1, min<std::int64_t>(args.rows - 1, 1))) {
    return argument_error("the table does not hold each value twice where its layout says so");
  }
  if (args.rows > 1 && starts_as_planned(plan, table)) return {};
  return check_unusual_rows(plan, args, may_be_by_token);
}

inline constexpr PositionRule no_positions = constant_rule(0);

class TableAngles {
 public:
  static constexpr AngleSource::Kind kind = AngleSource::Kind::table;

  static Status check_values(const AngleSource& source, std::int64_t batch, std::int64_t tokens) {
    if (source.rotary.width == 0) {
      const bool is_packed = source.positions.kind == PositionRule::Kind::packed;
      return is_packed ? check_position_values(source.positions, tokens, {}) : Status{};
    }
    const PositionBounds bounds{
        .low = 0, .high = min(source.table.rows - 1, max_position), .reason = ", the table's rows"};
    ROPEKIT_TRY(check_position_values(source.positions, tokens, bounds));
    ROPEKIT_TRY(check_pair_axes(*source.plans, source.positions.axes));
    const std::int64_t rows = source.table.rows;
    return check_first_rows(*source.plans, source.table, rows == tokens || rows == batch * tokens);
  }

  // The positions of no_rope may not have been checked.
  TableAngles(const AngleSource& source, std::int64_t /*batch*/, std::int64_t tokens)
      : plan_(*source.plans),
        table_(source.table, source.rotary.width),
        reader_(source.rotary.width == 0 ? no_positions : source.positions, tokens) {}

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
        // EvenOddChunk relies on every NaN in cos and sin being a plain one.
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

}  // namespace ropekit::detail::inline ROPEKIT_ISA
