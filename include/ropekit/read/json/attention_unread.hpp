// A key that plainly bears on the attention is read, or says what was read, or else is an error.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "ropekit/read/json/attention_family.hpp"

namespace ropekit::detail::config {

inline constexpr std::string_view epsilon_spellings =
    "rms_norm_eps norm_eps layer_norm_eps layer_norm_epsilon layernorm_epsilon rms_norm_epsilon";

// The keys that no word of theirs gives away, and those whose misspellings are looked for.
inline constexpr std::string_view attention_keys =
    "num_key_value_heads num_kv_heads n_kv_heads num_attention_groups multi_query "
    "num_global_key_value_heads swa_num_key_value_heads swa_num_attention_heads "
    "num_attention_heads_per_layer num_key_value_heads_per_layer num_kv_shared_layers use_cla "
    "sliding_window sliding_window_size use_sliding_window attention_window_size "
    "attention_chunk_size use_bidirectional_attention is_causal use_qk_norm clip_qkv qkv_clip "
    "attention_multiplier attention_scale softmax_scale query_pre_attn_scalar key_multiplier "
    "qk_scale_factor scale_attn_weights scale_attn_by_inverse_layer_idx attn_logit_softcapping "
    "attn_temperature_tuning attn_scale floor_scale use_logn_attn llama_4_scaling "
    "llama_4_scaling_beta";

inline bool is_norm_key(std::string_view key) {
  return has_word(key, "qk q k") && has_word(key, "norm norms layernorm rmsnorm");
}

// Whether its words make a key a norm, a count of key heads, a window, a cap, a scale or a mask.
inline bool has_attention_words(std::string_view key) {
  // Most keys end here.
  if (!has_word(key, "qk q k kv attn attention softmax window causal bidirectional")) return false;
  if (has_word(key, "index indexer linear") || names_a_tower(key)) return false;
  if (is_norm_key(key)) return true;
  // These concern other modules, or what comes before the projections or after the softmax.
  if (key.starts_with('_') || has_word(key,
                                       "cross mamba conv mtp rope v value gate sink residual "
                                       "in out output")) {
    return false;
  }
  return (has_word(key, "kv") && has_word(key, "head heads") && !has_word(key, "dim size")) ||
         (has_word(key, "window") && has_word(key, "sliding swa local attn attention")) ||
         (has_word(key, "attn attention softmax qk") &&
          has_word(key, "softcap softcapping cap capping multiplier scale scaling temperature")) ||
         key == "causal" || has_word(key, "bidirectional");
}

class UnreadAttentionKeys {
 public:
  UnreadAttentionKeys(const AttentionDraft& draft, const std::vector<Attention>& layers,
                      const LoadOptions& options)
      : d_(draft), options_(options) {
    if (d_.norm.kind != Norm::Kind::none) names_.push_back(d_.epsilon_keys[0]);
    // Time must stay linear in the size of the file, so one layer stands for all of its shape.
    std::set<std::tuple<LayerKind, int, int, std::int64_t, double>> shapes;
    for (const Attention& layer : layers) {
      const auto shape = std::tuple(layer.kind, layer.query_heads, layer.key_heads, layer.window,
                                    layer.softmax_scale);
      if (shapes.insert(shape).second) layers_.push_back(layer);
    }
    const auto first_full = std::find(d_.layers.begin(), d_.layers.end(), Layer::global);
    const auto period = static_cast<std::size_t>(first_full - d_.layers.begin()) + 1;
    const std::string cycle = std::string(period - 1, 'L') + 'G';
    if (period <= d_.count() && d_.layers == repeat_cycle(cycle, d_.count())) {
      period_ = static_cast<double>(period);
    }
  }

  // A wrapper may repeat the keys of its text config, and has epsilons for norms of its own.
  void check(const Field& object, bool is_wrapper = false) const {
    if (!object.is_object()) return;
    for (const auto& [key, value] : object.json().items()) {
      if (!object.report().status()) return;
      const std::string hint = misspelling_hint(object, key);
      if (hint.empty() && !bears(key)) continue;
      const Field inner = d_.text.config.peek(key);
      const bool is_repeated = inner && is_same(inner.json(), value);
      if (is_wrapper && (is_repeated || is_among(key, epsilon_spellings))) continue;
      const Field field = object.peek(key);
      if (!field || field.is_read() || (hint.empty() && is_restated(key, value))) continue;
      refuse(field, hint);
    }
  }

  // An entry of per_layer_config is there to differ, so it restates nothing.
  void check_layer_entry(const Field& entry) const {
    if (!entry.is_object()) return;
    for (const auto& member : entry.json().items()) {
      const std::string& key = member.key();
      const bool may_bear =
          bears(key) || is_one_of(key, head_count_keys()) || is_one_of(key, d_.epsilon_keys);
      const Field field = entry.peek(key);
      if (may_bear && (field || field.is_null()) && !field.is_read()) refuse(field, "");
    }
  }

