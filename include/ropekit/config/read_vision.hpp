// What a vision-language model adds to its text model: the rules of its prompts, and its tower.
#pragma once

#include <cstdint>

#include "ropekit/config/read_spec.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

inline MultimodalRules read_multimodal_rules(const Field& root, MultimodalRules rules) {
  const auto read_id = [&](const char* key, std::int64_t& id) {
    id = root[key].integer_or<std::int64_t>(id, 0, std::int64_t{1} << 53);
  };
  read_id("image_token_id", rules.image_token_id);
  read_id("video_token_id", rules.video_token_id);
  const Field vision = root["vision_config"];
  rules.spatial_merge_size =
      vision["spatial_merge_size"].integer_or(rules.spatial_merge_size, 1, 1024);
  if (const Field rate = vision["tokens_per_second"];
      rate && rules.video_time == VideoTime::seconds) {
    rules.tokens_per_second = rate.positive();
  }
  return rules;
}

// Fills a default Spec.
ROPEKIT_NOINLINE inline void read_tower(const Field& vision, const VisionFamily& family,
                                        Numerics numerics, Spec& spec) {
  if (!vision.is_object()) vision.refuse("an object");
  const Field block = vision.any("rope_scaling rope_parameters");
  if (const Field type = block.any("rope_type type");
      type && !is_among(type.name(), "axial default")) {
    type.refuse("axial", ErrorCode::unsupported);
  }
  const Field theta = block["rope_theta"] | vision["rope_theta"];
  const Field width = vision[family.width_key];
  spec.head_dim =
      divide_among_heads(width, vision.any("num_heads num_attention_heads"), family.tower);
  spec.theta = theta ? theta.positive() : 1e4;
  spec.pairing = Pairing::half;
  spec.axes = Axial{};
  spec.numerics = numerics;
  check_spec(spec, vision);
}

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA
