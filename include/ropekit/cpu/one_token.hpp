// The short cut for decoding one sequence, whose few heads take no longer to rotate than their
// views take to measure and to cut into tiles. It never refuses a call. If it is unsure of one, it
// writes nothing, and the full checks name any error.
#pragma once

#include <cstdint>

#include "ropekit/call/dense_token.hpp"
#include "ropekit/cpu/run.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// A wider window would take the short cut's frame to stack that no cache holds.
inline constexpr int widest_short_cut = 256;

// These are cold, or GCC would take a way past so many tests for rare, and make it small and slow.
ROPEKIT_COLD inline bool unsure() { return false; }
ROPEKIT_COLD inline const float* no_row() { return nullptr; }

// Finds the bytes that each tensor writes. Returns false unless all are valid and lie apart.
template <StaticCall Known>
ROPEKIT_HOT bool measure_tokens(const DenseToken* tokens, int count, int head_dim,
                                ByteRange* written) {
  ByteRange read[max_tensors];
  ROPEKIT_UNROLL(4)
  for (int i = 0; i < count; ++i) {
    const DenseToken& token = tokens[i];
    const auto heads = static_cast<std::uint64_t>(token.heads);
    const std::uint64_t bytes = heads * bytes_of(head_dim, token.type);
    const auto measure = [&](const void* data, ByteRange& range) ROPEKIT_HOT_LAMBDA {
      const auto begin = reinterpret_cast<std::uintptr_t>(data);
      range = {begin, begin + bytes};
      return data != nullptr && range.end > begin;
    };
    if (token.head_dim != head_dim || heads > 1 << 20 || !measure(token.in, read[i])) {
      return unsure();
    }
    written[i] = read[i];
    if (!Known.plain && token.out != token.in &&
        (!measure(token.out, written[i]) || overlap(read[i], written[i]))) {
      return unsure();
    }
    for (int earlier = 0; earlier < i; ++earlier) {
      if (overlap(written[earlier], written[i]) ||
          (!Known.plain &&
           (overlap(read[earlier], written[i]) || overlap(written[earlier], read[i])))) {
        return unsure();
      }
    }
  }
  return true;
}

// The token's cos and sin, or null unless its angles are valid and lie apart from what is written.
template <class Source, StaticCall Known>
ROPEKIT_HOT const float* checked_row(const AngleSource& angles, const ByteRange* written, int count,
                                     float* scratch) {
  if (!check_angle_shape(Source::kind, angles, 1, 1)) return no_row();
  for (int i = 0; i < Known.count_or(count); ++i) {
    if (reads_from(written[i], Source::kind, angles)) return no_row();
  }
  if (!Source::check_values(angles, 1, 1)) return no_row();
  return Source(angles, 1, 1).rows(0, 0, 1, scratch);
}

template <class Source, StaticCall Known>
ROPEKIT_NOINLINE const float* any_checked_row(const AngleSource& angles, const ByteRange* written,
                                              int count, float* scratch) {
  return checked_row<Source, Known>(angles, written, count, scratch);
}

// The same for a plan. Its usual position is a start or a single id, which need no PositionReader.
template <StaticCall Known>
ROPEKIT_EACH_TOKEN ROPEKIT_NOINLINE const float* checked_plan_row(const AngleSource& angles,
                                                                  const ByteRange* written,
                                                                  int count, float* scratch) {
  using Kind = PositionRule::Kind;
  const PositionRule& rule = angles.positions;
  const Plan& plan = *angles.plans;
  const bool is_one_id = rule.kind == Kind::ids && rule.list.size() == 1 && rule.axes == 1 &&
                         rule.list.data() != nullptr && !rule.is_fractional &&
                         rule.first_column == 0 && rule.columns == -1;
  if ((rule.kind != Kind::start && !is_one_id) || plan.numerics != Numerics::exact) [[unlikely]]
    return any_checked_row<PlanAngles, Known>(angles, written, count, scratch);
  for (int i = 0; is_one_id && i < Known.count_or(count); ++i) {
    if (overlap(written[i], range_of(rule.list))) return no_row();
  }
  const std::int64_t position = is_one_id ? rule.list[0] : rule.start;
  if (!PlanAngles::check_plan(angles) || !check_run(position, 1, bounds_of(plan))) return no_row();
  reduce_angles(plan, position, scratch);
  finish_rows(scratch, 1, padded_pairs(plan.rotary_dim), static_cast<float>(plan.gain));
  return scratch;
}

// Returns whether it has rotated the tokens. `types` lists the types that they may have.
template <class Source, class Plans, StaticCall Known, class Types>
ROPEKIT_HOT bool rotate_one_token(Types types, const AngleSource& angles, const DenseToken* tokens,
                                  int found_count) {
  const RotaryArgs rotary = angles.rotary;
  // The bound tells the compiler that the unrolled loops stay inside their arrays.
  const int count = min(Known.count_or(found_count), max_tensors);
  ByteRange written[max_tensors];
  written[0] = {};  // The compiler cannot tell that there is a first token.
  if (rotary.width == 0 || rotary.width > widest_short_cut) [[unlikely]]
    return false;
  if (!check_rotary(rotary) || !measure_tokens<Known>(tokens, count, rotary.head_dim, written)) {
    return unsure();
  }
  alignas(64) float scratch[row_floats(widest_short_cut)];
  const float* const row = with_source<Source>(angles, [&]<class Own>() ROPEKIT_HOT_LAMBDA {
    if constexpr (std::is_same_v<Own, StoredAngles>) {
      return checked_row<Own, Known>(angles, written, count, scratch);
    } else if constexpr (std::is_same_v<Own, PlanAngles>) {
      return checked_plan_row<Known>(angles, written, count, scratch);
    } else {
      return any_checked_row<Own, Known>(angles, written, count, scratch);
    }
  });
  if (row == nullptr) return unsure();
  Heads heads{.window = {rotary.head_dim, rotary.offset, rotary.width}, .table = row};
  HeadsKernel kernel = nullptr;
  for (int i = 0; i < count; ++i) {
    const DenseToken& token = tokens[i];
    if (i == 0 || token.type != tokens[i - 1].type) {
      with_type(types, token.type, [&]<DType Type>() ROPEKIT_HOT_LAMBDA {
        kernel = Plans::template kernel<Type, Type, false>(rotary);
        heads.in.step = heads.out.step = bytes_of(rotary.head_dim, Type);
      });
    }
    heads.count = token.heads;
    heads.in.address = reinterpret_cast<std::uintptr_t>(token.in);
    heads.out.address = reinterpret_cast<std::uintptr_t>(token.out);
    kernel(heads);
  }
  return true;
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
