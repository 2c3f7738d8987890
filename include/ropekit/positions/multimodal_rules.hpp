#pragma once

#include <cstdint>

namespace ropekit {

/// Where the frames of a video lie on the time axis.
enum class VideoTime {
  frame_index = 1,  ///< Frame f lies at f (Qwen2-VL).
  seconds,          ///< At floor(f x (seconds x tokens_per_second)), in float32 (Qwen2.5-VL).
  separate_frames,  ///< Each frame is an image of its own, with text between (Qwen3-VL).
};

/// How a vision-language model turns a prompt into positions. load_config fills it in.
struct MultimodalRules {
  VideoTime video_time{};
  int spatial_merge_size = 2;        ///< Patches along each side of one token.
  double tokens_per_second{};        ///< For VideoTime::seconds.
  std::int64_t image_token_id = -1;  ///< The id that stands for an image feature in a Prompt.
  std::int64_t video_token_id = -1;  ///< The same for video.
};

}  // namespace ropekit
