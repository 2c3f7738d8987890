// The rule that any key which may bear on the rotation is obeyed or in doubt. A key that only
// restates what the plans do counts as obeyed.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/read/json/read_layer_specs.hpp"

namespace ropekit::detail::config {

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

inline bool is_theta_key(std::string_view key) {
  return key.ends_with("theta") ||
         is_among(key, "rotary_emb_base rotary_base rope_local_base_freq freq_base");
}

inline bool is_head_dim_key(std::string_view key) {
  return is_among(key, "head_dim head_size attention_head_dim kv_channels");
}

inline bool is_adjacent_key(std::string_view key) {
  return is_among(key, "rope_interleave rope_interleaved rope_traditional");
}

// The option that makes a key moot.
inline Override override_for(std::string_view key) {
  if (is_among(key, "rope_theta rotary_emb_base rotary_base")) return Override::theta;
  return is_adjacent_key(key) || has_word(key, "neox") ? Override::pairing : Override::none;
}

inline bool is_near_top_level_key(std::string_view key) {
  const std::vector<std::string_view> names = words_of(top_level_keys);
  return std::any_of(names.begin(), names.end(),
                     [&](std::string_view name) { return is_misspelling(key, name); });
}

inline bool names_a_tower(std::string_view key) {
  return has_word(key, "vision visual audio talker");
}

// A tower, a draft or a codec has sizes, and RoPE keys that are its own.
inline bool is_another_model(const Json& object) {
  const auto members = object.items();
  return std::any_of(members.begin(), members.end(), [](const auto& member) {
    return has_word(member.key(), "model hidden embed width layers depth heads");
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
  if (is_theta_key(key)) return number == spec.theta;
  // Latent attention's files give the width of one part of a head under these names.
  if (is_head_dim_key(key)) return number == spec.head_dim || spec.rotary_offset > 0;
  if (is_among(key, "attn_factor extrapolation_factor")) return number == 1;
  if (is_among(key, "factor rope_scaling_factor rope_ratio")) {
    return number == max(scheme_value(spec.scaling, "factor"), 1.0);
  }
  if (is_among(key, "rope_dim rotary_dim rotary_emb_dim attn_rotary_emb qk_rope_head_dim")) {
    return number == spec.rotary_dim;
  }
  if (is_adjacent_key(key)) return flag_in(value) == (spec.pairing == Pairing::adjacent);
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
  StrayKeys(const TextModel& model, std::span<const Spec> specs, std::size_t layers)
      : model_(model), specs_(specs), layers_(layers) {}

  void check_top_level(const Field& config) const {
    for (const auto& member : config.json().items()) {
      const std::string& key = member.key();
      if (config.report().is_full()) return;
      if (member.value().is_object() && !is_rope_key(key)) check_nested(config.peek(key), key, 3);
      if (!may_bear(key, member.value()) || is_in_block_too(key, member.value())) continue;
      check(config[key], key,
            belongs_in_block(key) ? "; it belongs in rope_scaling or rope_parameters"
                                  : did_you_mean(key, top_level_keys));
    }
  }

  // For an object in which only the standard keys are known to be about these plans.
  void check_standard_keys(const Field& config) const {
    for (const auto& member : config.json().items()) {
      const std::string& key = member.key();
      if (config.report().is_full()) return;
      if (!is_among(key, top_level_keys) && !is_near_top_level_key(key)) continue;
      check(config[key], key, did_you_mean(key, top_level_keys));
    }
  }

  // A wrapper may repeat the text config's keys.
  void check_wrapper(const Field& wrapper) const {
    // These have a RoPE of their own, beside their text model's.
    if (is_among(as_written(wrapper["model_type"]), "molmo3 musicflamingo")) return;
    for (const auto& member : wrapper.json().items()) {
      const std::string& key = member.key();
      if (wrapper.report().is_full()) return;
      const bool is_tower_rope = names_a_tower(key) && !is_position_key(key);
      if (is_tower_rope || !may_bear(key, member.value())) continue;
      const Field inner =
          is_among(key, "rope_scaling rope_parameters") ? block_ : model_.config[key] | block_[key];
      if (inner && restates(member.value(), inner.json())) continue;
      check(wrapper[key], key,
            is_among(key, top_level_keys)
                ? message("; the text model reads {}", model_.config[key].path())
                : did_you_mean(key, top_level_keys));
    }
  }

  void check_block(const Field& block) const {
    if (!block.is_object()) return;
    for (const auto& member : block.json().items()) {
      const std::string& key = member.key();
      if (block.report().is_full()) return;
      const bool is_entry = layer_named(key) && member.value().is_object();
      // Scaling Q by its position is the engine's job, Ministral repeats the length here, and the
      // first YaRN models note that they were trained with it.
      if (is_entry || is_among(key, "llama_4_scaling_beta max_position_embeddings") ||
          (key == "finetuned" && member.value() == true)) {
        continue;
      }
      if (const Field field = block[key]; !field || field.is_consumed()) continue;
      const bool lacks_scheme = key == "factor" && !block.any("rope_type type");
      check(block[key], key,
            lacks_scheme ? "; the block has no rope_type" : did_you_mean(key, block_keys_));
    }
  }

 private:
  bool belongs_in_block(std::string_view key) const {
    return is_among(key, block_keys_) &&
           !is_among(key, "type alpha rope_theta partial_rotary_factor") &&
           !key.ends_with("max_position_embeddings");
  }

  bool may_bear(std::string_view key, const Json& value) const {
    return belongs_in_block(key) || is_rope_key(key) || is_position_key(key) ||
           is_head_dim_key(key) || is_near_top_level_key(key) || is_layer_list(key, value);
  }

  void check(const Field& field, std::string_view key, const std::string& hint) const {
    if (!field || field.is_consumed() || is_harmless(field, key)) return;
    const auto agrees = [&](const Spec& spec) {
      return agrees_with(model_, key, field.json(), spec);
    };
    // The first few are enough, and a model may have a theta for each of its layers.
    const auto end = specs_.begin() + min<std::ptrdiff_t>(std::ssize(specs_), 8);
    if (std::any_of(specs_.begin(), end, agrees)) return;
    const std::string instead =
        key == "rope_theta" ? message("; theta is {}", specs_[0].theta) : "";
    field.doubt(message("but is not obeyed for {}{}{}", model_.title(), hint, instead),
                override_for(key));
  }

  // MPT and DBRX keep their attention's keys in an object, and a user may misplace one in any.
  void check_nested(const Field& object, std::string_view name, int depth) const {
    if (!object.is_object() || depth == 0 || names_a_tower(name)) return;
    const bool is_attention = is_among(name, "attn_config attention_config");
    if (!is_attention && is_another_model(object.json())) return;
    check_standard_keys(object);
    for (const auto& member : object.json().items()) {
      const std::string& key = member.key();
      if (is_attention && (is_rope_key(key) || is_position_key(key))) check(object[key], key, "");
      if (member.value().is_object()) check_nested(object.peek(key), key, depth - 1);
    }
  }

  bool is_harmless(const Field& field, std::string_view key) const {
    // Sparse-attention indexers are the engine's job.
    return key.starts_with("index") || key == "ignore_keys_at_rope_validation" ||
           (field.json().is_structured() && field.size() == 0) ||
           is_among(key, model_.family->harmless_keys) ||
           is_among(std::string(key) + "=" + field.shown(), model_.family->harmless_keys);
  }

  bool is_in_block_too(const std::string& key, const Json& value) const {
    return block_.is_consumed() && block_.is_object() && has_member(block_.json(), key, value);
  }

  // layer_types has its own checks, and some configs repeat it under an older name.
  bool is_layer_list(std::string_view key, const Json& value) const {
    if (!varies_by_layer(key, value, layers_)) return false;
    const Field types = model_.config["layer_types"];
    return !(types && is_same(types.json(), value));
  }

  static bool restates(const Json& outer, const Json& inner) {
    if (!outer.is_object() || !inner.is_object()) return is_same(outer, inner);
    const auto members = outer.items();
    return std::all_of(members.begin(), members.end(), [&](const auto& member) {
      return has_member(inner, member.key(), member.value());
    });
  }

  const TextModel& model_;
  std::span<const Spec> specs_;
  std::size_t layers_;
  Field block_ = model_.config.any("rope_scaling rope_parameters");
  std::string block_keys_ = block_keys();
};

// Models without RoPE often carry its numbers, left over from the config that theirs was made from.
// Only a key that switches it on counts.
inline void doubt_keys_that_ask_for_rope(const TextModel& model) {
  for (const auto& member : model.config.json().items()) {
    const std::string& key = member.key();
    const bool adds_rotary_part = key == "qk_rope_head_dim" && number_in(member.value()) > 0 &&
                                  model.family->window.place != Window::latent;
    if (!adds_rotary_part && says_it_rotates(key, member.value()) != true) continue;
    if (const Field field = model.config[key]; field && !field.is_consumed()) {
      field.doubt(message("but no layer of {} rotates", model.title()));
    }
  }
}

inline void doubt_stray_keys(const TextModel& model, const ConfigSpecs& read) {
  if (read.specs.empty()) return doubt_keys_that_ask_for_rope(model);
  const StrayKeys stray(model, read.specs, read.layers.size());
  for (const LayerKind& kind : read.kinds) {
    stray.check_block(kind.block.overrides);
    stray.check_block(kind.block.base);
  }
  for (const auto key : {"rope_scaling", "rope_parameters"}) {
    if (has_layer_entries(model.config[key])) stray.check_block(model.config[key]);
  }
  stray.check_top_level(model.config);
  for (const Field& wrapper : model.wrappers) stray.check_wrapper(wrapper);
}

inline void doubt_stray_keys_of_tower(const Field& vision, const Spec& spec) {
  const TextModel tower{vision, {}, "the vision tower"};
  const StrayKeys stray(tower, {&spec, 1}, 0);
  stray.check_block(vision.any("rope_scaling rope_parameters"));
  stray.check_standard_keys(vision);
}

}  // namespace ropekit::detail::config
