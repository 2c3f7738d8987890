// Any key that may bear on the rotation is read, or else in doubt. This looks through what the
// reader left unread and did not accept: see Draft::accept, and accept_restatements in spec.hpp.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "ropekit/read/json/block.hpp"

namespace ropekit::detail::config {

// These two lists have spaces between their keys, as did_you_mean takes them.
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

inline KeyList head_dim_keys() {
  return {"head_dim", "head_size", "attention_head_dim", "kv_channels"};
}
inline KeyList adjacent_keys() {
  return {"rope_interleave", "rope_interleaved", "rope_traditional"};
}

inline bool is_rope_key(std::string_view key) {
  return has_word(key, "rope mrope xdrope rotary yarn ntk");
}

// Keys that change the rotation without naming it.
inline bool is_position_key(std::string_view key) {
  return has_word(key, "neox nope xpos alibi") || key.starts_with("dual_chunk") ||
         is_one_of(key, {"position_embedding_type", "position_encoding_type", "positional_encoding",
                         "pos_emb", "theta", "freq_base", "attn_factor", "extrapolation_factor"});
}

inline bool is_top_level_key_or_near(std::string_view key) {
  const KeyList names = words_of(top_level_keys);
  return std::any_of(names.begin(), names.end(), [&](std::string_view name) {
    return key == name || is_misspelling(key, name);
  });
}

inline bool names_a_tower(std::string_view key) {
  return has_word(key, "vision visual audio talker");
}

inline bool names_other_kind(std::string_view key, Layer kind) {
  return has_word(key, kind == Layer::local ? "global full compress" : "local swa sliding");
}

// Whether a key switches RoPE on as a whole.
inline bool asks_for_rope(std::string_view key, const Json& value) {
  if (is_one_of(key, {"rotary", "use_rope", "use_rotary_pos_emb"})) return flag_in(value) == true;
  if (has_word(key, "nope")) return value == false;
  return is_position_key(key) && key.starts_with("pos") && value.is_string() &&
         is_rope_key(name_in(value));
}

class UnreadKeys {
 public:
  // The messages name `theta` as the one that the plans have.
  UnreadKeys(const Draft& draft, double theta) : d_(draft), theta_(theta) {}

  // Every key of a block bears on the rotation.
  void check_block(const Field& block) const {
    doubt_unread(block, [&](const std::string& key, const Json& value) -> Hint {
      // Q's scale by position is read with the attention, Ministral repeats the length here, and
      // the first YaRN models note that they were trained with it.
      const bool is_idle = key == "llama_4_scaling_beta" || key == "max_position_embeddings" ||
                           (key == "finetuned" && value == true);
      if (is_idle || (layer_named(key) && value.is_object())) return std::nullopt;
      const bool is_of_a_scheme =
          belongs_in_block(key) && (key.ends_with("factor") || key.starts_with("beta_"));
      const bool lacks_scheme = is_of_a_scheme && !block.any({"rope_type", "type"});
      return lacks_scheme ? "; the block has no rope_type" : did_you_mean(key, block_keys_);
    });
  }

  void check_top_level() const {
    const Field block = d_.block();
    check_objects_in(d_.config, 3);
    doubt_unread(d_.config, [&](const std::string& key, const Json& value) -> Hint {
      const bool is_in_block_too =
          block.is_read() && block.is_object() && has_member(block.json(), key, value);
      if (is_in_block_too || !may_bear(key, value)) return std::nullopt;
      return belongs_in_block(key) ? "; it belongs in rope_scaling or rope_parameters"
                                   : did_you_mean(key, top_level_keys);
    });
  }

  // A wrapper may repeat the text config's keys, and hold those of its towers.
  void check_wrapper(const Field& wrapper) const {
    doubt_unread(wrapper, [&](const std::string& key, const Json& value) -> Hint {
      if ((names_a_tower(key) && !is_position_key(key)) || !may_bear(key, value)) return {};
      const bool is_block = key == "rope_scaling" || key == "rope_parameters";
      const Field inner = is_block ? d_.block() : d_[key] | d_.block()[key];
      if (inner && repeats(value, inner.json())) return std::nullopt;
      return is_among(key, top_level_keys) ? message("; the text model reads {}", d_[key].path())
                                           : did_you_mean(key, top_level_keys);
    });
  }

  // For an object in which only the standard keys are known to be about these plans.
  void check_standard_keys(const Field& object) const {
    doubt_unread(object, [](const std::string& key, const Json& /*value*/) {
      return is_top_level_key_or_near(key) ? Hint(did_you_mean(key, top_level_keys)) : Hint();
    });
  }

 private:
  // The end of the message about a key; empty if the key has no bearing.
  using Hint = std::optional<std::string>;

  void doubt_unread(const Field& object,
                    const std::function<Hint(const std::string&, const Json&)>& hint_for) const {
    if (!object.is_object()) return;
    for (const auto& [key, value] : object.json().items()) {
      if (d_.report().is_full()) return;
      const Hint hint = hint_for(key, value);
      if (!hint) continue;
      const Field field = object[key];
      if (!field || field.is_read() || is_accepted(key, value)) continue;
      const std::string instead = key == "rope_theta" ? message("; theta is {}", theta_) : "";
      field.doubt(message("but is not obeyed for {}{}{}", d_.title(), *hint, instead),
                  override_for(key));
    }
  }

  // MPT and DBRX keep their attention's keys in an object, and a user may misplace one in any.
  void check_objects_in(const Field& parent, int depth) const {
    for (const auto& member : parent.json().items()) {
      const std::string& name = member.key();
      if (!member.value().is_object() || names_a_tower(name) || is_rope_key(name)) continue;
      const Field object = parent.peek(name);
      const bool is_attention = name == "attn_config" || name == "attention_config";
      if (!object || (!is_attention && is_another_model(member.value()))) continue;
      check_standard_keys(object);
      doubt_unread(object, [&](const std::string& key, const Json& /*value*/) {
        return is_attention && (is_rope_key(key) || is_position_key(key)) ? Hint("") : Hint();
      });
      if (depth > 1) check_objects_in(object, depth - 1);
    }
  }

  bool is_accepted(std::string_view key, const Json& value) const {
    // No layer's plan depends on the keys of an indexer, which others.hpp judges.
    if (key.starts_with("index") || key == "ignore_keys_at_rope_validation") return true;
    if ((value.is_structured() && value.empty()) || asks_for_rope(key, value)) return true;
    return std::any_of(d_.accepted.begin(), d_.accepted.end(), [&](const Draft::Accepted& entry) {
      if (entry.kind && names_other_kind(key, *entry.kind)) return false;
      const bool is_word = entry.key.starts_with('*');
      return (is_word ? has_word(key, entry.key.substr(1)) : key == entry.key) && entry.test(value);
    });
  }

  bool may_bear(std::string_view key, const Json& value) const {
    return is_rope_key(key) || is_position_key(key) || belongs_in_block(key) ||
           is_one_of(key, head_dim_keys()) || is_one_of(key, d_.theta.keys) ||
           is_one_of(key, d_.local_rope.theta.keys) || is_top_level_key_or_near(key) ||
           varies_by_layer(key, value);
  }

  bool belongs_in_block(std::string_view key) const {
    return is_among(key, block_keys_) && !key.ends_with("max_position_embeddings") &&
           !is_one_of(key, {"type", "alpha", "rope_theta", "partial_rotary_factor"});
  }

  // A list with a value for each layer, and perhaps for a few prediction heads, not all the same.
  bool varies_by_layer(std::string_view key, const Json& list) const {
    const std::size_t layers = d_.layers.size();
    if (!list.is_array() || list.size() < layers || list.size() > layers + 4) return false;
    if (!has_word(key, "layer layers pattern layout flags attn attention") ||
        has_word(key,
                 "mlp moe ffn expert experts heads size sizes ids idxs indices indexes sparsity "
                 "norm gate gating swiglu kv")) {
      return false;
    }
    // layer_types has its own checks, and some configs repeat it under an older name.
    if (const Field types = d_["layer_types"]; types && is_same(types.json(), list)) return false;
    return std::any_of(list.begin(), list.end(),
                       [&](const Json& entry) { return !is_same(entry, list[0]); });
  }

  // A tower, a draft or a codec has sizes, and RoPE keys that are its own.
  static bool is_another_model(const Json& object) {
    const auto members = object.items();
    return std::any_of(members.begin(), members.end(), [](const auto& member) {
      return has_word(member.key(), "model hidden embed width layers depth heads");
    });
  }

  static bool repeats(const Json& outer, const Json& inner) {
    if (!outer.is_object() || !inner.is_object()) return is_same(outer, inner);
    const auto members = outer.items();
    return std::all_of(members.begin(), members.end(), [&](const auto& member) {
      return has_member(inner, member.key(), member.value());
    });
  }

  // The option that makes a key moot.
  static Override override_for(std::string_view key) {
    if (is_one_of(key, {"rope_theta", "rotary_emb_base", "rotary_base"})) return Override::theta;
    const bool sets_pairing = is_one_of(key, adjacent_keys()) || has_word(key, "neox");
    return sets_pairing ? Override::pairing : Override::none;
  }

  const Draft& d_;
  double theta_;
  std::string block_keys_ = block_keys();
};

// Models without RoPE often carry its numbers, left over from the config that theirs was made from.
// Only a key that switches it on counts.
inline void doubt_keys_that_ask_for_rope(const Draft& d) {
  for (const auto& [key, value] : d.config.json().items()) {
    const bool adds_rotary_part =
        key == "qk_rope_head_dim" && number_in(value) > 0 && d.extent != RotatedPart::latent;
    if (!adds_rotary_part && !asks_for_rope(key, value)) continue;
    if (const Field field = d[key]; field && !field.is_read()) {
      field.doubt(message("but no layer of {} rotates", d.title()));
    }
  }
}

// Finds keys that nearly spell one that the reader looked for, in any object that it looked into.
inline void doubt_misspelt_keys(Reading& reading) {
  for (const auto& [path, lookups] : reading.lookups) {
    const Field object(lookups.object, path, reading);
    for (const auto& member : object.json().items()) {
      const std::string& key = member.key();
      if (reading.report.is_full()) return;
      // Real files have the last two, with meanings of their own.
      if (lookups.keys.contains(key) || key == "architecture" || key == "class_name") continue;
      for (const std::string& name : lookups.keys) {
        if (!is_misspelling(key, name)) continue;
        const Field typed = object.peek(key);
        const Field right = object.peek(name);
        if (!typed || typed.is_read()) continue;
        // Beside the right key, a near miss matters only if both are numbers, and they differ.
        const bool would_change = !right || (typed.json().is_number() && right.json().is_number() &&
                                             typed.json() != right.json());
        if (would_change) typed.doubt(message("but is not read; did you mean \"{}\"?", name));
      }
    }
  }
}

}  // namespace ropekit::detail::config
