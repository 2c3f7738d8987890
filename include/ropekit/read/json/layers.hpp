// Reads a config's Layers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/read/json/layer_types.hpp"
#include "ropekit/read/json/text_model.hpp"

namespace ropekit::detail::config {

inline std::size_t count_layers(const TextModel& model) {
  const std::string_view keys = model.family->layers_key;
  const Field count =
      keys == Family{}.layers_key ? model.config.agreed(keys) : model.config.any(keys);
  if (model.has(Quirk::counted_by_list) && count && !number_in(count.json())) {
    if (count.is_list()) return count.list_size(1, max_layers);
    const std::size_t letters = count.is_string() ? count.json().get<std::string>().size() : 0;
    if (letters >= 1 && letters <= max_layers) return letters;
  }
  const Family& family = *model.family;
  const int first = count.integer_or(family.sizes.layers, 1, max_layers);
  const Field more = model.config[family.more_layers_key];
  return static_cast<std::size_t>(first) +
         static_cast<std::size_t>(more.integer_or(family.sizes.more_layers, 0, max_layers - first));
}

inline std::string read_cycle(const Field& period, std::string_view standard) {
  if (!period) return std::string(standard);
  if (period.is_string()) {
    std::string letters = period.json().get<std::string>();
    if (!letters.empty() && letters.find_first_not_of("LG") == std::string::npos) return letters;
  }
  return with_period(standard, period.integer<std::size_t>(1, max_layers));
}

inline Layers layers_by_cycle(const TextModel& model, std::size_t count) {
  const LayerRule& rule = model.family->layers;
  const std::string cycle = read_cycle(model.config.agreed(rule.period_key), rule.cycle);
  const std::size_t shift =
      rule.ends == LayerRule::from_last ? cycle.size() - count % cycle.size() : 0;
  Layers layers = repeat_cycle(cycle, count, shift);
  const bool has_global = std::count(layers.begin(), layers.end(), Layer::global) > 0;
  if (rule.ends == LayerRule::first_global) layers.front() = Layer::global;
  if (rule.ends == LayerRule::last_global || (rule.ends == LayerRule::some_global && !has_global)) {
    layers.back() = Layer::global;
  }
  return layers;
}

inline Layers read_type_list(const Field& list, std::size_t count) {
  Layers layers(count, Layer::global);
  const std::size_t size = list.list_size(1, longest_list);
  for (std::size_t i = 0; i < count && size > 0; ++i)
    layers[i] = read_layer_type(list.at(i % size));
  return layers;
}

inline Layers read_number_list(const Field& list, std::size_t count, Layer named, Layer others) {
  Layers layers(count, others);
  for (std::size_t i = 0, size = list.list_size(0, max_layers); i < size; ++i) {
    const auto number = list.at(i).integer<std::size_t>(0, max_layers - 1);
    if (number < count) layers[number] = named;
  }
  return layers;
}

// A positive number counts as true.
inline Layers read_flag_list(const Field& list, std::size_t count, Layer if_true, Layer if_false) {
  Layers layers;
  list.list_size(count, longest_list);
  for (std::size_t i = 0; i < count; ++i) {
    const Field entry = list.at(i);
    const bool flag = entry && flag_in(entry.json()) ? entry.flag() : entry.number(0, 1e18) > 0;
    layers.push_back(flag ? if_true : if_false);
  }
  return layers;
}

inline Layers read_layer_list(const Field& list, LayerRule::List meaning, std::size_t count) {
  constexpr Layer global = Layer::global;
  constexpr Layer local = Layer::local;
  constexpr Layer none = Layer::none;
  switch (meaning) {
    case LayerRule::attention_layers: return read_number_list(list, count, global, none);
    case LayerRule::global_layers: return read_number_list(list, count, global, local);
    case LayerRule::skipped_layers: return read_number_list(list, count, none, global);
    case LayerRule::local_flags: return read_flag_list(list, count, local, global);
    case LayerRule::compression: return read_flag_list(list, count, global, local);
    case LayerRule::nope_flags: return read_flag_list(list, count, none, global);
    case LayerRule::switches:
    case LayerRule::thetas: return read_flag_list(list, count, global, none);
    case LayerRule::types: break;
  }
  return read_type_list(list, count);
}

// Some lists of switches look like lists of thetas.
inline void check_only_switches(const Field& list, std::size_t count) {
  double first = 0;
  for (std::size_t i = 0; i < min(list.size(), count); ++i) {
    const double value = list.at(i) ? number_in(list.at(i).json()).value_or(0) : 0;
    if (first == 0) first = value;
    if (value == 0 || value == first) continue;
    return list.doubt("and varies, but only says which layers rotate");
  }
}

// transformers saves a list beside the period that it was made from, or beside the default period.
// Any other period was set on purpose, and the list would overrule it.
inline Layers checked_against_period(const TextModel& model, const Field& list, Layers layers) {
  const LayerRule& rule = model.family->layers;
  const Field period = model.config.agreed(rule.period_key);
  if (!period || rule.adjust != nullptr || !(number_in(period.json()) > 0) ||
      read_cycle(period, rule.cycle) == rule.cycle) {
    return layers;
  }
  const Layers cycled = layers_by_cycle(model, layers.size());
  // Many families make their last layer a global one.
  const auto differs = std::mismatch(layers.begin(), layers.end() - 1, cycled.begin()).first;
  if (differs != layers.end() - 1) {
    period.doubt(message("but {} differs at layer {}", list.path(), differs - layers.begin()));
  }
  return layers;
}

inline Layers read_layer_kinds(const TextModel& model, std::size_t count) {
  const LayerRule& rule = model.family->layers;
  const Field types = model.config["layer_types"];
  const Field list = model.config[rule.list_key];
  if ((types || rule.cycle == "?") && rule.list < LayerRule::global_layers) {
    types.list_size(count, longest_list);
    return checked_against_period(model, types, read_type_list(types, count));
  }
  // Llama 4 is published with an empty no_rope_layers, which stands for the default.
  const bool is_blank = rule.list == LayerRule::switches && list.is_list() && list.size() == 0;
  list.mark_consumed();
  if (list && !is_blank) {
    if (rule.list == LayerRule::switches) check_only_switches(list, count);
    return checked_against_period(model, list, read_layer_list(list, rule.list, count));
  }
  const Field flags = model.config[rule.nope_flags_key];
  if (!flags) return layers_by_cycle(model, count);
  return checked_against_period(model, flags, read_layer_list(flags, LayerRule::nope_flags, count));
}

// Where all layers rotate alike, layer_types matters only if it names a layer that cannot.
inline Layers read_uniform_layers(const TextModel& model, std::size_t count) {
  Layers layers(count, Layer::global);
  const Field types = model.config["layer_types"];
  for (std::size_t i = 0; types.is_list() && i < min(types.size(), count); ++i) {
    const std::string name = types.at(i).name();
    const std::optional<Layer> kind = layer_named(name);
    if (kind == Layer::local) layers[i] = Layer::local;
    const bool attends = has_word(name, "attention attn sparse") && !has_word(name, "linear nope");
    if (kind ? kind != Layer::none : attends) continue;
    types.report().doubt(message("{} is {}, but every layer of {} rotates", types.at(i).path(),
                                 types.at(i).shown(), model.title()),
                         {types.path()});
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
  if (rule.adjust != nullptr) rule.adjust(model.config, layers);
  if (const Field list = model.config[rule.switches_key]; list.size() > 0) {
    const Layers switches = read_layer_list(list, LayerRule::switches, layers.size());
    for (std::size_t i = 0; i < layers.size(); ++i) {
      if (switches[i] == Layer::none) layers[i] = Layer::none;
    }
  }
  const bool has_no_window =
      model.has(Quirk::nope_needs_window) && model.config["sliding_window"].is_null();
  if (!rule.global_rotates && !has_no_window) {
    std::replace(layers.begin(), layers.end(), Layer::global, Layer::none);
  }
  return layers;
}

}  // namespace ropekit::detail::config
