// The rule that any key which may bear on the rotation is obeyed or warned of. A key that only
// restates what the plans do counts as obeyed.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/config/read_layer_specs.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

inline constexpr std::string_view top_level_keys =
    "rope_theta rope_scaling rope_parameters partial_rotary_factor rope_local_base_freq "
    "rotary_dim rotary_pct rotary_emb_base no_rope_layers layer_rope_theta";

inline std::string block_keys() {
  std::string keys = "rope_type type rope_theta mrope_section mrope_interleaved short_mscale";
  Scaling::for_each_type([&]<class T>(const T& scheme) {
    Scheme<T>::keys(scheme, [&](const char* key, const auto& /*value*/, Key /*need*/) {
      keys.append(" ").append(key);
    });
  });
  return keys;
}

// Of a key that switches RoPE on or off as a whole.
inline std::optional<bool> says_it_rotates(std::string_view key, const Json& value) {
  if (is_among(key, "rotary use_rope use_rotary_pos_emb")) return flag_in(value);
  if (has_word(key, "nope") && value.is_boolean()) return !value.get<bool>();
  if (is_position_key(key) && key.starts_with("pos") && value.is_string()) {
    return is_rope_key(name_in(value));
  }
  return std::nullopt;
}

// A list with a value for each layer, and perhaps for a few prediction heads, not all the same.
inline bool varies_by_layer(std::string_view key, const Json& value, std::size_t layers) {
  if (!value.is_array() || value.size() < layers || value.size() > layers + 4) return false;
  const bool is_of_layers = has_word(key, "layer layers pattern layout flags attn attention");
  const bool is_harmless = has_word(key,
                                    "mlp moe ffn expert experts heads size sizes ids idxs "
                                    "indices indexes sparsity norm gate gating swiglu kv");
  return is_of_layers && !is_harmless && std::any_of(value.begin(), value.end(), [&](auto& entry) {
           return !is_same(entry, value[0]);
         });
}

inline bool agrees_with(const TextModel& model, std::string_view key, const Json& value,
                        const Spec& spec) {
  const auto number = number_in(value);
  if (is_among(key, "partial_rotary_factor rotary_pct rope_pct") && number &&
      is_within(*number, 0, 1)) {
    const bool is_latent = model.family->window.place == Window::latent;
    return share_of(spec.head_dim, *number) == spec.rotary_dim || (is_latent && number == 1) ||
           scheme_value(spec.scaling, key) == number;
  }
  if (key.ends_with("rope_theta") || key == "rotary_emb_base") return number == spec.theta;
  if (is_among(key, "rotary_dim rotary_emb_dim attn_rotary_emb qk_rope_head_dim")) {
    return number == spec.rotary_dim;
  }
  if (is_among(key, "rope_interleave rope_interleaved rope_traditional")) {
    return flag_in(value) == (spec.pairing == Pairing::adjacent);
  }
  if (is_among(key, "mrope_interleaved interleaved")) {
    return flag_in(value) == spec.axes.holds<Interleaved>();
  }
  if (has_word(key, "neox")) return flag_in(value) == (spec.pairing == Pairing::half);
  if (key == "qk_nope_head_dim") return number == spec.rotary_offset;
  if (const std::optional<bool> rotates = says_it_rotates(key, value)) return *rotates;
  if (is_among(key, "use_mrope use_dynamic_ntk") || has_word(key, "alibi xpos")) {
    return flag_in(value) == false;
  }
  if (key == "rope_type" && value.is_string()) return value == scheme_name(spec.scaling);
  return key == "original_max_position_embeddings" &&
         (scheme_name(spec.scaling) == "default" || number == scheme_value(spec.scaling, key));
}

class StrayKeys {
 public:
  StrayKeys(const TextModel& model, const ConfigSpecs& read)
      : model_(model), specs_(read.specs), layers_(read.layers.size()) {}

  void check_top_level(const Field& config) const {
    for (const auto& member : config.json().items()) {
      const std::string& key = member.key();
      if (config.report().is_full()) return;
      const bool is_misplaced = is_among(key, block_keys_) &&
                                !is_among(key, "type alpha rope_theta partial_rotary_factor") &&
                                !key.ends_with("max_position_embeddings");
      const std::string hint = is_misplaced ? "; it belongs in rope_scaling or rope_parameters"
                                            : did_you_mean(key, top_level_keys);
      if (is_rope_key(key) || is_position_key(key) || !hint.empty() ||
          is_layer_list(key, member.value())) {
        check(config[key], key, hint);
      }
    }
  }

  // MPT and DBRX keep their attention's keys in an object.
  void check_attention(const Field& attention) const {
    if (!attention.is_object()) return;
    for (const auto& member : attention.json().items()) {
      const std::string& key = member.key();
      if (is_rope_key(key) || is_position_key(key)) check(attention[key], key, "");
    }
  }

