// What a vision-language model adds to its text model: the rules of its prompts, and its tower.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ropekit/multimodal/rules.hpp"
#include "ropekit/read/json/text_model.hpp"

namespace ropekit::detail::config {

// A model whose positions ropekit builds, with the defaults of its keys.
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

// `config` holds the vision_config.
inline MultimodalRules read_multimodal_rules(const Field& config, MultimodalRules rules) {
  const auto read_id = [&](const KeyList& keys, std::int64_t& id) {
    if (const Field given = config.any(keys)) id = given.integer<std::int64_t>(0, 1LL << 53);
  };
  const Field vision = config["vision_config"];
  read_id({"image_token_id", "image_token_index"}, rules.image_token_id);
  read_id({"video_token_id", "video_token_index"}, rules.video_token_id);
  if (rules.video_time == VideoTime::canvas) {
    read_id({"image_start_id"}, rules.image_start_id);
    read_id({"image_end_id"}, rules.image_end_id);
    read_id({"slice_start_id"}, rules.slice_start_id);
    read_id({"slice_end_id"}, rules.slice_end_id);
    read_id({"newline_id"}, rules.newline_id);
    if (const Field mode = config["downsample_mode"]; mode && mode.name() == "4x") {
      rules.spatial_merge_size = 2;
    }
    return rules;
  }
  rules.spatial_merge_size =
      vision["spatial_merge_size"].integer_or(rules.spatial_merge_size, 1, 1024);
  if (rules.temporal_merge_size > 1) {
    rules.temporal_merge_size =
        vision["temporal_merge_size"].integer_or(rules.temporal_merge_size, 1, 1024);
  }
  if (rules.video_start_token_id >= 0) {
    read_id({"video_start_token_id"}, rules.video_start_token_id);
    read_id({"video_end_token_id"}, rules.video_end_token_id);
  }
  if (rules.video_time == VideoTime::seconds) {
    rules.tokens_per_second = vision["tokens_per_second"].positive_or(rules.tokens_per_second);
  }
  if (rules.audio_token_id >= 0) {
    read_id({"audio_token_id", "audio_token_index"}, rules.audio_token_id);
    read_id({"audio_start_token_id"}, rules.audio_start_token_id);
    rules.tokens_per_second =
        config["position_id_per_seconds"].positive_or(rules.tokens_per_second);
    rules.seconds_per_chunk = config["seconds_per_chunk"].positive_or(rules.seconds_per_chunk);
    rules.audio_window =
        config["audio_config"]["n_window"].integer_or(rules.audio_window, 1, 1 << 24);
  }
  return rules;
}

// The tower's family: the one that its model names, or that of its own model type.
inline std::optional<Family> find_tower(const Field& vision, const PromptFamily* model,
                                        const Draft& text) {
  if (model == nullptr && text.tower) return text.tower;
  const Family* const row =
      find_family(model != nullptr ? std::string(model->tower) : vision["model_type"].as_written());
  if (row == nullptr || row->axes.layout != Axes::patches) return std::nullopt;
  Family tower = *row;
  if (model != nullptr) tower.sizes = model->tower_sizes;
  return tower;
}

// Fills a default Spec.
inline void read_tower(Draft& tower, Numerics numerics, Spec& spec) {
  if (!tower.config.is_object()) tower.config.refuse("an object");
  const SpecSource source = find_source(tower, Layer::global);
  if (const Field type = source.block.type(); type && !is_among(type.name(), "axial default")) {
    type.refuse("axial", ErrorCode::unsupported);
  }
  read_spec(source, read_head_dim(source), {.numerics = numerics}, /*takes_overrides=*/false, spec);
  check_spec(spec, tower.config);
  accept_restatements(tower, spec);
}

}  // namespace ropekit::detail::config
