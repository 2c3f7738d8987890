// The Spec of every layer of the text model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "ropekit/config/read_spec.hpp"
#include "ropekit/plan/model_plans.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

struct LayerSpecs {
  std::vector<LayerKind> kinds{};  // one for each kind that rotates
  std::vector<Spec> specs{};
  std::vector<bool> takes_overrides{};  // for each spec
  std::vector<int> layers{};            // as in ModelPlans
};

inline std::vector<LayerKind> find_kinds(const TextModel& model, const Field& defaults,
                                         const Layers& layers) {
  const Blocks rule = model.family->blocks;
  const bool has_defaults = rule == Blocks::scale_global || rule == Blocks::scale_all;
  std::vector<LayerKind> kinds;
  for (const Layer kind : {Layer::global, Layer::local}) {
    const auto first = std::find(layers.begin(), layers.end(), kind);
    if (first == layers.end()) continue;
    Block block = find_block(model, defaults, kind);
    if (block.is_per_type && block.under.is_null() && !has_defaults) continue;  // NoPE
    const bool takes_overrides = kinds.empty() || !block.is_per_type;
    kinds.push_back({kind, std::move(block), static_cast<std::size_t>(first - layers.begin()),
                     takes_overrides});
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
      } else if (is_rope_key(member.key()) || member.key() == "qk_nope_head_dim") {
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

inline LayerSpecs read_layer_specs(const TextModel& model, const Field& defaults,
                                   const LoadOptions& options) {
  const Layers layers = read_layers(model);
  const LayerRule& rule = model.family->layers;
  const Field thetas = model.config[rule.list == LayerRule::thetas ? rule.list_key : ""];
  const std::map<std::size_t, int> head_dims = read_own_head_dims(model);
  LayerSpecs result{.kinds = find_kinds(model, defaults, layers),
                    .layers = std::vector<int>(layers.size(), ModelPlans::no_plan)};
  for (const LayerKind& kind : result.kinds) {
    const int usual_head_dim = read_head_dim(model, kind.kind);
    std::map<int, Spec> by_head_dim;
    std::map<std::pair<int, double>, int> by_head_dim_and_theta;
    for (std::size_t i = 0; i < layers.size() && model.config.report().status(); ++i) {
      if (layers[i] != kind.kind) continue;
      const int head_dim = head_dims.contains(i) ? head_dims.at(i) : usual_head_dim;
      if (!by_head_dim.contains(head_dim)) {
        by_head_dim.emplace(head_dim, read_spec(model, kind, head_dim, options));
      }
      const Spec& spec = by_head_dim.at(head_dim);
      const double theta = thetas ? thetas.at(i).positive() : spec.theta;
      const auto [found, is_new] = by_head_dim_and_theta.try_emplace(
          {head_dim, theta}, static_cast<int>(result.specs.size()));
      result.layers[i] = found->second;
      if (!is_new) continue;
      result.specs.push_back(spec);
      result.specs.back().theta = theta;
      result.takes_overrides.push_back(kind.takes_overrides);
    }
  }
  return result;
}

// Applies the overrides of theta and pairing, and lets layers that rotate alike share a plan.
inline Result<ModelPlans> make_model_plans(const LayerSpecs& read, const LoadOptions& options) {
  std::vector<Spec> specs;
  std::vector<int> layers = read.layers;
  std::map<int, int> new_index;
  std::map<std::tuple<std::uint64_t, std::int64_t, std::uint64_t>, int> by_rotation;
  for (int& index : layers) {
    if (index == ModelPlans::no_plan) continue;
    if (!new_index.contains(index)) {
      Spec spec = read.specs[static_cast<std::size_t>(index)];
      spec.pairing = options.pairing.value_or(spec.pairing);
      if (read.takes_overrides[static_cast<std::size_t>(index)]) {
        spec.theta = options.theta.value_or(spec.theta);
      }
      const Result<Plan> first = make_plan(spec);
      ROPEKIT_TRY(first);
      const Result<Plan> next = make_plan(spec, min(first->max_length + 1, max_sequence_length));
      ROPEKIT_TRY(next);
      const auto [found, is_new] =
          by_rotation.try_emplace({fingerprint(*first), first->max_length, fingerprint(*next)},
                                  static_cast<int>(specs.size()));
      if (is_new) specs.push_back(spec);
      new_index[index] = found->second;
    }
    index = new_index[index];
  }
  return ModelPlans::make(std::move(specs), std::move(layers), options.sequence_length);
}

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA
