#pragma once

#include "ropekit/core/result.hpp"
#include "ropekit/plan/phases.hpp"

namespace ropekit::detail {

// All that the rotation needs of a plan once cos and sin are known.
struct Window {
  int head_dim{};
  int offset{};
  int width{};
  Pairing pairing{};
  Numerics numerics{};
};

inline namespace ROPEKIT_ISA {

// One token's row of a table is its cos, then its sin, each padded.
ROPEKIT_INLINE constexpr std::int64_t row_floats(int width) {
  return std::int64_t{2} * padded_pairs(width);
}

ROPEKIT_INLINE constexpr Window window_of(const Plan& plan) {
  return {required_head_dim(plan), plan.rotary_offset, plan.rotary_dim, plan.pairing,
          plan.numerics};
}

// A Plan is open data, so nothing in it that steers a memory access is taken on trust.
ROPEKIT_INLINE constexpr Status check_window(const Window& w) {
  const bool fits = w.head_dim <= max_head_dim && w.width > 0 && w.width % 2 == 0 &&
                    w.width <= w.head_dim && w.offset >= 0 && w.offset <= w.head_dim - w.width;
  const bool is_no_rope = w.head_dim == no_rope.head_dim && w.width == 0 && w.offset == 0;
  if (!fits && !is_no_rope) {
    return argument_error(
        "rotary_dim {} from rotary_offset {} is no even window of head_dim {} (at most {}); create "
        "a plan with make_plan, and a rotation with make_rotation",
        w.width, w.offset, w.head_dim, max_head_dim);
  }
  if (w.pairing != Pairing::half && w.pairing != Pairing::adjacent) {
    return argument_error("pairing is not set; it must be half or adjacent");
  }
  return {};
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit::detail
