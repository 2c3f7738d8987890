// The Spec of every layer of the text model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ropekit/read/build.hpp"
#include "ropekit/read/json/read_spec.hpp"

namespace ropekit::detail::config {

struct ConfigSpecs : LayerSpecs {
  std::vector<LayerKind> kinds{};  // one for each kind that rotates
};

inline std::vector<LayerKind> find_kinds(const TextModel& model, const Field& defaults,
                                         const Layers& layers) {
  const Blocks rule = model.family->blocks;
  const bool has_defaults = rule == Blocks::scale_global || rule == Blocks::scale_all;
  std::vector<LayerKind> kinds;
  for (const Layer kind : {Layer::global, Layer::local}) {
    if (std::find(layers.begin(), layers.end(), kind) == layers.end()) {
      // A config may hold the theta of a kind of layer that it lacks.
      const Theta& local = model.family->local_theta;
      const Theta& unused = kind == Layer::local ? local : model.family->theta;
      if (local.value > 0) model.config[unused.key].mark_consumed();
      continue;
    }
    Block block = find_block(model, defaults, kind);
    if (block.is_per_type && block.base.is_null() && !has_defaults) continue;  // NoPE
    const bool takes_overrides = kinds.empty() || (!block.is_per_type && block.is_scaled);
    kinds.push_back({kind, std::move(block), takes_overrides});
  }
  return kinds;
}

// per_layer_config maps layer numbers to keys that differ there. Returns the head_dims among them.
inline std::map<std::size_t, int> read_own_head_dims(const TextModel& model) {
  std::map<std::size_t, int> head_dims;
  const Field table = model.config["per_layer_config"];
  if (table && !table.is_object()) table.refuse("an object");
  if (!table.is_object()) return head_dims;
  for (const auto& [number, entry] : table.json().items()) {
    if (!entry.is_object()) continue;
    const bool is_number = !number.empty() && number.size() < 9 &&
                           number.find_first_not_of("0123456789") == std::string::npos;
    if (!is_number) table[number].refuse("under the number of a layer");
    for (const auto& member : entry.items()) {
      const bool is_width =
          member.key() == "head_dim" && model.family->window.place != Window::latent;
      if (is_width && is_number) {
        head_dims[std::stoul(number)] = table[number]["head_dim"].integer(2, max_head_dim);
      } else if (is_rope_key(member.key()) || is_position_key(member.key())) {
        table[number][member.key()].refuse("absent: only head_dim is read there",
                                           ErrorCode::unsupported);
      }
    }
  }
  // Each width is a reading of the block, and time must stay linear in the size of the file.
  std::set<int> widths;
  for (const auto& [layer, head_dim] : head_dims) widths.insert(head_dim);
  if (widths.size() > 8) {
    table.refuse("one with at most 8 different head_dims", ErrorCode::unsupported);
  }
  return head_dims;
}

// What the config's lists say of one layer: its theta and its fraction, or 0 for no list.
inline std::pair<double, double> listed_values(const TextModel& model, std::size_t layer) {
  const auto entry = [&](std::string_view key) {
    const Field value = model.config[model.has(Quirk::layer_lists) ? key : ""].at(layer);
    return value ? value.number(0, 1e18) : 0;
  };
  return {entry(model.family->theta.key), entry(model.family->window.fraction_key)};
}

inline ConfigSpecs read_layer_specs(const TextModel& whole, const Field& defaults,
                                    const LoadOptions& options) {
  const Layers layers = read_layers(whole);
  const LayerRule& rule = whole.family->layers;
  const Field thetas = whole.config[rule.list == LayerRule::thetas ? rule.list_key : ""];
  const std::map<std::size_t, int> head_dims = read_own_head_dims(whole);
  ConfigSpecs result{{.layers = std::vector<int>(layers.size(), ModelPlans::no_plan)},
                     find_kinds(whole, defaults, layers)};
  result.heads_may_differ = !head_dims.empty() || whole.family->global_head_dim > 0 ||
                            whole.family->local_family != nullptr;
  for (const LayerKind& kind : result.kinds) {
    const TextModel model = kind.kind == Layer::local ? whole.of_local_layers() : whole;
    const int usual_head_dim = read_head_dim(model, kind.kind);
    // Layers that agree in all of these share a Spec, so that the block is read once for them.
    std::map<std::pair<int, std::pair<double, double>>, Spec> read;
    std::map<std::pair<const Spec*, double>, int> by_spec_and_theta;
    for (std::size_t i = 0; i < layers.size() && model.config.report().status(); ++i) {
      if (layers[i] != kind.kind) continue;
      const int head_dim = head_dims.contains(i) ? head_dims.at(i) : usual_head_dim;
      const auto [entry, is_unread] = read.try_emplace({head_dim, listed_values(model, i)});
      Spec& spec = entry->second;
      if (is_unread) read_spec(model, kind, i, head_dim, options, spec);
      const double theta = thetas ? thetas.at(i).positive() : spec.theta;
      const auto [found, is_new] =
          by_spec_and_theta.try_emplace({&spec, theta}, static_cast<int>(result.specs.size()));
      result.layers[i] = found->second;
      if (!is_new) continue;
      result.specs.emplace_back(spec).theta = theta;
      result.takes_overrides.push_back(kind.takes_overrides);
    }
  }
  return result;
}

}  // namespace ropekit::detail::config
