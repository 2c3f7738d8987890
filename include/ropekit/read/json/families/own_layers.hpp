// Rules for layers that no column can say. Each is a row's LayerRule::adjust.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>

#include "ropekit/read/json/layer_types.hpp"

namespace ropekit::detail::config {

// Ling 2.5 shares its model type with Ling 3, whose linear attention has a convolution and no RoPE.
inline void apply_ling(const Field& config, Layers& layers) {
  const Field architecture = config["architectures"].at(0);
  const bool is_2_5 = architecture.is_string()
                          ? architecture.name().starts_with("bailingmoev2") ||
                                architecture.name().starts_with("bailingmoelinear")
                          : !config["short_conv_kernel_size"] &&
                                config.any("rotary_dim linear_rope group_norm_size");
  if (const Field type = config["full_attention_type"]; type && type.name() != "mla") {
    type.refuse("mla", ErrorCode::unsupported);
  }
  const bool linear_rotates = is_2_5 && config["linear_rope"].flag_or(true);
  const bool latent_rotates = !config["use_mla_nope"].flag_or(false);
  for (Layer& layer : layers) {
    if (layer == Layer::none && linear_rotates) layer = Layer::local;
    if (layer == Layer::global && !latent_rotates) layer = Layer::none;
  }
}

// Cohere2-MoE: the cycle starts after the dense layers, and with a period of 1 those all rotate.
inline void apply_dense_prefix(const Field& config, Layers& layers) {
  const auto dense = static_cast<std::size_t>(
      config["first_k_dense_replace"].integer_or(0, 0, static_cast<int>(layers.size())));
  const auto period =
      config["prefix_dense_sliding_window_pattern"].integer_or<std::size_t>(1, 1, max_layers);
  const bool is_listed = static_cast<bool>(config["layer_types"]);
  if (!is_listed) {
    std::shift_right(layers.begin(), layers.end(), static_cast<std::ptrdiff_t>(dense));
  }
  const Field mlp_types = config["mlp_layer_types"];
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (!is_listed && i < dense) layers[i] = (i + 1) % period == 0 ? Layer::global : Layer::local;
    const bool is_dense = mlp_types ? mlp_types.at(i).name() == "dense" : i < dense;
    if (is_dense && period == 1) layers[i] = Layer::local;
  }
}

// MiMo-V2-Flash: hybrid_layer_pattern restates which layers are local.
inline void check_local_flags(const Field& config, Layers& layers) {
  const Field flags = config["hybrid_layer_pattern"];
  flags.mark_consumed();
  for (std::size_t i = 0; i < min(flags.size(), layers.size()); ++i) {
    if (flags.at(i).flag() == (layers[i] == Layer::local)) continue;
    return flags.doubt(message("but is not read, and differs at layer {}; give layer_types", i));
  }
}

// Baichuan's 13B models have ALiBi, and no key says so.
inline void apply_baichuan(const Field& config, Layers& layers) {
  if (config["hidden_size"].integer(1, 1 << 24) == 5120) layers.assign(layers.size(), Layer::none);
}

inline void apply_block_configs(const Field& config, Layers& layers) {
  const Field blocks = config["block_configs"];
  for (std::size_t i = 0; blocks && i < layers.size(); ++i) {
    blocks.list_size(layers.size(), longest_list);
    const Field attention = blocks.at(i)["attention"];
    if (attention["no_op"].flag_or(false) || attention["replace_with_linear"].flag_or(false)) {
      layers[i] = Layer::none;
    }
  }
}

// Dory's configs count each MLP as a layer. Its plans are numbered as in transformers, without
// them.
inline void fold_mlp_layers(const Field& config, Layers& layers) {
  std::erase(layers, Layer::none);
  if (layers.empty()) config["layer_types"].refuse("a list with an attention layer");
}

inline void apply_dots3_default(const Field& config, Layers& layers) {
  const bool slides = config["use_sliding_window"].flag_or(true);
  for (std::size_t i = 2; slides && !config["layer_types"] && i < layers.size(); ++i) {
    layers[i] = i % 4 == 1 ? Layer::global : Layer::local;
  }
}

// ERNIE 5.5: a ratio of -2 marks latent attention.
inline void apply_ernie_ratios(const Field& config, Layers& layers) {
  const Field ratios = config["compress_ratios"];
  ratios.list_size(layers.size(), longest_list);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    layers[i] = ratios.at(i).integer(-2, 1 << 24) == -2 ? Layer::local : Layer::global;
  }
}

// IQuest Q1: a lead, a repeated block and a tail. Its no_rope_layers holds layer numbers.
inline void apply_iquest(const Field& config, Layers& layers) {
  std::string letters;
  const auto add = [&](const char* key, const char* usual, int times) {
    const Field list = config[key];
    std::string block = list ? "" : usual;
    for (std::size_t i = 0; list && i < list.list_size(0, max_layers); ++i) {
      block += static_cast<char>(read_layer_type(list.at(i)));
    }
    for (; times > 0 && letters.size() <= max_layers; --times) letters += block;
  };
  add("first_layers_types", "G", 1);
  add("hybrid_layers_types_block", "GLLL",
      config["num_hybrid_layers_block"].integer_or(21, 0, max_layers));
  add("last_layers_types", "GGG", 1);
  if (!config["use_hybrid_layers"].flag_or(true) || !config["use_sliding_window"].flag_or(true) ||
      config["sliding_window"].is_null()) {
    letters.assign(layers.size(), 'G');
  }
  if (letters.size() != layers.size()) {
    return config["num_hidden_layers"].refuse(
        message("{}, as the lists of layer types add up to", letters.size()));
  }
  layers = repeat_cycle(letters, layers.size());
  const Field skipped = config["no_rope_layers"];
  for (std::size_t i = 0; skipped && i < skipped.list_size(0, max_layers); ++i) {
    layers[skipped.at(i).integer<std::size_t>(0, layers.size() - 1)] = Layer::none;
  }
}

// MiniCPM-SALA: lightning attention is local here, and each kind has a switch.
inline void apply_mixer_types(const Field& config, Layers& layers) {
  const Field mixers = config["mixer_types"];
  const std::size_t size = mixers ? mixers.list_size(1, longest_list) : 0;
  const bool attention_rotates = config["attn_use_rope"].flag_or(true);
  const bool lightning_rotates = config["lightning_use_rope"].flag_or(true);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const bool is_lightning = size > 0 && mixers.at(i % size).name().starts_with("lightning");
    layers[i] = is_lightning ? Layer::local : Layer::global;
    if (!(is_lightning ? lightning_rotates : attention_rotates)) layers[i] = Layer::none;
  }
}

// params.json: Llama 4 gives an interval, and Mistral a cycle of words with commas between.
inline void apply_native_nope(const Field& config, Layers& layers) {
  if (const Field interval = config["nope_layer_interval"]) {
    layers = repeat_cycle(with_period("GG-", interval.integer<std::size_t>(1, max_layers)),
                          layers.size());
  }
  const Field nope = config[config["dsa"] ? "nope" : ""];
  if (!nope.is_string()) return;
  nope.mark_consumed();
  std::string words = nope.json().get<std::string>();
  std::replace(words.begin(), words.end(), ',', ' ');
  std::string cycle;
  for (const std::string_view word : words_of(words)) cycle += word == "nope" ? '-' : 'G';
  if (!cycle.empty()) layers = repeat_cycle(cycle, layers.size());
}

inline void check_other_attention(const Field& config, Layers& /*layers*/) {
  const Field other = config["attention_other_setting"]["head_dim"];
  if (other && config["head_dim"] && other.positive() != config["head_dim"].positive()) {
    other.refuse("equal to head_dim", ErrorCode::unsupported);
  }
}

}  // namespace ropekit::detail::config
