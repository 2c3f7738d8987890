// From a config to the Attention of each layer.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ropekit/read/json/attention_unread.hpp"
#include "ropekit/read/json/families/attention.hpp"
#include "ropekit/read/json/text_model.hpp"

namespace ropekit::detail::config {

// `cause` says what is not known.
inline Error not_observed(const std::string& cause) {
  return make_error(ErrorCode::unsupported,
                    "{}. Fill in an Attention yourself, or give --like TYPE if both its attention "
                    "and its rotation are those of a described type of docs/models.md: --like "
                    "replaces the rotation too",
                    cause.c_str());
}

// A class in `architectures` tells how a model rotates, but types that rotate alike differ here.
inline Status check_type_is_stated(const Draft& text) {
  bool is_stated = false;
  for (const Field& config : configs_of(text)) {
    is_stated = is_stated || config["model_type"].is_named(text.type);
    const std::string name = config["architectures"].at(0).as_written();
    if (name.find("Bidirectional") != std::string::npos || name.ends_with("EncoderModel")) {
      return not_observed(message("the class {} is named as one whose tokens see ahead", name));
    }
    const Family* const row = find_family(name, &Family::classes);
    if (is_among(name, dflash_classes) || (row != nullptr && !is_among(text.type, row->names))) {
      return not_observed(message("the attention of the class {} has not been observed", name));
    }
    const Field causal = config.peek("dflash_config").peek("causal");
    if (causal && flag_in(causal.json()) != true) {
      return not_observed(
          message("{} is {}, so its tokens see ahead", causal.path(), causal.shown()));
    }
  }
  if (is_stated) return {};
  return not_observed("the config has no model_type, so its attention is not known");
}

// What all layers have. The scale waits for the width of a layer's heads.
inline Attention read_usual_attention(AttentionDraft& d, const AttentionFamily& family) {
  if (d.norm.kind == Norm::Kind::layer) d.epsilon_keys = {"layer_norm_eps"};
  if (d.norm.kind != Norm::Kind::none) {
    const Field epsilon = d.text.config.any(d.epsilon_keys);
    if (epsilon) d.norm.epsilon = epsilon.number(0, 1e3);
  }
  // Latent attention makes a key for each query head, whatever the config says.
  const bool has_groups = d.key_heads > 0 && !family.is_latent;
  return {.kind = family.is_latent ? LayerKind::latent : LayerKind::full,
          .query_heads = d.query_heads,
          .key_heads = has_groups ? d.key_heads : d.query_heads,
          .clip = d.clip,
          .query_norm = d.norm,
          .key_norm = d.norm,
          .query_scale = d.query_scale,
          .softcap = d.softcap};
}

// Whether a key of per_layer_config is the number of a layer.
inline bool is_layer_number(const std::string& key) {
  return !key.empty() && key.size() < 9 && key.find_first_not_of("0123456789") == std::string::npos;
}

// The entries of per_layer_config, by the number of their layer.
inline std::map<std::size_t, Field> read_layer_entries(const AttentionDraft& d) {
  std::map<std::size_t, Field> entries;
  const Field table = d["per_layer_config"];
  if (!table.is_object()) return entries;
  for (const auto& member : table.json().items()) {
    const std::string& key = member.key();
    if (is_layer_number(key)) entries.emplace(std::stoul(key), table[key]);
  }
  return entries;
}

// The width of a head in a layer that has no plan to tell it.
inline int read_unrotated_head_dim(const AttentionDraft& d) {
  if (d.head_dim > 0) return d.head_dim;
  const Field absent = d.text.config.absent();
  const SpecSource source{d.text, Layer::global, {absent, absent}};
  if (d.text.extent == RotatedPart::latent) return read_head_dim(source);
  const std::optional<int> given = read_dims(source, d.text.head_dim, max_head_dim);
  return given ? *given : d.hidden_size_per_head();
}

// `entry` is the layer's in per_layer_config, and may be absent.
inline void read_layer(const AttentionDraft& d, std::size_t layer, const Plan& plan,
                       const Field& entry, Attention& attention) {
  if (d.layers[layer] == Layer::local) {
    attention.kind = LayerKind::sliding;
    attention.window = d.read_window();
    attention.is_chunked = d.is_chunked;
    if (attention.window == 0) {
      d.refuse(message("layer {} slides, but has no window that is on and obeyed", layer));
    }
  }
  if (plan.rotary_dim > 0) {
    attention.head_dim = plan.head_dim;
  } else {
    attention.head_dim = entry["head_dim"].integer_or(read_unrotated_head_dim(d), 1, max_head_dim);
  }
  const double scale = d.scale > 0 ? d.scale : inverse_root(attention.head_dim);
  attention.softmax_scale = (Real(scale) * d.multiplier * plan.softmax_multiplier).value;
  if (d.has_heads_per_layer) {
    attention.query_heads =
        entry["num_attention_heads"].integer_or(attention.query_heads, 1, max_heads);
    attention.key_heads =
        entry["num_key_value_heads"].integer_or(attention.key_heads, 1, max_heads);
  }
  if (d.finish != nullptr) d.finish(d, layer, attention);
  if (attention.query_heads % attention.key_heads == 0) return;
  const Field given = d["num_key_value_heads"];
  given.report().fail(
      ErrorCode::invalid_config,
      message("layer {} has {} key heads, which do not divide its {} query heads; {} is {}", layer,
              attention.key_heads, attention.query_heads, given.path(), given.shown()));
}

// Each of the last layers takes the keys of the last layer of its kind that makes any.
inline void reuse_keys(const AttentionDraft& d, std::vector<Attention>& layers) {
  std::map<Layer, std::size_t> makers;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (i + d.reusing_layers < layers.size()) {
      makers[d.layers[i]] = i;
    } else if (makers.contains(d.layers[i])) {
      layers[i].key_layers_back = static_cast<int>(i - makers[d.layers[i]]);
      layers[i].key_norm = {};
    } else {
      return d.refuse(message("with a num_kv_shared_layers of {}, no layer makes keys for layer {}",
                              d.reusing_layers, i));
    }
  }
}

