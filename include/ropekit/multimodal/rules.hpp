// A model's rules for images, video and audio, and the grids of patches that they apply to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ropekit/core/limits.hpp"
#include "ropekit/core/result.hpp"

namespace ropekit {

// What a Model holds of multimodal positions. It stands apart so that readers need no more.

/// A family's rule for images and video, named for where it puts the frames of a video.
enum class VideoTime {
  frame_index = 1,  ///< Frame f lies at f (Qwen2-VL, ERNIE 4.5 VL).
  seconds,          ///< At floor(f x (seconds x tokens_per_second)), in float32 (Qwen2.5-VL).
  separate_frames,  ///< Each frame is an image of its own, with text between (Qwen3-VL, GLM-4V).
  diagonal_frames,  ///< Each frame moves all axes on, and each row has one more token (HY-V4).
  /// At floor((f x seconds) x tokens_per_second). Picture and audio alternate in chunks
  /// (Qwen2.5-Omni).
  chunked_audio,
  merged_audio,  ///< The same, not rounded. Picture and audio merge by time (Qwen3-Omni).
  canvas,        ///< Each image or frame is a thumbnail, then the slices that tile it (MiniCPM-V).
};

/// How a multimodal model turns a prompt into positions. load_config fills it in. An id of -1
/// stands for no token.
struct MultimodalRules {
  VideoTime video_time{};
  int spatial_merge_size = 2;        ///< Patches along each side of one token.
  double tokens_per_second{};        ///< Positions for each second of video, where time counts.
  std::int64_t image_token_id = -1;  ///< The id that stands for an image feature in a Prompt.
  std::int64_t video_token_id = -1;  ///< The same for video.
  int temporal_merge_size = 1;       ///< Frames in one step of a video (ERNIE).
  /// Between these two, the image token stands for video (GLM-4V).
  std::int64_t video_start_token_id = -1, video_end_token_id = -1;

  /// Only the two rules with audio read these.
  std::int64_t audio_token_id = -1, audio_start_token_id = -1;
  double seconds_per_chunk = 2;  ///< For `chunked_audio`.
  int audio_window = 50;         ///< For `merged_audio`: the audio encoder's `n_window`.

  /// The markers of `canvas`.
  std::int64_t image_start_id = -1, image_end_id = -1;
  std::int64_t slice_start_id = -1, slice_end_id = -1, newline_id = -1;
};

/// An image or video in patches, before merging: a row of `image_grid_thw` or `video_grid_thw`.
struct Grid {
  std::int64_t frames{}, height{}, width{};
};

/// One axis of a plain grid: `size` positions from `first`.
struct GridAxis {
  std::int64_t size = 1, first = 0;
};

namespace detail {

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

}  // namespace detail

/// The [axes, tokens] positions of a diffusion transformer's latent grid, with the last axis
/// running fastest. FLUX's image is {{1}, {height}, {width}}; Qwen-Image's sides start below 0.
/// Errors: no axis, or more than `max_axes`; a size below 1; tokens or positions past the limits.
inline Result<std::vector<std::int32_t>> grid_positions(std::span<const GridAxis> axes) {
  if (axes.empty() || axes.size() > max_axes) {
    return detail::argument_error("the grid has {} axes; it needs 1 to {}", axes.size(), max_axes);
  }
  std::int64_t tokens = 1;
  for (const auto& [size, first] : axes) {
    if (size < 1 || size > max_sequence_length / tokens || first < -max_position ||
        first > max_sequence_length - size) {
      return detail::argument_error(
          "an axis has {} positions from {}; it needs at least 1, and the limit on tokens and "
          "positions is {}",
          size, first, max_sequence_length);
    }
    tokens *= size;
  }
  std::vector<std::int32_t> ids(axes.size() * static_cast<std::size_t>(tokens));
  std::int32_t* id = ids.data();
  std::int64_t stride = tokens;
  for (const auto& [size, first] : axes) {
    stride /= size;
    for (std::int64_t token = 0; token < tokens; ++token) {
      *id++ = static_cast<std::int32_t>(first + token / stride % size);
    }
  }
  return ids;
}

/// The [2, patches] rows and columns for a vision tower's Axial plan, in the order in which the
/// Qwen-VL processors emit patches: frame by frame, and the patches of each merged token together.
/// With a merge size of 1 that is row by row, as in Pixtral and PaddleOCR-VL.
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

}  // namespace ropekit
