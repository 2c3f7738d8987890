// cos and sin from a plan and positions.
#pragma once

#include <cstdint>

#include "ropekit/core/region.hpp"
#include "ropekit/plan/make_plan.hpp"
#include "ropekit/positions/reader.hpp"
#include "ropekit/simd/memory.hpp"
#include "ropekit/simd/sincos.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// One token's row of a table is its cos, then its sin, each of this many floats.
ROPEKIT_INLINE constexpr int padded_pairs(int width) {
  return (width / 2 + max_lanes - 1) / max_lanes * max_lanes;
}

// The phase of a float32 angle below 2^40, cut exactly into two counts and a small rest.
ROPEKIT_INLINE Bits phase_of(Floats radians) {
  constexpr PhaseStep coarse = phase_step(0x1p16);
  constexpr PhaseStep fine = phase_step(0x1p-8);
  const Ints coarse_count = xsimd::to_int(radians * Floats(0x1p-16F));
  radians = unfused(radians - xsimd::to_float(coarse_count) * Floats(0x1p16F));
  const Ints fine_count = xsimd::to_int(radians * Floats(0x1p8F));
  radians = unfused(radians - xsimd::to_float(fine_count) * Floats(0x1p-8F));
  return phase_of(coarse_count, Bits(coarse.whole), Floats(coarse.fraction)) +
         phase_of(fine_count, Bits(fine.whole), Floats(fine.fraction)) +
         as<Bits>(xsimd::to_int(radians * Floats(static_cast<float>(0x1p32 / two_pi))));
}

// A source of angles offers check(), is_in() and rows(); see run.hpp.
class PlanAngles {
 public:
  // A shift moves keys that already carry the gain, and by distances rather than to positions.
  enum class Use { rotate, shift };

  ROPEKIT_INLINE PlanAngles(const Plan& plan, const PositionRule& rule, Use use = Use::rotate)
      : plan_(plan), reader_(rule), use_(use) {}

  ROPEKIT_INLINE Status check(std::int64_t batch, std::int64_t tokens) {
    PositionBounds bounds{};
    if (use_ == Use::shift) {
      bounds.what = "delta";
    } else if (plan_.max_length < max_sequence_length) {
      bounds.high = max<std::int64_t>(plan_.max_length, 0) - 1;
      bounds.reason = ", where this plan ends; make the plan for the longer sequence";
    }
    // no_rope reads no position, so it takes those of any model.
    const int axes = plan_.rotary_dim == 0 ? max(reader_.axes(), 1) : plan_.axis_count;
    return reader_.check(batch, tokens, min(axes, max_axes), bounds);
  }

  ROPEKIT_INLINE bool is_in(const Region& region) const { return reader_.is_in(region); }

  // Fills `table` with the rows of `count` tokens from token t of sequence b.
  const float* rows(std::int64_t b, std::int64_t t, int count, float* table) {
    const int pairs = padded_pairs(plan_.rotary_dim);
    const int axes = reader_.axes();
    const Floats gain(use_ == Use::shift ? 1 : static_cast<float>(plan_.gain));
    float* row = table;
    for (int token = 0; token < count; ++token, row += 2 * std::ptrdiff_t{pairs}) {
      std::int32_t at[max_axes]{};
      for (int axis = 0; axis < axes; ++axis) at[axis] = reader_.at(b, t + token, axis);
      for (int i = 0; i < pairs; i += lanes) {
        Ints position(at[0]);
        for (int axis = 1; axis < axes; ++axis) {
          const auto follows = Ints::load_unaligned(plan_.axis + i) == Ints(axis);
          position = xsimd::select(follows, Ints(at[axis]), position);
        }
        const CosSin unit = cos_sin(phase(position, i));
        store<DType::f32>(row, i, unfused(unit.cos) * gain);
        store<DType::f32>(row, pairs + i, unfused(unit.sin) * gain);
      }
    }
    return table;
  }

 private:
  ROPEKIT_INLINE Bits phase(Ints position, int i) const {
    if (plan_.numerics == Numerics::exact) {
      return phase_of(position, Bits::load_unaligned(plan_.phase_whole + i),
                      Floats::load_unaligned(plan_.phase_fraction + i));
    }
    const Floats frequency = Floats::load_unaligned(plan_.inv_freq + i);
    return phase_of(unfused(xsimd::to_float(position) * frequency));
  }

  const Plan& plan_;
  PositionReader reader_;
  Use use_;
};

}  // namespace ropekit::detail::inline ROPEKIT_ISA
