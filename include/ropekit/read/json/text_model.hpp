// Finds the text model in a config, and its family.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/read/json/families.hpp"

namespace ropekit::detail::config {

struct TextModel {
  Field config;
  std::vector<Field> wrappers{};  // from the outside in
  std::string type{};
  const Family* family = &unknown_family;

  bool has(Quirk quirk) const { return family->quirks.has(quirk); }
  // For messages.
  std::string title() const {
    return type.empty() ? "a config without a model_type" : '"' + type + '"';
  }

  TextModel of_local_layers() const {
    return {config, wrappers, type,
            family->local_family != nullptr ? family->local_family : family};
  }

  Field length_field() const { return config.any(family->length_key); }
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
                  "position_embedding_type position_encoding_type positional_encoding pos_emb "
                  "theta freq_base attn_factor extrapolation_factor");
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
    config.report().fail(
        ErrorCode::unsupported,
        message("{}, and {}. To read it as a known type, give --like TYPE", subject, reason));
  };
  if (!shows_rope(config)) refuse("the config has no rope_theta or other sign of RoPE");
  if (const Field alibi = config["alibi"]; alibi && alibi.flag()) refuse("alibi is true");
  if (const Field axes = config.any("axes_dims_rope rope_axes_dim axes_dim_rope axes_dims")) {
    refuse(axes.path() + " means a diffusion transformer, which needs its _class_name");
  }
  if (config["qk_rope_head_dim"]) {
    refuse("qk_rope_head_dim means latent attention, for which Llama's conventions do not hold");
  }
  config.report().doubt(subject +
                            ", so Llama's conventions are only a guess: half pairing, one position "
                            "axis, and the same rotation in every layer",
                        {.setting = Override::like});
}

inline std::string as_written(const Field& name) {
  name.mark_consumed();
  return name.is_string() ? printable(name.json().get_ref<const std::string&>()) : "";
}

// "DeepseekV3ForCausalLM" names "deepseek_v3".
inline const Family* family_named_by_class(std::string name) {
  const auto bare = [](std::string text) {
    std::erase_if(text, [](char c) { return c == '_' || c == '-'; });
    return lower_case(text);
  };
  for (const char* ending : {"For", "LMHeadModel", "Model"}) {
    name = name.substr(0, name.find(ending));
  }
  for (const std::string_view prefix : {"Eagle3", "Eagle"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  return first_family(
      [&](const Family& row) { return is_among(bare(name), bare(std::string(row.names))); });
}

inline const Family* family_with_signature(const Field& config) {
  return first_family([&](const Family& row) {
    const std::vector<std::string_view> keys = words_of(row.signature);
    return !keys.empty() && std::all_of(keys.begin(), keys.end(), [&](std::string_view key) {
      return static_cast<bool>(config[key]);
    });
  });
}

// A config that names no model keeps the family of its wrapper.
inline void read_model_type(TextModel& model) {
  const Field& config = model.config;
  const std::string architecture = as_written(config["architectures"].at(0));
  std::string type = config["model_type"] ? config["model_type"].name() : "";
  if (type.empty()) type = as_written(config["_class_name"]);
  const Family* row = find_family(architecture, &Family::architectures);
  if (row == nullptr) row = find_family(type);
  // That is what vLLM calls a params.json.
  if (row == nullptr && model.wrappers.empty() && (type.empty() || type == "transformer")) {
    row = family_with_signature(config);
    if (row != nullptr) type.clear();
  }
  if (row == nullptr) row = family_named_by_class(architecture);
  if (row == nullptr && type.empty()) {
    if (const Family* const implied = find_family(model.type, &Family::wrappers)) {
      model.family = implied;
    }
    return;
  }
  if (row == nullptr) row = &unknown_family;
  // A wrapper with several axes has them even if its text config goes by a plain model's name.
  const auto has_axes = [](const Family& family) {
    return family.axes.layout != AxisRule::text && !family.axes.needs_sections &&
           !family.axes.is_for_patches();
  };
  const bool is_refused = !model.family->refusal.empty() && model.family->variant.key.empty();
  if (is_refused || (has_axes(*model.family) && !has_axes(*row))) return;
  model.type = type.empty() ? std::string(words_of(row->names)[0]) : type;
  model.family = row;
}

inline bool is_variant(const Field& config, const Variant& variant) {
  for (const std::string_view key : words_of(variant.key)) {
    const Field field = config[key] | config.any("rope_scaling rope_parameters")[key];
    if (!field) continue;
    const std::string value = field.is_string()                ? name_in(field.json())
                              : flag_in(field.json()) == false ? "off"
                                                               : "on";
    if (value == variant.value) return true;
    if (value == "off") field.mark_consumed();
  }
  return false;
}

inline void check_supported(const TextModel& model) {
  const auto refuse = [&](const std::string& reason) {
    model.config.report().fail(ErrorCode::unsupported,
                               message("{} is not supported: {}", model.title(), reason));
  };
  if (!model.family->refusal.empty()) refuse(std::string(model.family->refusal));
  if (model.family != &unknown_family) return;
  if (model.config["_class_name"] && !model.config["model_type"]) {
    refuse("it is a class of diffusers that has no RoPE, or none that ropekit knows");
  }
  check_unknown_family(model);
}

inline void read_as(const std::string& type, TextModel& model) {
  const Family* row = find_family(type);
  if (row == nullptr) row = find_family(type, &Family::wrappers);
  if (row == nullptr) {
    return model.config.report().fail(
        ErrorCode::invalid_argument,
        message("--like is \"{}\", which is no model type of docs/models.md", printable(type)));
  }
  model.type = type;
  model.family = row;
}

// `like` is empty, or the type to read it as.
inline TextModel find_text_model(const Field& root, const std::string& like) {
  TextModel model{root};
  for (;;) {
    read_model_type(model);
    if (!like.empty()) read_as(like, model);
    const Field own = model.config.any(model.family->inner_key);
    const Field inner = own.is_object() ? own
                                        : model.config.any(
                                              "text_config thinker_config vlm_config llm_config "
                                              "language_config decoder decoder_config llm_cfg "
                                              "transformer_layer_config");
    if (!inner || !root.report().status()) break;
    if (!inner.is_object() || model.wrappers.size() == max_json_depth) {
      inner.refuse("an object that holds the text model's config");
      break;
    }
    model.wrappers.push_back(model.config);
    model.config = inner;
  }
  while (is_variant(model.config, model.family->variant)) {
    model.family = model.family->variant.family;
  }
  check_supported(model);
  return model;
}

}  // namespace ropekit::detail::config
