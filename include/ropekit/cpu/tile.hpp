// Cuts a call into tiles: a few tokens whose cos and sin stay in the first-level cache.
#pragma once

#include <cstdint>

#include "ropekit/call/window.hpp"
#include "ropekit/core/part.hpp"
#include "ropekit/core/view.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Consecutive tokens of one sequence.
struct Tile {
  std::int64_t sequence, first_token;
  int tokens;
};

// Calls visit(tile) over a range of a batch's tokens, at most `most` at a time.
template <class Visit>
ROPEKIT_INLINE void for_each_tile(Range range, std::int64_t tokens, int most, Visit visit) {
  std::int64_t b = range.begin == 0 ? 0 : range.begin / tokens;
  std::int64_t t = range.begin - b * tokens;
  for (std::int64_t left = range.end - range.begin; left > 0;) {
    const auto count = static_cast<int>(min(min(left, tokens - t), std::int64_t{most}));
    visit(Tile{b, t, count});
    left -= count;
    t += count;
    if (t == tokens) {
      t = 0;
      ++b;
    }
  }
}

ROPEKIT_INLINE bool is_head_major(const Layout& layout) {
  return layout.tokens > 1 && layout.heads > 1 &&
         abs(layout.head_stride) > abs(layout.token_stride);
}

// Whether a call's first tensor probably comes from memory, and not from a cache.
ROPEKIT_INLINE bool is_long(const Layout& layout) {
  return layout.tokens > 1 && layout.tokens * layout.heads * layout.head_dim >= 1 << 22;
}

// So memory use does not grow with the context.
inline constexpr int tile_floats = 4096;

ROPEKIT_INLINE int tokens_per_tile(const Layout& layout, const Window& window) {
  if (layout.tokens == 1) return 1;
  const int fit = tile_floats / max(static_cast<int>(row_floats(window.width)), 1);
  if (!is_long(layout) || is_head_major(layout)) return fit;
  // Memory stands idle during a long stretch of cos and sin, so these come a little at a time.
  const std::int64_t tokens = 4096 / (layout.heads * layout.head_dim);
  return min(max(static_cast<int>(tokens), 1), fit);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
