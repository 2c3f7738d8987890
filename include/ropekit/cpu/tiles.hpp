// Cuts a call into tiles, and decides how far ahead of them memory is prefetched.
#pragma once

#include <cstdint>

#include "ropekit/call/call.hpp"
#include "ropekit/core/part.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// A few consecutive tokens of one sequence, whose cos and sin stay in the first-level cache.
struct Tile {
  std::int64_t sequence, first_token;
  int tokens;
  int ahead;  // Each token prefetches the one that comes this much later, unless this is 0.
};

// The size of a call's tiles, and how far ahead they prefetch, both in tokens.
struct Tiling {
  int most, ahead = 0;
};

// Calls visit(tile) over a range of a batch's tokens. No tile prefetches past the range.
template <class Visit>
ROPEKIT_INLINE void for_each_tile(Range range, std::int64_t tokens, Tiling tiling, Visit visit) {
  std::int64_t b = range.begin == 0 ? 0 : range.begin / tokens;
  std::int64_t t = range.begin - b * tokens;
  for (std::int64_t left = range.end - range.begin; left > 0;) {
    const auto count = static_cast<int>(min(min(left, tokens - t), std::int64_t{tiling.most}));
    left -= count;
    visit(Tile{b, t, count, left >= tiling.ahead ? tiling.ahead : 0});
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

// The room for a tile's cos and sin. It is fixed, so memory use does not grow with the context.
inline constexpr int tile_floats = 4096;

// Inputs of this size do not come from a core's own caches, and all their lines are prefetched.
// In those caches, a prefetch only takes the place of a load.
inline constexpr std::int64_t least_prefetched_bytes = 4 << 20;
inline constexpr int prefetch_distance = 4096;  // in bytes

// `token_bytes` is the size of one token in all inputs, and is not 0.
ROPEKIT_INLINE Tiling tiling_of(const Call& call, std::int64_t token_bytes) {
  const Layout& shape = call.shape();
  if (shape.batch * shape.tokens == 1) return {1};
  const int row = max(static_cast<int>(row_floats(call.angles.rotary.width)), 1);
  const int fit = tile_floats / row;
  if (shape.batch * shape.tokens * token_bytes < least_prefetched_bytes) return {fit};
  if (is_head_major(shape)) return {fit, 8};
  const auto ahead = static_cast<int>((prefetch_distance + token_bytes - 1) / token_bytes);
  // Memory stands idle during a long stretch of cos and sin, so these come a little at a time.
  return {min(max(4 * ahead, fit / 8), fit), ahead};
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
