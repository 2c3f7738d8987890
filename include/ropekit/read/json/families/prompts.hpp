// The models whose positions ropekit builds, with the defaults of their keys.
#pragma once

#include <cstdint>
#include <string_view>

#include "ropekit/multimodal/multimodal_rules.hpp"
#include "ropekit/read/json/family.hpp"

namespace ropekit::detail::config {

struct PromptFamily {
  std::string_view names{};
  MultimodalRules rules{};
  std::string_view tower{};  // its row among the families; empty if it has no RoPE
  Sizes tower_sizes{};
};

constexpr MultimodalRules by_frames(std::int64_t image_token, std::int64_t video_token) {
  return {.video_time = VideoTime::separate_frames,
          .image_token_id = image_token,
          .video_token_id = video_token};
}

constexpr MultimodalRules like_glm(std::int64_t image_token, std::int64_t video_start) {
  MultimodalRules rules = by_frames(image_token, image_token + 1);
  rules.video_start_token_id = video_start;
  rules.video_end_token_id = video_start + 1;
  return rules;
}

constexpr MultimodalRules like_omni(VideoTime time) {
  return {.video_time = time,
          .tokens_per_second = 25,
          .image_token_id = 151655,
          .video_token_id = 151656,
          .audio_token_id = 151646,
          .audio_start_token_id = 151647};
}

inline constexpr std::string_view usual_tower = "qwen2_5_vl_vision";

// clang-format off
inline constexpr PromptFamily prompt_families[] = {
    {"qwen2_vl",
     {.video_time = VideoTime::frame_index, .image_token_id = 151655, .video_token_id = 151656},
     "qwen2_vl_vision", {1280, 16}},
    {"qwen2_5_vl",
     {.video_time = VideoTime::seconds, .tokens_per_second = 4, .image_token_id = 151655,
      .video_token_id = 151656},
     usual_tower, {3584, 16}},
    {"qwen3_vl qwen3_vl_moe cosmos3_omni", by_frames(151655, 151656), usual_tower, {1152, 16}},
    {"qwen3_5 qwen3_5_moe qwen4 qwen4_exp qwen4_moe", by_frames(248056, 248057), usual_tower,
     {1152, 16}},
    {"cohere_compass", by_frames(255031, 255032), usual_tower, {1152, 16}},
    {"cosmos3_edge", by_frames(19, 18)},
    {"glm4v", like_glm(151343, 151341), usual_tower, {1536, 12}},
    {"glm4v_moe", like_glm(151363, 151341), usual_tower, {1536, 12}},
    {"glm46v", like_glm(151343, 151361), usual_tower, {1536, 12}},
    {"glm_ocr", like_glm(59280, 59258), usual_tower, {1024, 16}},
    {"paddleocr_vl",
     {.video_time = VideoTime::frame_index, .image_token_id = 100295, .video_token_id = 100296},
     usual_tower, {1152, 16}},
    {"ernie4_5_vl_moe",
     {.video_time = VideoTime::frame_index, .image_token_id = 100295, .video_token_id = 103367,
      .temporal_merge_size = 2},
     usual_tower, {1280, 16}},
    {"hy_v4_vl",
     {.video_time = VideoTime::diagonal_frames, .image_token_id = 120120,
      .video_token_id = 120124}},
    {"minicpmv4_7", {.video_time = VideoTime::canvas, .spatial_merge_size = 4}},
    {"qwen2_5_omni qwen2_5_omni_thinker", like_omni(VideoTime::chunked_audio), usual_tower,
     {3584, 16}},
    {"qwen3_omni_moe qwen3_omni_moe_thinker", like_omni(VideoTime::merged_audio), usual_tower,
     {1152, 16}},
};
// clang-format on

}  // namespace ropekit::detail::config
