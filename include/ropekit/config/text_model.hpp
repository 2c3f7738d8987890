// Finds the text model in a config, and its family.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/config/families.hpp"
#include "ropekit/config/field.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

struct TextModel {
  Field config;
  std::vector<Field> wrappers{};  // from the outside in
  std::string type{};
  const Family* family = &unknown_family;

  bool has(Quirk quirk) const { return family->quirk == quirk; }

  TextModel of_local_layers() const {
    return {config, wrappers, type,
            family->local_family != nullptr ? family->local_family : family};
  }

  Field length_field() const {
    return config.any("max_position_embeddings n_positions max_seq_len model_max_length");
  }
  std::int64_t length() const {
    return length_field().integer_or<std::int64_t>(family->sizes.length, 1, max_sequence_length);
  }
};

inline bool is_rope_key(std::string_view key) {
  return has_word(key, "rope mrope xdrope rotary yarn ntk");
}

// Keys that change the rotation without naming it.
inline bool is_position_key(std::string_view key) {
  return has_word(key, "neox nope xpos alibi") || key.starts_with("dual_chunk") ||
         is_among(key,
                  "position_embedding_type position_encoding_type positional_encoding pos_emb");
}

inline bool shows_rope(const Field& config) {
  for (const auto& member : config.json().items()) {
    if (is_rope_key(member.key()) && flag_in(member.value()) != false) return true;
  }
  return false;
}

inline void check_unknown_family(const TextModel& model) {
  const Field& config = model.config;
  const std::string subject = model.type.empty()
                                  ? message("{} is missing", config["model_type"].path())
                                  : message("model_type \"{}\" is not known", model.type);
  const auto refuse = [&](const std::string& reason) {
    config.report().fail(ErrorCode::unsupported, message("{}, and {}", subject, reason));
  };
  if (!shows_rope(config)) refuse("the config has no rope_theta or other sign of RoPE");
  if (const Field alibi = config["alibi"]; alibi && alibi.flag()) refuse("alibi is true");
  if (config["qk_rope_head_dim"]) {
    refuse("qk_rope_head_dim means latent attention, for which Llama's conventions do not hold");
  }
  config.report().warn(subject +
                       "; assuming Llama's conventions: half pairing, one position axis, and the "
                       "same rotation in every layer");
}

// A config without a model_type keeps the family of its wrapper.
inline void read_model_type(TextModel& model) {
  const Field type = model.config["model_type"];
  if (!type || type.name().empty()) {
    if (const Family* const row = find_row(families, model.type, &Family::wrappers)) {
      model.family = row;
    }
    return;
  }
  const Family* row = find_row(families, type.name());
  if (row == nullptr) row = &unknown_family;
  // A wrapper with several axes has them even if its text config goes by a plain model's name.
  if (model.family->axes.layout != AxisRule::text && row->axes.layout == AxisRule::text) return;
  model.type = type.name();
  model.family = row;
}

inline TextModel find_text_model(const Field& root) {
  TextModel model{root};
  for (;;) {
    read_model_type(model);
    const Field inner = model.config.any(
        "text_config thinker_config vlm_config llm_config language_config decoder decoder_config "
        "llm_cfg");
    if (!inner || !root.report().status()) break;
    if (!inner.is_object() || model.wrappers.size() == max_json_depth) {
      inner.refuse("an object that holds the text model's config");
      break;
    }
    model.wrappers.push_back(model.config);
    model.config = inner;
  }
  if (model.family == &unknown_family) check_unknown_family(model);
  if (!model.family->refusal.empty()) {
    root.report().fail(ErrorCode::unsupported, message("model_type \"{}\" is not supported: {}",
                                                       model.type, model.family->refusal.data()));
  }
  return model;
}

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA
