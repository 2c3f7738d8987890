// How an engine's threads share one call.
#pragma once

#include <cstdint>

#include "ropekit/core/result.hpp"

namespace ropekit {

/// Part `index` of `count` of a call's tokens, for the engine's own threads. All parts check the
/// whole call, so all fail or none does; together they write the same bits for any count.
struct Part {
  int index = 0;
  int count = 1;
};

namespace detail::inline ROPEKIT_ISA {

struct Range {
  std::int64_t begin, end;
};

ROPEKIT_INLINE Status check_part(Part part) {
  if (part.index >= 0 && part.index < part.count) return {};
  return argument_error("part is {} of {}; it needs 0 <= index < count", part.index, part.count);
}

// Shares differ by at most one item.
ROPEKIT_INLINE Range share_of(std::int64_t items, Part part) {
  if (part.count == 1) return {0, items};
  const std::int64_t each = items / part.count;
  const std::int64_t extra = items % part.count;
  const std::int64_t begin = part.index * each + min<std::int64_t>(part.index, extra);
  return {begin, begin + each + (part.index < extra ? 1 : 0)};
}

}  // namespace detail::inline ROPEKIT_ISA
}  // namespace ropekit
