// cos and sin from a plan and positions.
#pragma once

#include <cstdint>

#include "ropekit/core/region.hpp"
#include "ropekit/kernels/window.hpp"
#include "ropekit/plan/inverse.hpp"
#include "ropekit/plan/make_plan.hpp"
#include "ropekit/positions/reader.hpp"
#include "ropekit/simd/memory.hpp"
#include "ropekit/simd/sincos.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// transformers' angle is one float32 product, below 2^40. It is cut exactly into two counts and a
// small rest.
ROPEKIT_INLINE Bits float32_phase(Ints position, const double* inv_freq) {
  float frequency[lanes];  // xsimd's converting load would call std::copy, outside ROPEKIT_ISA
  for (int i = 0; i < lanes; ++i) frequency[i] = static_cast<float>(inv_freq[i]);
  Floats radians = unfused(to_floats(position) * Floats::load_unaligned(frequency));
  constexpr PhaseStep coarse = phase_step(0x1p16);
  constexpr PhaseStep fine = phase_step(0x1p-8);
  const Ints coarse_count = truncated(radians * Floats(0x1p-16F));
  radians = unfused(radians - to_floats(coarse_count) * Floats(0x1p16F));
  const Ints fine_count = truncated(radians * Floats(0x1p8F));
  radians = unfused(radians - to_floats(fine_count) * Floats(0x1p-8F));
  return phase_of(coarse_count, Bits(coarse.whole), Floats(coarse.fraction)) +
         phase_of(fine_count, Bits(fine.whole), Floats(fine.fraction)) +
         as<Bits>(truncated(radians * Floats(static_cast<float>(0x1p32 / two_pi))));
}

// `then` in the lanes whose pair, counting from `pair`, follows `axis`.
ROPEKIT_INLINE Ints where_axis(const Plan& plan, int pair, int axis, Ints then, Ints otherwise) {
  return where(Ints::load_unaligned(plan.axis + pair) == Ints(axis), then, otherwise);
}

// A source of angles offers check(), is_in() and rows(); see run.hpp.
class PlanAngles {
 public:
  // A shift moves keys that already carry the gain, and by distances rather than to positions.
  enum class Use { rotate, shift };

  ROPEKIT_INLINE PlanAngles(const Plan& plan, const PositionRule& rule, Use use = Use::rotate)
      : plan_(plan), reader_(rule), use_(use) {}

  ROPEKIT_INLINE Status check(std::int64_t batch, std::int64_t tokens) {
    ROPEKIT_TRY(check_frequencies(plan_));
    PositionBounds bounds{};
    if (use_ == Use::shift) {
      ROPEKIT_TRY(require_exact("a shift", plan_.numerics));
      bounds.what = "delta";
    } else if (plan_.max_length < max_sequence_length) {
      bounds.high = max<std::int64_t>(plan_.max_length, 0) - 1;
      bounds.reason = ", where this plan ends; make the plan for the longer sequence";
    }
    // no_rope reads no position, so it takes those of any model.
    const int axes = plan_.rotary_dim == 0 ? max(reader_.axes(), 1) : plan_.axis_count;
    ROPEKIT_TRY(reader_.check(batch, tokens, min(axes, max_axes), bounds));
    return check_pair_axes(plan_, reader_.axes());
  }

  ROPEKIT_INLINE bool is_in(const Region& region) const { return reader_.is_in(region); }

  // Fills `table` with the rows of `count` tokens from token t of sequence b.
  const float* rows(std::int64_t b, std::int64_t t, int count, float* table) {
    const std::ptrdiff_t pairs = padded_pairs(plan_.rotary_dim);
    const bool exact = plan_.numerics == Numerics::exact;
    const int axes = reader_.axes();
    const Floats gain(use_ == Use::shift ? 1 : static_cast<float>(plan_.gain));
    float* row = table;
    for (int token = 0; token < count; ++token, row += 2 * pairs) {
      std::int32_t at[max_axes]{};
      reader_.read(b, t + token, at);
      for (int i = 0; i < pairs; i += lanes) {
        Ints position(at[0]);
        if (axes > 1) {
          position = where_axis(plan_, i, 1, Ints(at[1]), position);
          position = where_axis(plan_, i, 2, Ints(at[2]), position);
          position = where_axis(plan_, i, 3, Ints(at[3]), position);
        }
        const CosSin unit =
            cos_sin(exact ? phase_of(position, Bits::load_unaligned(plan_.phase_whole + i),
                                     Floats::load_unaligned(plan_.phase_fraction + i))
                          : float32_phase(position, plan_.inv_freq + i));
        (unfused(unit.cos) * gain).store_unaligned(row + i);
        (unfused(unit.sin) * gain).store_unaligned(row + pairs + i);
      }
    }
    return table;
  }

 private:
  const Plan& plan_;
  PositionReader reader_;
  Use use_;
};

}  // namespace ropekit::detail::inline ROPEKIT_ISA