  // layer_types must say what the layers are, also where it is not what made them so.
  void check_layer_types() const {
    const Field types = d_["layer_types"];
    for (std::size_t i = 0; types.is_list() && i < min(types.size(), d_.count()); ++i) {
      const std::string name = types.at(i).name();
      const bool is_forced = d_.ends_in_full && i + 1 == d_.count();
      const bool differs =
          layer_named(name) != d_.layers[i] ||
          (d_.layers[i] == Layer::local && (name == "chunked_attention") != d_.is_chunked);
      if (differs && !is_forced) return refuse(types, message(" at layer {}", i));
    }
  }

 private:
  void refuse(const Field& field, const std::string& hint) const {
    if (Remedy{field.path()}.is_taken(options_)) return;
    const char* const reason = has_word(field.path(), "bidirectional causal")
                                   ? "only causal attention is described"
                                   : "is not obeyed";
    field.report().fail(
        ErrorCode::invalid_config,
        message("{} is {}, but {} for {}{}. To describe its attention, fix the file or give "
                "--ignore {}",
                field.path(), field.shown(), reason, d_.text.title(), hint, field.path()));
  }

  std::string misspelling_hint(const Field& object, std::string_view key) const {
    if (is_one_of(key, names_)) return "";
    for (const std::string_view name : names_) {
      if (is_misspelling(key, name) && !object.peek(name)) {
        return message(" (did you mean \"{}\"?)", std::string(name));
      }
    }
    return "";
  }

  bool bears(std::string_view key) const {
    // Most configs have epsilons for their other norms, so one counts only in place of this norm's.
    if (is_among(key, epsilon_spellings)) {
      return d_.norm.kind != Norm::Kind::none && !d_.text.config.any(d_.epsilon_keys);
    }
    return is_among(key, attention_keys) || has_attention_words(key);
  }

  bool is_restated(std::string_view key, const Json& value) const {
    const double number = number_in(value).value_or(flag_in(value).value_or(true) ? -1 : 0);
    const bool is_on = number != 0;
    const bool has_norm = d_.norm.kind != Norm::Kind::none;
    if (has_word(key, "eps epsilon")) return !has_norm || d_.norm.epsilon == number;
    if (key == "qk_norm_type") {
      return value == (d_.norm.whole_projection ? "per_layer" : "per_head");
    }
    if (is_norm_key(key)) return is_on == has_norm;
    if (key == "use_sliding_window") return is_on == slides_;
    if (has_word(key, "window") && has_word(key, "pattern period layers")) {
      return is_idle_pattern(number);
    }
    const bool is_swa = key.starts_with("swa_");
    const auto holds = [&](const Attention& layer) {
      if (layer.kind == LayerKind::none || (is_swa && layer.window == 0)) return true;
      if (key == "multi_query") return is_on == (layer.key_heads == 1);
      if (key == "swa_num_attention_heads") return number == layer.query_heads;
      if (has_word(key, "head heads groups")) return number == layer.key_heads;
      if (has_word(key, "softcap softcapping cap capping")) return number == layer.softcap;
      if (has_word(key, "window")) return is_idle_window(number, layer);
      if (key == "query_pre_attn_scalar") return is_scale(inverse_root(max(number, 1e-9)), layer);
      if (is_among(key, "attention_multiplier attention_scale softmax_scale")) {
        return is_scale(number, layer);
      }
      if (is_among(key, "key_multiplier qk_scale_factor")) return number == 1;
      return is_on == is_among(key, "causal is_causal scale_attn_weights");
    };
    return std::all_of(layers_.begin(), layers_.end(), holds);
  }

  // A pattern changes nothing if no layer slides, if layer_types settles which do, or if it agrees.
  bool is_idle_pattern(double period) const {
    return !slides_ || d_.text.config.peek("layer_types") || period == period_;
  }

  // A window changes nothing if it is switched off, or as long as any sequence.
  bool is_idle_window(double number, const Attention& layer) const {
    if (layer.window > 0) return number == static_cast<double>(layer.window);
    if (slides_) return true;
    const Field is_used = d_.text.config.peek("use_sliding_window");
    const Field length = d_.text.config.any(d_.text.length_keys);
    return number == 0 || (is_used && flag_in(is_used.json()) == false) ||
           (length && number >= number_in(length.json()).value_or(1e300));
  }

  static bool is_scale(double number, const Attention& layer) {
    return abs(number - layer.softmax_scale) <= 1e-6 * layer.softmax_scale;
  }

  const AttentionDraft& d_;
  std::vector<Attention> layers_;
  std::optional<double> period_;  // if every so many layers are full, and the rest slide
  const LoadOptions& options_;
  KeyList names_ = words_of(attention_keys);  // and the norm's epsilon, if there is a norm
  bool slides_ = has_layer(d_.layers, Layer::local);
};

}  // namespace ropekit::detail::config
