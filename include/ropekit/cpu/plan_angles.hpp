// The sources of angles that compute cos and sin from plans and positions. run.hpp says what every
// source offers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ropekit/call/check_angles.hpp"
#include "ropekit/cpu/simd/memory.hpp"
#include "ropekit/plan/phases.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

ROPEKIT_HOT Bits exact_phase(const Plan& plan, std::ptrdiff_t pair, Ints position) {
  return VectorMath::phase_of(position, Bits::load_unaligned(plan.phase_whole + pair),
                              Floats::load_unaligned(plan.phase_fraction + pair));
}

// transformers' angle is one float32 product, below 2^40. It is cut exactly into two counts and a
// small rest.
ROPEKIT_HOT Bits float32_phase(Floats position, const double* inv_freq) {
  float frequency[lanes];  // xsimd's converting load would call std::copy, outside ROPEKIT_ISA
  for (int i = 0; i < lanes; ++i) frequency[i] = static_cast<float>(inv_freq[i]);
  Floats radians = unfused(position * Floats::load_unaligned(frequency));
  constexpr PhaseStep coarse = phase_step(0x1p16);
  constexpr PhaseStep fine = phase_step(0x1p-8);
  const Ints coarse_count = truncated(radians * Floats(0x1p-16F));
  radians = unfused(radians - to_floats(coarse_count) * Floats(0x1p16F));
  const Ints fine_count = truncated(radians * Floats(0x1p8F));
  radians = unfused(radians - to_floats(fine_count) * Floats(0x1p-8F));
  return VectorMath::phase_of(coarse_count, Bits(coarse.whole), Floats(coarse.fraction)) +
         VectorMath::phase_of(fine_count, Bits(fine.whole), Floats(fine.fraction)) +
         as<Bits>(truncated(radians * Floats(static_cast<float>(0x1p32 / two_pi))));
}

// Picks `then` in the lanes whose pair, counting from `pair`, follows `axis`.
ROPEKIT_HOT Ints where_axis(const Plan& plan, int pair, int axis, Ints then, Ints otherwise) {
  return where(Ints::load_unaligned(plan.axis + pair) == Ints(axis), then, otherwise);
}

// The phases of a vector of pairs from `pair` on, at `whole` positions plus each axis's `part`.
inline Bits fractional_phase(const Plan& plan, int pair, Ints whole, const double* part) {
  std::int32_t wholes[lanes];
  whole.store_unaligned(wholes);
  float position[lanes];
  std::uint32_t added[lanes];
  for (int lane = 0, i = pair; lane < lanes; ++lane, ++i) {
    const double own_part = part[static_cast<unsigned>(plan.axis[i]) % max_axes];
    position[lane] = static_cast<float>(wholes[lane] + own_part);
    added[lane] = phase_of_part(own_part, plan.phase_whole[i], plan.phase_fraction[i]);
  }
  if (plan.numerics != Numerics::exact) {
    return float32_phase(Floats::load_unaligned(position), plan.inv_freq + pair);
  }
  return exact_phase(plan, pair, whole) + Bits::load_unaligned(added);
}

// A row first holds its reduced angles: the quadrants in place of cos, and the rests in place of
// sin.
ROPEKIT_HOT void store_reduced(float* cos, std::ptrdiff_t pairs, Bits phase) {
  const VectorMath::Reduced angle = VectorMath::reduce(phase);
  store_raw<DType::f32>(cos, 0, angle.quadrant.data, lanes);
  store<DType::f32>(cos, pairs, angle.rest);
}

// Two chains of arithmetic hide each other's waits. A padded row has room for them, if they fit
// max_lanes.
inline constexpr std::ptrdiff_t vectors_at_once = min(max_lanes / lanes, 2);

// One token's reduced angles, for exact numerics and one whole position.
ROPEKIT_HOT void reduce_angles(const Plan& plan, std::int64_t position, float* row) {
  const Ints positions(static_cast<std::int32_t>(position));
  const std::ptrdiff_t pairs = padded_pairs(plan.rotary_dim);
  for (std::ptrdiff_t i = 0; i < pairs; i += vectors_at_once * lanes) {
    Bits phases[vectors_at_once];
    ROPEKIT_UNROLL(2)
    for (std::ptrdiff_t v = 0; v < vectors_at_once; ++v)
      phases[v] = exact_phase(plan, i + v * lanes, positions);
    ROPEKIT_UNROLL(2)
    for (std::ptrdiff_t v = 0; v < vectors_at_once; ++v)
      store_reduced(row + i + v * lanes, pairs, phases[v]);
  }
}

// The same for any plan and positions.
ROPEKIT_NOINLINE inline void reduce_any_angles(const Plan& plan, PositionReader& reader,
                                               std::int64_t b, std::int64_t t, float* row) {
  const bool exact = plan.numerics == Numerics::exact;
  const int axes = reader.axes();
  std::int32_t at[max_axes]{};
  for (int axis = 0; axis < axes; ++axis) {
    at[axis] = static_cast<std::int32_t>(reader.position(b, t, axis));
  }
  const bool is_fractional = reader.is_fractional();
  double part[max_axes]{};
  for (int axis = 0; is_fractional && axis < max_axes; ++axis) {
    part[axis] = reader.fraction(b, t, axis);
  }
  for (int i = 0, pairs = padded_pairs(plan.rotary_dim); i < pairs; i += lanes) {
    Ints position(at[0]);
    if (axes > 1) {
      position = where_axis(plan, i, 1, Ints(at[1]), position);
      position = where_axis(plan, i, 2, Ints(at[2]), position);
      position = where_axis(plan, i, 3, Ints(at[3]), position);
    }
    store_reduced(row + i, pairs,
                  is_fractional ? fractional_phase(plan, i, position, part)
                  : exact       ? exact_phase(plan, i, position)
                                : float32_phase(to_floats(position), plan.inv_freq + i));
  }
}

// Replaces each row's reduced angles with their cos and sin.
ROPEKIT_EACH_TOKEN ROPEKIT_NOINLINE inline void find_cos_sin(float* row, int count,
                                                             std::ptrdiff_t pairs) {
  for (; count > 0; --count, row += pairs) {
    for (const float* const end = row + pairs; row != end;) {
      ROPEKIT_UNROLL(2)
      for (int v = 0; v < vectors_at_once; ++v, row += lanes) {
        const auto [cos, sin] = VectorMath::cos_sin(
            VectorMath::Reduced{load_raw<Bits::register_type, DType::f32>(row, 0, lanes),
                                load<DType::f32>(row, pairs)});
        store<DType::f32>(row, 0, cos);
        store<DType::f32>(row, pairs, sin);
      }
    }
  }
}

// The gain has a pass of its own, since the polynomials' constants leave it no register.
ROPEKIT_HOT void finish_rows(float* rows, int count, std::ptrdiff_t pairs, float gain) {
  find_cos_sin(rows, count, pairs);
  for (std::ptrdiff_t i = 0; gain != 1 && i < 2 * pairs * count; i += lanes) {
    store<DType::f32>(rows, i, load<DType::f32>(rows, i) * Floats(gain));
  }
}

// The cos and sin of `count` tokens. The angles are reduced in a pass of their own, which keeps all
// decisions out of the polynomials' loop, and its chains short enough for the CPU to overlap.
ROPEKIT_NOINLINE inline void fill_rows(const Plan& plan, PositionReader& reader, std::int64_t b,
                                       std::int64_t t, int count, float gain, float* rows) {
  const std::ptrdiff_t pairs = padded_pairs(plan.rotary_dim);
  const bool is_usual =
      plan.numerics == Numerics::exact && reader.axes() == 1 && !reader.is_fractional();
  for (int n = 0; n < count; ++n) {
    float* const row = rows + 2 * pairs * n;
    if (is_usual) [[likely]] {
      reduce_angles(plan, reader.position(b, t + n), row);
    } else {
      reduce_any_angles(plan, reader, b, t + n, row);
    }
  }
  finish_rows(rows, count, pairs, gain);
}

ROPEKIT_NOINLINE inline Status check_vector_frequencies(const Plan& plan) {
  return check_frequencies<DoubleLanes>(plan);
}

ROPEKIT_HOT PositionBounds bounds_of(const Plan& plan) {
  if (plan.max_length >= max_sequence_length) return {};
  return {.high = max<std::int64_t>(plan.max_length, 0) - 1,
          .reason = ", where this plan ends; make the plan for the longer sequence"};
}

