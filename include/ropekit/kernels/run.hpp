// The path of every call: check it all, then rotate this part's tokens a tile at a time.
#pragma once

#include <cstdint>

#include "ropekit/kernels/angles.hpp"
#include "ropekit/kernels/rotate.hpp"
#include "ropekit/kernels/tile.hpp"
#include "ropekit/kernels/validate.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// `angles` is where cos and sin come from:
//   check(batch, tokens)    a Status
//   is_in(region)           whether it reads memory there
//   rows(b, t, n, scratch)  n tokens' rows, in `scratch` or in memory of its own
template <class Angles>
[[gnu::noinline]] Status run(const Window& window, Angles& angles, Part part, Job q, Job k = {}) {
  ROPEKIT_TRY(check_part(part));
  ROPEKIT_TRY(check_window(window));
  ROPEKIT_TRY(check_tasks(*q.task, k.task, window, angles));

  const Layout& layout = q.task->in_layout;
  if (layout.heads == 0 && (k.task == nullptr || k.task->in_layout.heads == 0)) return {};
  alignas(64) float scratch[tile_floats];
  for_each_tile(share_of(layout.batch * layout.tokens, part), layout.tokens,
                tokens_per_tile(layout, window), [&](const Tile& tile) {
                  const float* table =
                      angles.rows(tile.sequence, tile.first_token, tile.tokens, scratch);
                  run_tile(q, window, tile, table);
                  if (k.task != nullptr) run_tile(k, window, tile, table);
                });
  return {};
}

template <class Angles, class... Operands>
ROPEKIT_INLINE Status run_operands(const Window& window, Angles angles, Part part,
                                   const Operands&... operands) {
  return run(window, angles, part, Job{&operands.task, kernel_for<Operands>(window)}...);
}

template <const Plan& P, class... Operands>
ROPEKIT_INLINE Status run_static(const PositionRule& rule, Part part, const Operands&... operands) {
  static_assert(check_window(window_of(P)), "the plan must come from make_plan");
  static_assert(P.numerics == Numerics::exact || !(Operands::normed || ...),
                "a fused norm needs a plan with exact numerics");
  PlanAngles angles(P, rule);
  return run(
      window_of(P), angles, part,
      Job{&operands.task, rotate_heads<form_of<Operands>(P.pairing, P.numerics, P.rotary_dim)>}...);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
