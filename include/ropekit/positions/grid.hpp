#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ropekit/core/limits.hpp"
#include "ropekit/core/result.hpp"

namespace ropekit {

/// An image or video in patches, before merging: a row of `image_grid_thw` or `video_grid_thw`.
struct Grid {
  std::int64_t frames{}, height{}, width{};
};

namespace detail::inline ROPEKIT_ISA {

// Returns the number of patches.
inline Result<std::int64_t> check_grid(const Grid& grid, int merge) {
  const auto [frames, height, width] = grid;
  if (merge < 1) return argument_error("spatial_merge_size is {}; it must be at least 1", merge);
  if (min(frames, min(height, width)) < 1 || height % merge != 0 || width % merge != 0) {
    return argument_error(
        "the grid [{}, {}, {}] must be positive, with sides that spatial_merge_size {} divides",
        frames, height, width, merge);
  }
  if (frames > max_sequence_length / height / width) {
    return argument_error("the grid [{}, {}, {}] overflows the limit of {} patches", frames, height,
                          width, max_sequence_length);
  }
  return frames * height * width;
}

}  // namespace detail::inline ROPEKIT_ISA

inline namespace ROPEKIT_ISA {

/// The [2, patches] rows and columns for a vision tower's Axial plan, in the order in which the
/// Qwen-VL processors emit patches: frame by frame, and the patches of each merged token together.
/// Errors: a grid that is not positive or that the merge size does not divide; too many patches.
inline Result<std::vector<std::int32_t>> patch_positions(std::span<const Grid> grids,
                                                         int spatial_merge_size) {
  std::int64_t total = 0;
  for (const Grid& grid : grids) {
    const auto patches = detail::check_grid(grid, spatial_merge_size);
    ROPEKIT_TRY(patches);
    total += *patches;
    if (total > max_sequence_length) {
      return detail::argument_error("the grids overflow the limit of {} patches",
                                    max_sequence_length);
    }
  }
  std::vector<std::int32_t> ids(static_cast<std::size_t>(2 * total));
  std::int32_t* row = ids.data();
  std::int32_t* column = row + total;
  const std::int64_t side = spatial_merge_size;
  for (const Grid& grid : grids) {
    const std::int64_t per_frame = grid.height * grid.width;
    const std::int64_t tokens_across = grid.width / side;
    for (std::int64_t patch = 0; patch < grid.frames * per_frame; ++patch) {
      const std::int64_t token = patch % per_frame / (side * side);
      const std::int64_t within = patch % (side * side);
      *row++ = static_cast<std::int32_t>(token / tokens_across * side + within / side);
      *column++ = static_cast<std::int32_t>(token % tokens_across * side + within % side);
    }
  }
  return ids;
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
