// MRoPE positions of a prompt that is given as text, image and video segments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ropekit/core/real.hpp"
#include "ropekit/positions/grid.hpp"
#include "ropekit/positions/multimodal_rules.hpp"

namespace ropekit {

/// A stretch of a prompt. Markers such as vision-start, and Qwen3-VL's timestamps, are text.
struct Segment {
  enum class Kind { text, image, video } kind{};
  std::int64_t tokens{};        ///< Of text.
  Grid grid{};                  ///< Of an image or video.
  double seconds_per_grid = 1;  ///< Of a video, under VideoTime::seconds.

  /// A segment of each kind; prompt_positions checks them.
  ROPEKIT_INLINE static constexpr Segment text(std::int64_t count) { return {Kind::text, count}; }
  ROPEKIT_INLINE static constexpr Segment image(Grid size) { return {Kind::image, 0, size}; }
  ROPEKIT_INLINE static constexpr Segment video(Grid size, double seconds = 1) {
    return {Kind::video, 0, size, seconds};
  }
};

/// One request's positions. Keep it with the request: `delta` differs from one to the next.
struct PromptPositions {
  /// [3, tokens]: time, height and width, for `Positions::axes(ids, 3)`. Padding gets 0.
  std::vector<std::int32_t> ids;
  /// The largest position plus one, less the number of unpadded tokens; see decode_position.
  std::int64_t delta = 0;
  /// The indices of the tokens that stand for image and for video features, in order.
  std::vector<std::int32_t> image_tokens, video_tokens;
};

namespace detail::inline ROPEKIT_ISA {

inline Status check_rules(const MultimodalRules& rules) {
  if (rules.video_time < VideoTime::frame_index || rules.video_time > VideoTime::separate_frames) {
    return argument_error("the rules' video_time is not set");
  }
  return {};
}

// The time of a frame after the start of its segment, at most just past the limit.
inline std::int64_t frame_time(const MultimodalRules& rules, const Segment& segment,
                               std::int64_t frame) {
  if (segment.kind == Segment::Kind::image || rules.video_time == VideoTime::frame_index) {
    return frame;
  }
  if (rules.video_time == VideoTime::separate_frames) {
    return frame * (max(segment.grid.height, segment.grid.width) / rules.spatial_merge_size);
  }
  // The model's own float32 steps: a product that lies beside a whole number may round to it.
  const Real step = Real(segment.seconds_per_grid, true) * rules.tokens_per_second;
  return static_cast<std::int64_t>(min((step * static_cast<double>(frame)).value, 0x1p32));
}

struct Extent {
  std::int64_t tokens, positions;
};

inline Result<Extent> extent_of(const MultimodalRules& rules, const Segment& segment) {
  if (segment.kind == Segment::Kind::text) {
    if (segment.tokens < 0 || segment.tokens > max_sequence_length) {
      return argument_error("a text segment has {} tokens; it must have from 0 to {}",
                            segment.tokens, max_sequence_length);
    }
    return Extent{segment.tokens, segment.tokens};
  }
  const std::int64_t merge = rules.spatial_merge_size;
  const auto patches = check_grid(segment.grid, rules.spatial_merge_size);
  ROPEKIT_TRY(patches);
  if (segment.kind == Segment::Kind::video && rules.video_time == VideoTime::seconds &&
      !(is_within(segment.seconds_per_grid, 0, 1e9) &&
        is_within(rules.tokens_per_second, 1e-9, 1e9))) {
    return argument_error(
        "seconds per grid is {} and tokens_per_second is {}; they must be from 0 and 1e-9 to 1e9",
        segment.seconds_per_grid, rules.tokens_per_second);
  }
  const std::int64_t side = max(segment.grid.height, segment.grid.width) / merge;
  const std::int64_t last = frame_time(rules, segment, segment.grid.frames - 1);
  const bool as_images =
      segment.kind == Segment::Kind::video && rules.video_time == VideoTime::separate_frames;
  return Extent{*patches / (merge * merge), as_images ? last + side : max(last + 1, side)};
}

// Writes the segment's tokens from index `token` on, counting from position `start`.
inline void place(const MultimodalRules& rules, const Segment& segment, std::int64_t token,
                  std::int64_t start, PromptPositions& out) {
  const std::size_t row_length = out.ids.size() / 3;
  const auto put = [&](std::int64_t time, std::int64_t height, std::int64_t width) {
    const auto at = static_cast<std::size_t>(token++);
    out.ids[at] = static_cast<std::int32_t>(start + time);
    out.ids[row_length + at] = static_cast<std::int32_t>(start + height);
    out.ids[2 * row_length + at] = static_cast<std::int32_t>(start + width);
  };
  if (segment.kind == Segment::Kind::text) {
    for (std::int64_t i = 0; i < segment.tokens; ++i) put(i, i, i);
    return;
  }
  const bool is_video = segment.kind == Segment::Kind::video;
  const std::int64_t rows = segment.grid.height / rules.spatial_merge_size;
  const std::int64_t columns = segment.grid.width / rules.spatial_merge_size;
  for (std::int64_t frame = 0; frame < segment.grid.frames; ++frame) {
    const std::int64_t time = frame_time(rules, segment, frame);
    const std::int64_t corner =
        is_video && rules.video_time == VideoTime::separate_frames ? time : 0;
    for (std::int64_t cell = 0; cell < rows * columns; ++cell) {
      (is_video ? out.video_tokens : out.image_tokens).push_back(static_cast<std::int32_t>(token));
      put(time, corner + cell / columns, corner + cell % columns);
    }
  }
}

}  // namespace detail::inline ROPEKIT_ISA

inline namespace ROPEKIT_ISA {

/// Text counts up on all axes; an image or video that starts at s puts its tokens at (s + time,
/// s + row, s + column); what follows starts at the largest position so far plus one.
/// Errors: a bad grid or count, or positions past `max_position`.
inline Result<PromptPositions> prompt_positions(const MultimodalRules& rules,
                                                std::span<const Segment> segments) {
  ROPEKIT_TRY(detail::check_rules(rules));
  std::vector<detail::Extent> starts{{0, 0}};
  for (const Segment& segment : segments) {
    const auto extent = detail::extent_of(rules, segment);
    ROPEKIT_TRY(extent);
    const detail::Extent end{starts.back().tokens + extent->tokens,
                             starts.back().positions + extent->positions};
    if (detail::max(end.tokens, end.positions) > max_sequence_length) {
      return detail::argument_error("segment {} overflows the limit of {} tokens or positions",
                                    starts.size() - 1, max_sequence_length);
    }
    starts.push_back(end);
  }
  PromptPositions out;
  out.ids.resize(static_cast<std::size_t>(3 * starts.back().tokens));
  out.delta = starts.back().positions - starts.back().tokens;
  for (std::size_t i = 0; i < segments.size(); ++i) {
    detail::place(rules, segments[i], starts[i].tokens, starts[i].positions, out);
  }
  return out;
}

/// The position, on all axes, of a generated token. `cache_position` counts the request's
/// unpadded tokens before it, evicted ones too. Error: the result is not from 0 to `max_position`.
constexpr Result<std::int64_t> decode_position(std::int64_t cache_position,
                                               std::int64_t delta) noexcept {
  std::int64_t position = 0;
  if (cache_position < 0 || detail::sum_overflows(cache_position, delta, position) ||
      position < 0 || position > max_position) {
    return detail::argument_error("cache position {} plus delta {} is outside 0 to {}",
                                  cache_position, delta, max_position);
  }
  return position;
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
