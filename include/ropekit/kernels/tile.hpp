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

// In elements. The CPU's own prefetcher keeps up with one stream that is likely in cache, and then
// asking costs more than it gains.
ROPEKIT_INLINE std::int64_t prefetch_distance(const Layout& layout) {
  if (is_head_major(layout)) return layout.tokens >= 64 ? 4 * layout.token_stride : 0;
  return layout.tokens >= 1024 ? layout.token_stride : 0;
}

// So memory use does not grow with the context.
inline constexpr int tile_floats = 4096;

ROPEKIT_INLINE int tokens_per_tile(const Layout& layout, const Window& window) {
  const bool head_major = is_head_major(layout);
  // When prefetching, each token's angles are worked out while its heads are on their way.
  if (layout.tokens == 1 || (!head_major && prefetch_distance(layout) != 0)) return 1;
  const int fit = tile_floats / max(static_cast<int>(row_floats(window.width)), 1);
  return head_major ? fit : min(fit, 8);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
