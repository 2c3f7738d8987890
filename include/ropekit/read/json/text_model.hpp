// Finds the text model in a config, and its family in the tables.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "ropekit/read/json/families/diffusion.hpp"
#include "ropekit/read/json/families/engines.hpp"
#include "ropekit/read/json/families/formats.hpp"
#include "ropekit/read/json/families/latent.hpp"
#include "ropekit/read/json/families/layered.hpp"
#include "ropekit/read/json/families/local_rope.hpp"
#include "ropekit/read/json/families/several_axes.hpp"
#include "ropekit/read/json/families/uniform.hpp"
#include "ropekit/read/other_formats.hpp"

namespace ropekit::detail::config {

// A test writes docs/models.md from these tables.
inline constexpr std::span<const Family> family_tables[] = {
    uniform_families,      layered_families,   local_rope_families, latent_families,
    several_axes_families, drafts_and_formats, engine_formats,      diffusion_families};

// Null if there is none.
inline const Family* find_family(std::string_view name,
                                 std::string_view Family::*column = &Family::names) {
  for (const std::span<const Family> table : family_tables) {
    for (const Family& row : table) {
      if (is_among(name, row.*column)) return &row;
    }
  }
  return nullptr;
}

inline bool shows_rope(const Field& config) {
  const auto members = config.json().items();
  return std::any_of(members.begin(), members.end(), [](const auto& member) {
    return is_rope_key(member.key()) && flag_in(member.value()).value_or(true);
  });
}

// Only the lenient policy reads on, and only where Llama's conventions may hold.
inline void read_unknown_type(Draft& d) {
  if (d["_class_name"] && !d["model_type"]) {
    d.refuse("it is a class of diffusers that has no RoPE, or none that ropekit knows");
  }
  const std::string subject = d.type.empty() ? message("{} is missing", d["model_type"].path())
                                             : message("model_type {} is not known", d.title());
  const auto refuse = [&](const std::string& reason) {
    d.report().fail(
        ErrorCode::unsupported,
        message("{}, and {}. To read it as a known type, give --like TYPE", subject, reason));
  };
  if (!shows_rope(d.config)) refuse("the config has no rope_theta or other sign of RoPE");
  if (d["alibi"].flag_or(false)) refuse("alibi is true");
  if (const Field axes =
          d.config.any({"axes_dims_rope", "rope_axes_dim", "axes_dim_rope", "axes_dims"})) {
    refuse(axes.path() + " means a diffusion transformer, which needs its _class_name");
  }
  if (d["qk_rope_head_dim"]) {
    refuse("qk_rope_head_dim means latent attention, for which Llama's conventions do not hold");
  }
  d.report().doubt(subject +
                       ", so Llama's conventions are only a guess: half pairing, one position "
                       "axis, and the same rotation in every layer",
                   {.setting = Override::like});
  d.head_dim.keys = {"head_dim", "attention_head_dim", "kv_channels"};
  d.theta.keys = {"rope_theta", "rotary_emb_base", "rope_embedding_base"};
  d.fraction.keys = {"partial_rotary_factor", "rotary_pct"};
  d.width.keys = {"rotary_dim"};
}

inline constexpr Family unknown_family{.dims = front(1), .read = read_unknown_type};

// "DeepseekV3ForCausalLM" names "deepseek_v3". Empty if the class names no known type.
inline std::string_view type_named_by_class(std::string name) {
  for (const char* ending : {"For", "LMHeadModel", "Model"}) {
    name = name.substr(0, name.find(ending));
  }
  for (const std::string_view prefix : {"Eagle3", "Eagle"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  for (const std::span<const Family> table : family_tables) {
    for (const Family& row : table) {
      for (const std::string_view type : words_of(row.names)) {
        if (has_same_letters(name, type)) return type;
      }
    }
  }
  return {};
}

inline bool has_several_axes(const Family& family) {
  const Axes& axes = family.axes;
  return axes.layout != Axes::text && axes.layout != Axes::patches && !axes.is_optional;
}

// Steps from the family of a wrapper to that of the config in it, and updates `text.type`. A config
// that names no model keeps the family of its wrapper.
inline const Family* identify(TextConfig& text, const Family* wrapper) {
  const Field& config = text.config;
  const std::string model_class = config["architectures"].at(0).as_written();
  std::string type = config["model_type"] ? config["model_type"].name() : "";
  if (type.empty()) type = config["_class_name"].as_written();
  const Family* row = find_family(model_class, &Family::classes);
  if (row == nullptr) row = find_family(type);
  // vLLM gives a params.json the type "transformer".
  if (row == nullptr && text.wrappers.empty() && (type.empty() || type == "transformer")) {
    row = find_family(native_format_of(config));
    if (row != nullptr) type.clear();
  }
  if (row == nullptr) {
    const std::string_view named = type_named_by_class(model_class);
    row = find_family(named);
    if (type.empty()) type = named;
  }
  if (row == nullptr && type.empty()) {
    const Family* const implied = find_family(text.type, &Family::wrappers);
    return implied != nullptr ? implied : wrapper;
  }
  if (row == nullptr) row = &unknown_family;
  // A wrapper with several axes has them even if its text config goes by a plain model's name.
  if (!wrapper->refusal.empty() || (has_several_axes(*wrapper) && !has_several_axes(*row))) {
    return wrapper;
  }
  text.type = type.empty() ? std::string(words_of(row->names)[0]) : type;
  return row;
}

// Some of these formats would pass for a config whose sizes are all defaults.
inline void refuse_other_formats(const Field& root) {
  const bool is_config = root.peek("model_type") || root.peek("architectures") || root.peek("dim");
  for (const OtherFormat& format : other_formats) {
    const KeyList keys = words_of(format.keys);
    if (keys.empty() || (is_config && keys[0] != "model_type")) continue;
    const auto is_given = [&](std::string_view key) { return root.json().contains(key); };
    if (!std::all_of(keys.begin(), keys.end(), is_given)) continue;
    root.report().fail(ErrorCode::unsupported, "it is " + format.refusal());
  }
}

// `like` is empty, or the model type to read the config as.
inline Draft find_text_model(const Field& root, const std::string& like) {
  const Family* chosen = find_family(like);
  if (chosen == nullptr) chosen = find_family(like, &Family::wrappers);
  if (chosen == nullptr && !like.empty()) {
    root.report().fail(
        ErrorCode::invalid_argument,
        message("--like is \"{}\", which is no model type of docs/models.md", printable(like)));
  }
  refuse_other_formats(root);
  TextConfig text{root};
  const Family* family = &unknown_family;
  while (true) {
    family = identify(text, family);
    if (chosen != nullptr) {
      family = chosen;
      text.type = like;
    }
    Field inner = text.config.any(own_text_keys(*family));
    if (!inner.is_object()) {
      inner = text.config.any({"text_config", "thinker_config", "vlm_config", "llm_config",
                               "language_config", "decoder", "decoder_config", "llm_cfg",
                               "transformer_layer_config"});
    }
    if (inner && (!inner.is_object() || text.wrappers.size() == max_json_depth)) {
      inner.refuse("an object that holds the text model's config");
    }
    if (!inner || !root.report().status()) break;
    text.wrappers.push_back(std::exchange(text.config, inner));
  }
  Draft draft(text, *family);
  read_mlx_pairing(draft);
  return draft;
}

}  // namespace ropekit::detail::config
