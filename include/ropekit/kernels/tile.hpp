// Walks a few tokens of one tensor in the order of its memory, and hands their heads to a kernel.
#pragma once

#include <cstdint>

#include "ropekit/core/part.hpp"
#include "ropekit/kernels/heads.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

struct Job {
  const Task* task = nullptr;
  HeadsKernel kernel = nullptr;
};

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

ROPEKIT_INLINE std::int64_t index_of(const Layout& layout, std::int64_t b, std::int64_t t,
                                     std::int64_t head) {
  return b * layout.batch_stride + t * layout.token_stride + head * layout.head_stride;
}

// In elements. The CPU's own prefetcher keeps up with one stream that is likely in cache, and then
// asking costs more than it gains.
ROPEKIT_INLINE std::int64_t prefetch_distance(const Layout& layout) {
  if (is_head_major(layout)) return layout.tokens >= 64 ? 4 * layout.token_stride : 0;
  return layout.tokens >= 1024 ? layout.token_stride : 0;
}

// A tile's cos and sin stay in the first-level cache, so memory use does not grow with the context.
inline constexpr int tile_floats = 4096;

ROPEKIT_INLINE int tokens_per_tile(const Layout& layout, const Window& window) {
  const bool head_major = is_head_major(layout);
  // When prefetching, each token's angles are worked out while its heads are on their way.
  if (layout.tokens == 1 || (!head_major && prefetch_distance(layout) != 0)) return 1;
  const int fit = tile_floats / max(static_cast<int>(row_floats(window.width)), 1);
  return head_major ? fit : min(fit, 8);
}

// `table` holds the tile's rows of cos and sin.
[[gnu::noinline]] inline void run_tile(const Job& job, const Window& window, const Tile& tile,
                                       const float* table) {
  const Task& task = *job.task;
  const Layout& from = task.in_layout;
  const Layout& to = task.has_output ? task.out_layout : from;
  // [B,H,T,D] is walked a few heads at a time, which share each token's row of the table.
  const std::int64_t group = is_head_major(from) ? 8 : Heads::most;
  Heads heads{.task = task, .window = window, .ahead = prefetch_distance(from)};
  for (std::int64_t head = 0; head < from.heads; head += group) {
    heads.count = static_cast<int>(min(group, from.heads - head));
    for (int i = 0; i < tile.tokens; ++i) {
      std::int64_t b = tile.sequence;
      std::int64_t t = tile.first_token + i;
      heads.in_at = heads.out_at = index_of(from, b, t, head);
      if (task.has_slots) {
        const std::int64_t slot = task.slots[b * from.tokens + t];
        if (slot < 0) continue;
        b = slot / to.tokens;
        t = slot % to.tokens;
      }
      if (task.has_output) heads.out_at = index_of(to, b, t, head);
      heads.table = table + row_floats(window.width) * i;
      job.kernel(heads);
    }
  }
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
