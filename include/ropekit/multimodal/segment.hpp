#pragma once

#include <cstdint>
#include <vector>

#include "ropekit/multimodal/grid.hpp"

namespace ropekit {

/// A stretch of a prompt. Markers such as vision-start, and Qwen3-VL's timestamps, are text, but
/// for those that the last two members take in.
struct Segment {
  enum class Kind { text, image, video, audio } kind{};
  std::int64_t tokens{};        ///< Of text or audio.
  Grid grid{};                  ///< Of an image or video.
  double seconds_per_grid = 1;  ///< Of a video, where time counts.
  /// The audio tokens mixed into a video. With any, the segment includes two markers at each end.
  std::int64_t audio_tokens{};
  /// Under VideoTime::canvas, `grid` is one frame's thumbnail. The segment includes a marker at
  /// each end of it and of each slice, a newline between rows of slices, and those that trail.
  struct Slices {
    Grid each{};
    std::int64_t rows{}, columns{}, trailing_newlines{};
  } slices{};

  /// A segment of each kind; prompt_positions checks them.
  static constexpr Segment text(std::int64_t count) { return {Kind::text, count}; }
  static constexpr Segment audio(std::int64_t count) { return {Kind::audio, count}; }
  static constexpr Segment image(Grid size) { return {Kind::image, 0, size}; }
  static constexpr Segment video(Grid size, double seconds = 1) {
    return {Kind::video, 0, size, seconds};
  }
};

/// One request's positions. Keep it with the request: `delta` differs from one to the next.
struct PromptPositions {
  /// [3, tokens]: time, height and width, for `Positions::axes(ids, 3)`. Padding gets 0.
  std::vector<std::int32_t> ids;
  /// The largest position plus one, less the number of unpadded tokens; see decode_position.
  std::int64_t delta = 0;
  /// The indices of the tokens that stand for image, video and audio features, in order.
  std::vector<std::int32_t> image_tokens, video_tokens, audio_tokens{};
  /// Under VideoTime::merged_audio `ids` is empty, and these are for `Positions::fractional`.
  std::vector<float> fractional_ids{};
  /// Then a generated token lies this much, less than 1, past its decode_position.
  double delta_fraction = 0;
};

}  // namespace ropekit
