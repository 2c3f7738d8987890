// The path of every call: check it all, then rotate this part's tokens a tile at a time.
#pragma once

#include <cstdint>

#include "ropekit/core/part.hpp"
#include "ropekit/kernels/tile.hpp"
#include "ropekit/kernels/validate.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// A tile's cos and sin stay in the first-level cache, so memory use does not grow with the context.
inline constexpr int tile_floats = 4096;

// Calls visit(sequence, first token, count) over a range of a batch's tokens.
template <class Visit>
ROPEKIT_INLINE void for_each_tile(Range range, std::int64_t tokens, int most, Visit visit) {
  if (range.begin == range.end) return;
  std::int64_t b = range.begin == 0 ? 0 : range.begin / tokens;
  std::int64_t t = range.begin - b * tokens;
  for (std::int64_t left = range.end - range.begin; left > 0;) {
    const auto count = static_cast<int>(min(min(left, tokens - t), std::int64_t{most}));
    visit(b, t, count);
    left -= count;
    t += count;
    if (t == tokens) {
      t = 0;
      ++b;
    }
  }
}

// `angles` is where cos and sin come from:
//   check(batch, tokens)        a Status
//   is_in(region)               whether it reads memory there
//   rows(b, t, count, scratch)  those tokens' rows, in `scratch` or in memory of its own
template <int Count, class Angles>
Status run(const Window& window, Angles& angles, const Task* const (&tasks)[Count],
           const TileKernel (&kernels)[Count], Part part) {
  ROPEKIT_TRY(check_part(part));
  ROPEKIT_TRY(check_window(window));
  ROPEKIT_TRY(check_tasks(tasks, window, angles));

  const Layout& layout = tasks[0]->in_layout;
  if (layout.heads == 0 && tasks[Count - 1]->in_layout.heads == 0) return {};
  alignas(64) float scratch[tile_floats];
  const int most = is_head_major(layout) ? tile_floats / (2 * max(padded_pairs(window.width), 1)) : 1;
  for_each_tile(share_of(layout.batch * layout.tokens, part), layout.tokens, most,
                [&](std::int64_t b, std::int64_t t, int count) {
                  const Tile tile{b, t, count, angles.rows(b, t, count, scratch)};
                  for (int i = 0; i < Count; ++i) kernels[i](*tasks[i], window, tile);
                });
  return {};
}

template <class Angles, class... Operands>
ROPEKIT_INLINE Status run_operands(const Window& window, Angles angles, Part part,
                                   const Operands&... operands) {
  return run(window, angles, {&operands.task...}, {kernel_for<Operands>(window)...}, part);
}

template <const Plan& P, class... Operands>
ROPEKIT_INLINE Status run_static(const PositionRule& rule, Part part, const Operands&... operands) {
  static_assert(check_window(window_of(P)), "the plan must come from make_plan");
  static_assert(P.numerics == Numerics::exact || !(Operands::normed || ...),
                "a fused norm needs a plan with exact numerics");
  PlanAngles angles(P, rule);
  return run(window_of(P), angles, {&operands.task...},
             {rotate_tile<form_of<Operands>(P.pairing, P.numerics, P.rotary_dim / 2)>...}, part);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
