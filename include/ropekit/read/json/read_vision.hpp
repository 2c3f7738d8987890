// What a vision-language model adds to its text model: the rules of its prompts, and its tower.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ropekit/read/json/families/prompts.hpp"
#include "ropekit/read/json/read_spec.hpp"

namespace ropekit::detail::config {

// Null if there is none.
inline const PromptFamily* find_prompt_family(std::string_view model_type) {
  for (const PromptFamily& row : prompt_families) {
    if (is_among(model_type, row.names)) return &row;
  }
  return nullptr;
}

// `config` holds the vision_config.
inline MultimodalRules read_multimodal_rules(const Field& config, MultimodalRules rules) {
  const auto read_id = [&](std::string_view keys, std::int64_t& id) {
    if (const Field given = config.any(keys)) id = given.integer<std::int64_t>(0, 1LL << 53);
  };
  const Field vision = config["vision_config"];
  read_id("image_token_id image_token_index", rules.image_token_id);
  read_id("video_token_id video_token_index", rules.video_token_id);
  if (rules.video_time == VideoTime::canvas) {
    read_id("image_start_id", rules.image_start_id);
    read_id("image_end_id", rules.image_end_id);
    read_id("slice_start_id", rules.slice_start_id);
    read_id("slice_end_id", rules.slice_end_id);
    read_id("newline_id", rules.newline_id);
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
    read_id("video_start_token_id", rules.video_start_token_id);
    read_id("video_end_token_id", rules.video_end_token_id);
  }
  if (rules.video_time == VideoTime::seconds) {
    rules.tokens_per_second = positive_or(vision["tokens_per_second"], rules.tokens_per_second);
  }
  if (rules.audio_token_id >= 0) {
    read_id("audio_token_id audio_token_index", rules.audio_token_id);
    read_id("audio_start_token_id", rules.audio_start_token_id);
    rules.tokens_per_second =
        positive_or(config["position_id_per_seconds"], rules.tokens_per_second);
    rules.seconds_per_chunk = positive_or(config["seconds_per_chunk"], rules.seconds_per_chunk);
    rules.audio_window =
        config["audio_config"]["n_window"].integer_or(rules.audio_window, 1, 1 << 24);
  }
  return rules;
}

// The tower's row: the one that its model names, or its own model type.
inline std::optional<Family> find_tower(const Field& vision, const PromptFamily* model,
                                        const Family& text) {
  const bool is_native = text.own_scaling == params_json_scaling;
  const Family* const row = find_family(model != nullptr ? std::string(model->tower)
                                        : is_native      ? "pixtral"
                                                         : as_written(vision["model_type"]));
  if (row == nullptr || !row->axes.is_for_patches()) return std::nullopt;
  Family tower = *row;
  if (model != nullptr) tower.sizes = model->tower_sizes;
  if (is_native) tower.pairing = text.pairing;
  return tower;
}

// Fills a default Spec.
inline void read_tower(const Field& vision, const Family& family, Numerics numerics, Spec& spec) {
  if (!vision.is_object()) vision.refuse("an object");
  const TextModel tower{vision, {}, std::string(words_of(family.names)[0]), &family};
  const LayerKind layers{Layer::global, find_block(tower, vision[""], Layer::global)};
  if (const Field type = layers.block.type(); type && !is_among(type.name(), "axial default")) {
    type.refuse("axial", ErrorCode::unsupported);
  }
  const auto options = std::make_unique<LoadOptions>();  // 8 KB, and threads may have little stack
  options->numerics = numerics;
  read_spec(tower, layers, 0, read_head_dim(tower, Layer::global), *options, spec);
  check_spec(spec, vision);
}

}  // namespace ropekit::detail::config