inline std::vector<Attention> describe_layers(const Draft& text, const AttentionFamily& family,
                                              const Model& model, const LoadOptions& options) {
  AttentionDraft d(text, family);
  if (!family.refusal.empty()) d.refuse(family.refusal);
  if (d.head_dim == 0 && family.is_latent != (text.extent == RotatedPart::latent)) {
    d.refuse(family.is_latent ? "it has been observed only with latent attention"
                              : "it has not been observed with latent attention");
  }
  const Attention usual = read_usual_attention(d, family);
  const std::map<std::size_t, Field> entries = read_layer_entries(d);
  std::vector<Attention> layers(d.count());
  for (std::size_t i = 0; i < layers.size() && text.report().status(); ++i) {
    if (d.layers[i] == Layer::none) continue;
    layers[i] = usual;
    read_layer(d, i, *model.layer(static_cast<int>(i)),
               entries.contains(i) ? entries.at(i) : text.config.absent(), layers[i]);
  }
  if (!text.report().status()) return {};
  reuse_keys(d, layers);

  text.config.any(d.window_keys).mark_read();
  const UnreadAttentionKeys unread(d, layers, options);
  unread.check_layer_types();
  for (const Field& object : {text.config, text.scaling, text.parameters}) unread.check(object);
  for (const Field& wrapper : text.wrappers) unread.check(wrapper, /*is_wrapper=*/true);
  for (const auto& [layer, entry] : entries) unread.check_layer_entry(entry);
  return layers;
}

// It runs once the plans are made. Its error is that of Model::attention, and never fails a load.
inline Result<std::vector<Attention>> read_attentions(const Draft& text, const Model& model,
                                                      const LoadOptions& options) {
  const AttentionFamily* const family = find_row(attention::families, text.type);
  // Read as a model type, such a file would lose its pairing and its own keys.
  if (is_among(text.type, native_formats)) {
    return make_error(ErrorCode::unsupported,
                      "the format {} does not say what a model's attention is. Take that from the "
                      "model's config.json, and the plans from this file, or fill in an Attention",
                      text.title().c_str());
  }
  if (family == nullptr) {
    return not_observed(message("the attention of {} has not been observed", text.title()));
  }
  // The Fields report to the load, so its report is set aside meanwhile.
  Report report = std::exchange(text.report(), {});
  const Status is_stated = options.like.empty() ? check_type_is_stated(text) : Status{};
  std::vector<Attention> layers = describe_layers(text, *family, model, options);
  std::swap(report, text.report());
  ROPEKIT_TRY(is_stated);
  ROPEKIT_TRY(report.status());
  ROPEKIT_TRY(report.check_doubts(options));
  return layers;
}

}  // namespace ropekit::detail::config