template <AngleSource::Kind Kind>
class OnePlanAngles {
  static constexpr bool is_shift = Kind == AngleSource::Kind::shift;

 public:
  static constexpr AngleSource::Kind kind = Kind;

  ROPEKIT_HOT static Status check_plan(const AngleSource& source) {
    return source.has_checked_plan ? Status{} : check_vector_frequencies(*source.plans);
  }

  ROPEKIT_NOINLINE static Status check_values(const AngleSource& source, std::int64_t /*batch*/,
                                              std::int64_t tokens) {
    const Plan& plan = *source.plans;
    ROPEKIT_TRY(check_plan(source));
    ROPEKIT_TRY(check_pair_axes(plan, source.positions.axes));
    return check_position_values(source.positions, tokens,
                                 is_shift ? PositionBounds{.what = "delta"} : bounds_of(plan));
  }

  ROPEKIT_HOT OnePlanAngles(const AngleSource& source, std::int64_t /*batch*/, std::int64_t tokens)
      : plan_(*source.plans), reader_(source.positions, tokens) {}

  ROPEKIT_HOT const float* rows(std::int64_t b, std::int64_t t, int count, float* scratch) {
    const float gain = is_shift ? 1 : static_cast<float>(plan_.gain);
    fill_rows(plan_, reader_, b, t, count, gain, scratch);
    return scratch;
  }

 private:
  const Plan& plan_;
  PositionReader reader_;
};

using PlanAngles = OnePlanAngles<AngleSource::Kind::plan>;
using ShiftAngles = OnePlanAngles<AngleSource::Kind::shift>;

class PlanBySequenceAngles {
 public:
  static constexpr AngleSource::Kind kind = AngleSource::Kind::plan_by_sequence;

  static Status check_values(const AngleSource& source, std::int64_t batch, std::int64_t tokens) {
    for (std::int64_t i = 0; i < source.plan_count; ++i) {
      if (!rotate_alike(source.plans[i], source.plans[0])) return plans_differ(i);
      ROPEKIT_TRY(check_vector_frequencies(source.plans[i]));
      ROPEKIT_TRY(check_pair_axes(source.plans[i], source.positions.axes));
    }
    for (std::int64_t i = 0; i < source.plan_indices.size(); ++i) {
      if (source.plan_indices[i] >= 0 && source.plan_indices[i] < source.plan_count) continue;
      return argument_error("plan_indices[{}] is {}; there are {} plans", i, source.plan_indices[i],
                            source.plan_count);
    }
    ROPEKIT_TRY(check_position_values(source.positions, tokens, {}));
    // Each token is held against the end of its own plan.
    PlanBySequenceAngles angles(source, batch, tokens);
    for (std::int64_t b = 0; b < batch && tokens > 0; ++b) {
      for (std::int64_t t = 0; t < tokens; ++t) {
        const PositionBounds bounds = bounds_of(angles.plan_of(b, t));
        for (int axis = 0; axis < source.positions.axes; ++axis) {
          ROPEKIT_TRY(check_run(angles.reader_.position(b, t, axis), 1, bounds));
        }
      }
    }
    return {};
  }

  PlanBySequenceAngles(const AngleSource& source, std::int64_t batch, std::int64_t tokens)
      : source_(source),
        reader_(source.positions, tokens),
        tokens_(tokens),
        by_token_(source.plan_indices.size() != count_sequences(source.positions, batch)) {}

  const float* rows(std::int64_t b, std::int64_t t, int count, float* scratch) {
    for (int i = 0; i < count; ++i) {
      const Plan& plan = plan_of(b, t + i);
      fill_rows(plan, reader_, b, t + i, 1, static_cast<float>(plan.gain),
                scratch + i * row_floats(plan.rotary_dim));
    }
    return scratch;
  }

 private:
  const Plan& plan_of(std::int64_t b, std::int64_t t) {
    if (is_packed_padding(source_.positions, t)) return source_.plans[0];
    return source_
        .plans[source_.plan_indices[by_token_ ? b * tokens_ + t : reader_.sequence(b, t)]];
  }

  const AngleSource& source_;
  PositionReader reader_;
  std::int64_t tokens_;
  bool by_token_;
};

}  // namespace ropekit::detail::inline ROPEKIT_ISA
