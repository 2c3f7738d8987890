// What a Model holds of multimodal positions. It stands apart so that readers need no more.
#pragma once

#include <cstdint>

namespace ropekit {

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

}  // namespace ropekit
