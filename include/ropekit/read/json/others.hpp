// The rotations beside a text model's layers: those of its sparse-attention indexers and of its
// multi-token-prediction layers. One that the config leaves in doubt is left out, and fails no
// load.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>

#include "ropekit/read/json/spec.hpp"

namespace ropekit::detail::config {

// An indexer takes the angles and the gain of the layer that it stands in, which is a global one.
inline void read_indexer(const Draft& d, const LayerSpecs& layers, LayerSpecs& result) {
  const auto layer = std::find(d.layers.begin(), d.layers.end(), Layer::global);
  if (!d.indexer || layer == d.layers.end()) return;
  const int index = layers.layers[static_cast<std::size_t>(layer - d.layers.begin())];
  if (index == ModelPlans::no_plan) return;

  const Indexer& indexer = *d.indexer;
  Spec& spec = result.specs.emplace_back(layers.specs[static_cast<std::size_t>(index)]);
  spec.head_dim = indexer.width.integer_or(indexer.usual_width, spec.rotary_dim, max_head_dim);
  spec.rotary_offset = indexer.rotates_last_dims ? spec.head_dim - spec.rotary_dim : 0;
  spec.pairing =
      d["indexer_rope_interleave"].flag_or(indexer.pairing == adjacent) ? adjacent : Pairing::half;
  spec.softmax_multiplier = 1;
  result.takes_overrides.push_back(layers.takes_overrides[static_cast<std::size_t>(index)]);
  result.others[indexer_layer] = 0;

  for (const auto& [key, value] : d.config.json().items()) {
    const bool bears = key.starts_with("index") && (is_rope_key(key) || key == "index_nope");
    if (!bears || !d[key] || d[key].is_read()) continue;
    const bool restates = key == "index_nope" ? value == false : value == spec.rotary_dim;
    if (!restates) d[key].doubt("but is not obeyed");
  }
}

inline std::size_t count_mtp_layers(const Draft& d) {
  const KeyList keys{"num_nextn_predict_layers", "num_mtp_layers", "mtp_num_hidden_layers"};
  Field count = d.config.agreed(keys);
  for (const Field& wrapper : d.wrappers) count = count | wrapper.any(keys);
  return static_cast<std::size_t>(count.integer_or(d.usual_mtp_layers, 0, max_mtp_layers));
}

// In a list with an entry for each layer, the MTP layers follow the last one.
inline void read_mtp_layer(const Draft& d, std::size_t number, const LoadOptions& options,
                           LayerSpecs& result) {
  if (d.mtp == nullptr || number >= count_mtp_layers(d)) return;
  const Layer kind = d.mtp(d, number);
  int& index = result.others[mtp_layer(static_cast<int>(number))] = ModelPlans::no_plan;
  if (kind == Layer::none) return;
  SpecSource source = find_source(d, kind);
  source.layer = d.layers.size() + number;
  if (source.is_switched_off()) return;

  for (const Setting* setting : {&source.rope().theta, &source.rope().fraction}) {
    if (d.config.any(setting->keys).is_list()) source.field_of(*setting).positive();
  }
  const Field changes = d["mtp_per_layer_config"][std::to_string(number)];
  if (changes.size() > (changes["num_attention_heads"] ? 1U : 0U)) changes.doubt("and is not read");

  const bool takes_overrides =
      kind == Layer::global || !has_layer(d.layers, Layer::global) || source.block.is_shared();
  Spec& spec = result.specs.emplace_back();
  read_spec(source, read_head_dim(source), options, takes_overrides, spec);
  result.takes_overrides.push_back(takes_overrides);
  index = 0;
  // No other layer may have taken this kind's entry of the block.
  if (!has_layer(d.layers, kind)) {
    UnreadKeys(d, spec.theta).check_block(source.block.base);
  }
}

// It runs once the layers' keys are judged, so that what it reads changes no verdict on them.
inline void add_other_plans(const Draft& d, const LayerSpecs& layers, const LoadOptions& options,
                            Model& model) {
  Report kept = std::exchange(d.report(), {});
  const auto add_if_sure = [&](const LayerSpecs& read) {
    const Report report = std::exchange(d.report(), {});
    return !read.others.empty() && report.status() && report.check_doubts({}) &&
           set_other_plans(read, options, model);
  };
  LayerSpecs read;
  read_indexer(d, layers, read);
  add_if_sure(read);
  for (std::size_t number = 0; number < std::size_t{max_mtp_layers}; ++number) {
    read = {};
    read_mtp_layer(d, number, options, read);
    if (!add_if_sure(read)) break;
  }
  d.report() = std::move(kept);
}

}  // namespace ropekit::detail::config
