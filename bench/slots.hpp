// Where a paged cache keeps each token.
#pragma once

#include <cstdint>
#include <vector>

namespace bench {

inline constexpr std::int64_t page_size = 16;

// Runs of `run` slots in random order, as an allocator leaves its pages.
std::vector<std::int32_t> shuffled_slots(std::int64_t tokens, std::int64_t run);

}  // namespace bench