  // A wrapper may repeat the text config's keys.
  void check_wrapper(const Field& wrapper) const {
    for (const auto& member : wrapper.json().items()) {
      const std::string& key = member.key();
      if (wrapper.report().is_full()) return;
      // Its other RoPE keys are those of a tower.
      const bool is_for_text = is_among(key, top_level_keys) || key == "mrope_section" ||
                               is_position_key(key) || !did_you_mean(key, top_level_keys).empty();
      if (!is_for_text) continue;
      const Field inner =
          is_among(key, "rope_scaling rope_parameters")
              ? model_.config.any("rope_scaling rope_parameters")
              : model_.config[key] | model_.config.any("rope_scaling rope_parameters")[key];
      if (inner && restates(member.value(), inner.json())) continue;
      check(wrapper[key], key, message("; the text model reads {}", model_.config[key].path()));
    }
  }

  void check_block(const Field& block) const {
    if (!block.is_object()) return;
    for (const auto& member : block.json().items()) {
      const std::string& key = member.key();
      if (block.report().is_full()) return;
      const bool is_entry = layer_named(key) && member.value().is_object();
      // Scaling Q by its position is the engine's job, and Ministral repeats the length here.
      if (is_entry || is_among(key, "llama_4_scaling_beta max_position_embeddings")) continue;
      if (const Field field = block[key]; !field || field.is_consumed()) continue;
      const bool lacks_scheme = key == "factor" && !block.any("rope_type type");
      check(block[key], key,
            lacks_scheme ? "; the block has no rope_type" : did_you_mean(key, block_keys_));
    }
  }

  void check(const Field& field, std::string_view key, const std::string& hint) const {
    // Sparse-attention indexers are the engine's job.
    if (!field || field.is_consumed() || key.starts_with("index")) return;
    if (is_among(key, model_.family->harmless_keys)) return;
    if (field.json().is_structured() && field.size() == 0) return;
    const auto agrees = [&](const Spec& spec) {
      return agrees_with(model_, key, field.json(), spec);
    };
    // The first few are enough, and a model may have a theta for each of its layers.
    const auto end = specs_.begin() + min<std::ptrdiff_t>(std::ssize(specs_), 8);
    if (std::any_of(specs_.begin(), end, agrees)) return;
    const std::string instead =
        key == "rope_theta" ? message("; theta is {}", specs_[0].theta) : "";
    field.report().warn(message("{} is {}, but is ignored for {}{}{}", field.path(), field.shown(),
                                model_.title(), hint, instead));
  }

 private:
  // layer_types has its own checks, and some configs repeat it under an older name.
  bool is_layer_list(std::string_view key, const Json& value) const {
    const Field types = model_.config["layer_types"];
    return varies_by_layer(key, value, layers_) && !(types && is_same(types.json(), value));
  }

  // "mrope" is the old name for a default block with sections.
  static bool restates(const Json& outer, const Json& inner) {
    if (!outer.is_object() || !inner.is_object()) return is_same(outer, inner);
    for (const auto& [key, value] : outer.items()) {
      const bool is_type = is_among(key, "type rope_type");
      if (is_type && value == "mrope") continue;
      const auto found = inner.find(is_type && !inner.contains(key) ? "rope_type" : key);
      if (found == inner.end() || !is_same(value, *found)) return false;
    }
    return true;
  }

  const TextModel& model_;
  const std::vector<Spec>& specs_;
  std::size_t layers_;
  std::string block_keys_ = block_keys();
};

// Models without RoPE often carry its numbers, left over from the config that theirs was made from.
// Only a key that switches it on counts.
inline void warn_of_keys_that_ask_for_rope(const TextModel& model) {
  for (const auto& member : model.config.json().items()) {
    const std::string& key = member.key();
    const bool adds_rotary_part = key == "qk_rope_head_dim" && number_in(member.value()) > 0 &&
                                  model.family->window.place != Window::latent;
    if (!adds_rotary_part && says_it_rotates(key, member.value()) != true) continue;
    if (const Field field = model.config[key]; !field.is_consumed()) {
      field.report().warn(message("{} is {}, but no layer of \"{}\" is taken to rotate",
                                  field.path(), field.shown(), model.type));
    }
  }
}

inline void warn_of_stray_keys(const TextModel& model, const ConfigSpecs& read) {
  if (read.specs.empty()) return warn_of_keys_that_ask_for_rope(model);
  const StrayKeys stray(model, read);
  for (const LayerKind& kind : read.kinds) {
    stray.check_block(kind.block.overrides);
    stray.check_block(kind.block.base);
  }
  for (const auto key : {"rope_scaling", "rope_parameters"}) {
    if (has_layer_entries(model.config[key])) stray.check_block(model.config[key]);
  }
  stray.check_top_level(model.config);
  stray.check_attention(model.config["attn_config"]);
  for (const Field& wrapper : model.wrappers) stray.check_wrapper(wrapper);
}

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA
