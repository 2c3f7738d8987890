// Picks out of rope_scaling and rope_parameters the keys that serve one kind of layer.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "ropekit/read/json/layers.hpp"

namespace ropekit::detail::config {

// Up to two objects, either of which may be absent; a key in `overrides` hides the one in `base`.
struct Block {
  Field overrides;
  Field base;
  bool is_per_type = false;
  bool is_scaled = true;  // else these layers take all but the scaling

  Field operator[](std::string_view key) const {
    return overrides ? overrides[key] | base[key] : base[key];
  }
  const Field& whole() const { return overrides ? overrides : base; }
  Field type() const { return overrides.any("rope_type type") | base.any("rope_type type"); }
  bool is_proportional() const { return type().is_string() && type().name() == "proportional"; }
};

inline bool has_layer_entries(const Field& block) {
  if (!block.is_object()) return false;
  for (const auto& member : block.json().items()) {
    if ((member.value().is_object() || member.value().is_null()) && layer_named(member.key())) {
      return true;
    }
  }
  return false;
}

// Like ==, without its recursion past the depth that a block can have.
inline bool is_same(const Json& a, const Json& b, int depth = 3) {
  if (!a.is_structured() || !b.is_structured()) return a == b;
  if (depth == 0 || a.type() != b.type() || a.size() != b.size()) return false;
  for (auto i = a.begin(), j = b.begin(); i != a.end(); ++i, ++j) {
    if ((a.is_object() && i.key() != j.key()) || !is_same(*i, *j, depth - 1)) return false;
  }
  return true;
}

// Whether a block has this member too. "mrope" is the old name for a default block with sections.
inline bool has_member(const Json& block, const std::string& key, const Json& value) {
  const bool is_type = is_among(key, "type rope_type");
  if (is_type && value == "mrope") return true;
  auto found = block.find(key);
  if (is_type && found == block.end()) found = block.find(key == "type" ? "rope_type" : "type");
  return found != block.end() && is_same(value, *found);
}

// Several names mean one kind of layer, and all layers of that kind get one entry.
inline Field entry_for(const Field& block, Layer kind) {
  std::optional<Field> first;
  for (const auto& member : block.json().items()) {
    if (layer_named(member.key()) != kind) continue;
    const Field entry = block[member.key()];
    if (!entry && !entry.is_null()) continue;
    if (!first) first = entry;
    if (is_same(entry.json(), first->json())) continue;
    entry.doubt(message("but those layers take {}, which differs", first->path()));
  }
  return first.value_or(block[kind == Layer::local ? "sliding_attention" : "full_attention"]);
}

// transformers drops rope_parameters, theta and all, if there is a rope_scaling.
inline void check_replaced(const Field& parameters, const Field& scaling, const Field& config) {
  if (!parameters) return;
  const Field theta = scaling["rope_theta"] | config["rope_theta"];
  const auto is_kept = [&](const auto& member) {
    if (member.key() == "rope_theta") return theta && is_same(theta.json(), member.value());
    return has_member(scaling.json(), member.key(), member.value());
  };
  const auto members = parameters.json().items();
  if (parameters.is_object() && std::all_of(members.begin(), members.end(), is_kept)) return;
  parameters.doubt(
      message("but {} differs and replaces all of it, rope_theta too", scaling.path()));
}

inline bool takes_scaling(const TextModel& model, Layer kind) {
  const Field types = model.config[model.family->scaled_types_key];
  for (std::size_t i = 0; types && i < types.list_size(0, 64); ++i) {
    if (read_layer_type(types.at(i)) == kind) return true;
  }
  const Blocks rule = model.family->blocks;
  return types.size() == 0 &&
         (kind == Layer::global || (rule != Blocks::scale_global && rule != Blocks::global_only));
}

// `defaults` is the family's default block, or absent.
inline Block find_block(const TextModel& model, const Field& defaults, Layer kind) {
  const Blocks rule = model.family->blocks;
  const Field absent = model.config[""];
  if (rule == Blocks::none) return {absent, absent};
  Field scaling = rule == Blocks::parameters_only ? absent : model.config["rope_scaling"];
  Field parameters = model.config["rope_parameters"];
  scaling.mark_consumed();
  parameters.mark_consumed();
  if (scaling.is_object() && scaling.size() == 0) scaling = absent;

  const bool is_laid_over = rule == Blocks::scale_global || rule == Blocks::scale_all;
  if (scaling && (!is_laid_over || has_layer_entries(scaling))) {
    check_replaced(parameters, scaling, model.config);
    parameters = scaling;
    scaling = absent;
  }
  if (!parameters && defaults) parameters = defaults;
  if (model.has(Quirk::compressed) && !scaling && !has_layer_entries(parameters)) {
    scaling = parameters;
    parameters = absent;
  }
  const bool is_scaled = takes_scaling(model, kind);
  if (!is_scaled) scaling = absent;

  if (has_layer_entries(parameters)) {
    const Field entry = entry_for(parameters, kind);
    if (!entry && !entry.is_null() && !is_laid_over) {
      entry.refuse("given, for the layers of that type");
    }
    return {scaling, entry, true};
  }
  if (parameters.size() > 0 && (is_laid_over || rule == Blocks::per_type)) {
    parameters.refuse(message("one with an entry for each layer type in \"{}\"", model.type));
  }
  return {scaling, parameters, is_laid_over, is_scaled || is_laid_over};
}

}  // namespace ropekit::detail::config
