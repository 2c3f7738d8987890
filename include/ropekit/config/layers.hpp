// Which layers rotate, and which of them are global or local.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/config/text_model.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

// The letters are those of LayerRule::cycle.
enum class Layer : char { global = 'G', local = 'L', none = '-' };
using Layers = std::vector<Layer>;

// For the values of layer_types and the keys of a block with an entry for each type.
inline std::optional<Layer> layer_named(std::string_view type) {
  if (is_among(type,
               "full_attention attention hybrid indexed_attention deepseek_sparse_attention "
               "compress compressed_sparse_attention heavily_compressed_attention")) {
    return Layer::global;
  }
  if (is_among(type, "sliding_attention chunked_attention hybrid_sliding main")) {
    return Layer::local;
  }
  if (is_among(type, "linear_attention mamba conv recurrent mlp moe")) return Layer::none;
  return std::nullopt;
}

inline std::size_t count_layers(const TextModel& model) {
  const Field count = model.config.any(model.family->layers_key);
  if (model.has(Quirk::counted_by_list) && count && !number_in(count.json())) {
    if (count.is_list()) return count.list_size(1, max_layers);
    const std::size_t letters = count.is_string() ? count.json().get<std::string>().size() : 0;
    if (letters >= 1 && letters <= max_layers) return letters;
  }
  return static_cast<std::size_t>(count.integer_or(model.family->sizes.layers, 1, max_layers));
}

// Entries past the last layer belong to multi-token prediction heads.
inline constexpr std::size_t longest_list = std::size_t{2} * max_layers;

inline Layer read_layer_type(const Field& type) {
  const std::optional<Layer> layer = layer_named(type.name());
  if (!layer) {
    type.refuse("a known layer type, such as full_attention, sliding_attention or linear_attention",
                ErrorCode::unsupported);
  }
  return layer.value_or(Layer::none);
}

// With period 6, LLLG becomes LLLLLG and GLL becomes GLLLLL.
inline std::string read_cycle(const Field& period, std::string_view standard) {
  if (!period) return std::string(standard);
  if (period.is_string()) {
    std::string letters = period.json().get<std::string>();
    if (!letters.empty() && letters.find_first_not_of("LG") == std::string::npos) return letters;
  }
  const std::string common(period.integer<std::size_t>(1, max_layers) - 1, standard[1]);
  return standard[0] == standard[1] ? common + standard.back() : standard[0] + common;
}

inline Layers repeat_cycle(const TextModel& model, std::size_t count) {
  const LayerRule& rule = model.family->layers;
  const std::string cycle = read_cycle(model.config[rule.period_key], rule.cycle);
  const std::size_t shift =
      rule.ends == LayerRule::from_last ? cycle.size() - count % cycle.size() : 0;
  Layers layers(count);
  for (std::size_t i = 0; i < count; ++i) layers[i] = Layer{cycle[(i + shift) % cycle.size()]};
  const bool has_global = std::count(layers.begin(), layers.end(), Layer::global) > 0;
  if (rule.ends == LayerRule::first_global) layers.front() = Layer::global;
  if (rule.ends == LayerRule::last_global || (rule.ends == LayerRule::some_global && !has_global)) {
    layers.back() = Layer::global;
  }
  return layers;
}

inline Layers read_layer_list(const Field& list, LayerRule::List meaning, std::size_t count) {
  Layers layers(count, meaning == LayerRule::attention_layers ? Layer::none : Layer::global);
  if (meaning == LayerRule::types) {
    const std::size_t size = list.list_size(1, longest_list);
    for (std::size_t i = 0; i < count && size > 0; ++i) {
      layers[i] = read_layer_type(list.at(i % size));
    }
  } else if (meaning == LayerRule::attention_layers || meaning == LayerRule::skipped_layers) {
    const Layer named = meaning == LayerRule::attention_layers ? Layer::global : Layer::none;
    for (std::size_t i = 0, size = list.list_size(0, max_layers); i < size; ++i) {
      const auto number = list.at(i).integer<std::size_t>(0, max_layers - 1);
      if (number < count) layers[number] = named;
    }
  } else {
    list.list_size(count, longest_list);
    for (std::size_t i = 0; i < count; ++i) {
      const Field entry = list.at(i);
      const bool is_on = entry && flag_in(entry.json()) ? entry.flag() : entry.number(0, 1e18) > 0;
      if (is_on == (meaning != LayerRule::nope_flags)) continue;
      layers[i] = meaning == LayerRule::compression ? Layer::local : Layer::none;
    }
  }
  return layers;
}

// Some lists of switches look like lists of thetas.
inline void check_only_switches(const Field& list, std::size_t count) {
  double first = 0;
  for (std::size_t i = 0; i < min(list.size(), count); ++i) {
    const double value = list.at(i) ? number_in(list.at(i).json()).value_or(0) : 0;
    if (first == 0) first = value;
    if (value == 0 || value == first) continue;
    return list.report().warn(message("{} varies, but only says which layers rotate", list.path()));
  }
}

inline Layers read_layer_kinds(const TextModel& model, std::size_t count) {
  const LayerRule& rule = model.family->layers;
  const Field types = model.config["layer_types"];
  const Field list = model.config[rule.list_key];
  model.config[rule.period_key]
      .mark_consumed();  // a list is saved beside the period that it was made from
  if ((types || rule.cycle == "?") && rule.list < LayerRule::skipped_layers) {
    types.list_size(count, longest_list);
    return read_layer_list(types, LayerRule::types, count);
  }
  // Llama 4 is published with an empty no_rope_layers, which stands for the default.
  const bool is_blank = rule.list == LayerRule::switches && list.is_list() && list.size() == 0;
  list.mark_consumed();
  if (list && !is_blank) {
    if (rule.list == LayerRule::switches) check_only_switches(list, count);
    return read_layer_list(list, rule.list, count);
  }
  const Field flags = model.config[rule.nope_flags_key];
  return flags ? read_layer_list(flags, LayerRule::nope_flags, count) : repeat_cycle(model, count);
}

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
inline void apply_dense_prefix(const TextModel& model, Layers& layers) {
  const Field& config = model.config;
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

inline void check_local_flags(const Field& flags, const Layers& layers) {
  flags.mark_consumed();
  for (std::size_t i = 0; i < min(flags.size(), layers.size()); ++i) {
    if (flags.at(i).flag() == (layers[i] == Layer::local)) continue;
    return flags.report().warn(
        message("{} is ignored, and differs at layer {}; give layer_types", flags.path(), i));
  }
}

// Where all layers rotate alike, layer_types matters only if it names a layer that cannot.
inline Layers read_uniform_layers(const TextModel& model, std::size_t count) {
  Layers layers(count, Layer::global);
  const Field types = model.config["layer_types"];
  for (std::size_t i = 0; types.is_list() && i < min(types.size(), count); ++i) {
    if (layer_named(types.at(i).name()) == Layer::local) layers[i] = Layer::local;
    if (layer_named(types.at(i).name()) != Layer::none) continue;
    types.report().warn(message("{} is {}, but every layer of \"{}\" is taken to rotate",
                                types.at(i).path(), types.at(i).shown(), model.type),
                        "layer_types");
  }
  return layers;
}

inline bool is_switched_on(const TextModel& model) {
  const Switch& rule = model.family->enabled_by;
  if (model.has(Quirk::null_theta_is_nope)) {
    const Field inner = model.config["rope_parameters"]["rope_theta"];
    return !inner.is_null() && (inner || !model.config["rope_theta"].is_null());
  }
  if (rule.on.empty()) return true;
  const Field value = model.config[rule.key];
  if (!value) return rule.by_default;
  return is_among(rule.on, "true false") ? value.flag() == (rule.on == "true")
                                         : value.name() == rule.on;
}

inline Layers read_layers(const TextModel& model) {
  const LayerRule& rule = model.family->layers;
  const std::size_t count = count_layers(model);
  if (!is_switched_on(model)) return Layers(count, Layer::none);
  if (rule.cycle.empty()) return read_uniform_layers(model, count);

  Layers layers = read_layer_kinds(model, count);
  if (rule.ends == LayerRule::last_always_global) layers.back() = Layer::global;
  if (model.has(Quirk::dense_prefix)) apply_dense_prefix(model, layers);
  if (model.has(Quirk::ling)) apply_ling(model.config, layers);
  if (model.has(Quirk::local_flags)) {
    check_local_flags(model.config["hybrid_layer_pattern"], layers);
  }
  const bool has_no_window =
      model.has(Quirk::nope_needs_window) && model.config["sliding_window"].is_null();
  if (!rule.global_rotates && !has_no_window) {
    std::replace(layers.begin(), layers.end(), Layer::global, Layer::none);
  }
  return layers;
}

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA
