// A block is rope_scaling or rope_parameters. This picks the keys of it that serve one kind of
// layer, and reads their scheme.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ropekit/read/json/family.hpp"

namespace ropekit::detail::config {

// Up to two objects, either of which may be absent; a key in `overlay` hides the one in `base`.
struct Block {
  Field overlay;
  Field base;
  bool is_per_type = false;
  bool is_scaled = true;  // else these layers take all but the scaling
  // transformers saves a rope_scaling that was spelt with "type" laid over its own default, which
  // has "rope_type": "default".
  bool was_overlaid = false;

  Field operator[](std::string_view key) const {
    return overlay ? overlay[key] | base[key] : base[key];
  }
  const Field& whole() const { return overlay ? overlay : base; }
  // Whether these layers take the one block of the whole model, with its scaling.
  bool is_shared() const { return !is_per_type && is_scaled; }
  Field type() const {
    if (was_overlaid && !overlay && base["type"] && base["rope_type"].is_named("default")) {
      return base["type"];
    }
    return overlay.any({"rope_type", "type"}) | base.any({"rope_type", "type"});
  }
};

// All that the Spec of one layer is read from.
struct SpecSource {
  const Draft& draft;
  Layer kind;
  Block block;
  std::size_t layer = 0;

  const Rope& rope() const { return kind == Layer::local ? draft.local_rope : draft; }
  // A null in place of its entry switches RoPE off in a kind of layer.
  bool is_switched_off() const {
    return block.is_per_type && block.base.is_null() && !draft.scaling_overlays;
  }
  bool states_theta() const { return block["rope_theta"] || draft["rope_theta"]; }

  Field field_of(const Setting& setting) const {
    Field field = draft.config.any(setting.keys);
    if (!setting.may_list_layers || !field.is_list()) return field;
    field.mark_read();
    return field.at(layer);
  }
};

inline bool has_layer_entries(const Field& block) {
  if (!block.is_object()) return false;
  const auto members = block.json().items();
  return std::any_of(members.begin(), members.end(), [](const auto& member) {
    return (member.value().is_object() || member.value().is_null()) && layer_named(member.key());
  });
}

// If a family's default has an entry for each layer type, so must its configs.
inline bool needs_layer_entries(const Draft& d) { return has_layer_entries(d.default_block()); }

// Whether a block has this member too. "mrope" is the old name for a default block with sections.
inline bool has_member(const Json& block, const std::string& key, const Json& value) {
  const bool is_type = key == "type" || key == "rope_type";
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
inline void doubt_replaced_parameters(const Draft& d) {
  if (!d.parameters) return;
  const Field theta = d.scaling["rope_theta"] | d["rope_theta"];
  const auto is_kept = [&](const auto& member) {
    if (member.key() == "rope_theta") return theta && is_same(theta.json(), member.value());
    return has_member(d.scaling.json(), member.key(), member.value());
  };
  const auto members = d.parameters.json().items();
  if (d.parameters.is_object() && std::all_of(members.begin(), members.end(), is_kept)) return;
  d.parameters.doubt(
      message("but {} differs and replaces all of it, rope_theta too", d.scaling.path()));
}

inline SpecSource find_source(const Draft& d, Layer kind) {
  SpecSource source{d, kind, {d.scaling, d.parameters}};
  auto& [overlay, base, is_per_type, is_scaled, was_overlaid] = source.block;
  overlay.mark_read();
  base.mark_read();
  if (overlay && (!d.scaling_overlays || has_layer_entries(overlay))) {
    doubt_replaced_parameters(d);
    base = std::exchange(overlay, d.config.absent());
  }
  base = base | d.default_block();
  if (!source.rope().takes_flat_scaling) overlay = d.config.absent();

  is_per_type = d.scaling_overlays || has_layer_entries(base);
  is_scaled = is_per_type || source.rope().takes_flat_scaling;
  if (has_layer_entries(base)) {
    base = entry_for(base, kind);
    was_overlaid = d.scaling_overlays;
    if (!base && !base.is_null() && !d.scaling_overlays) {
      base.refuse("given, for the layers of that type");
    }
  } else if (base.size() > 0 && (d.scaling_overlays || needs_layer_entries(d))) {
    base.refuse(message("one with an entry for each layer type in {}", d.title()));
  }
  return source;
}

inline std::string resolve_alias(const SpecSource& source, const std::string& name) {
  const Draft& d = source.draft;
  const bool has_sections = d.axes.is_optional ? static_cast<bool>(source.block["mrope_section"])
                                               : d.axes.layout == Axes::sectioned;
  if (name == "mrope" && has_sections) return "default";
  if (name == "axial" && d.axes.layout == Axes::patches) return "default";
  if (name == "deepseek_yarn" && source.rope().extent == RotatedPart::latent) return "yarn";
  if (name == "su") return "longrope";
  return d.rename_scheme != nullptr ? d.rename_scheme(source.block, name) : name;
}

inline std::string read_scheme_name(const SpecSource& source) {
  const Draft& d = source.draft;
  const Field type = source.block.type();
  if (!type) return "default";
  std::string name = resolve_alias(source, type.name());
  // "mrope" names the axes, so it stands beside any scheme.
  const Field old = source.block["type"];
  if (old.is_string() && old.name() != "mrope" && resolve_alias(source, old.name()) != name) {
    old.doubt(message("but {} is {}", type.path(), type.shown()));
  }
  if (!is_among(name, d.schemes)) {
    type.refuse(
        message("one that {} can have: {}{}", d.title(), d.schemes, did_you_mean(name, d.schemes)),
        ErrorCode::unsupported);
  }
  return name;
}

// Unlike with theta, the top level beats the block.
inline std::int64_t read_original_length(const SpecSource& source) {
  const Draft& d = source.draft;
  const Field inner = source.block["original_max_position_embeddings"];
  const Field outer =
      source.block.is_per_type ? d.config.absent() : d["original_max_position_embeddings"];
  if (!outer && d.original_length == 0) return inner ? inner.length_or(0) : d.length();
  const std::int64_t length = outer.length_or(d.original_length);
  if (inner.length_or(length) != length) {
    inner.doubt(message("but the top level's {}is {}", outer ? "" : "default ", length));
  }
  return length;
}

// Fills in the members of one scheme: a visitor for Scheme::keys.
struct MemberReader {
  const SpecSource& source;
  std::string_view scheme;
  std::size_t pairs;

  void operator()(std::string_view key, double& value, Key need) const {
    if (key == "long_mscale") return;  // it is no key of transformers' LongRoPE
    Field field = source.block[key];
    const bool is_ratio_of_lengths =
        key == "factor" && (scheme == "longrope" ? !field : scheme == "yarn" && field.is_null());
    if (is_ratio_of_lengths) {
      if (scheme == "longrope" && source.block["attention_factor"]) return;
      const Real length = static_cast<double>(source.draft.length());
      value = (length / static_cast<double>(read_original_length(source))).value;
    } else if (is_one_of(key, {"beta_fast", "beta_slow", "mscale", "mscale_all_dim"})) {
      if (field && field.number(0, 1e18) > 0) value = field.positive();  // 0 means the default
    } else if (key == "partial_rotary_factor") {
      field = field | source.draft[key];
      if (field) value = field.number(0, 1);
    } else if (field || need == Key::required) {
      value = field.positive();
    }
  }

  void operator()(std::string_view key, std::int64_t& length, Key /*need*/) const {
    length =
        key == "max_position_embeddings" ? source.draft.length() : read_original_length(source);
  }

  void operator()(std::string_view key, bool& flag, Key /*need*/) const {
    flag = source.block[key].flag_or(flag);
  }

  void operator()(std::string_view key, PairValues& list, Key /*need*/) const {
    const Field field = source.block[key];
    for (std::size_t i = 0, size = field.list_size(pairs, pairs); i < size; ++i) {
      list.push_back(scheme == "longrope" ? field.at(i).positive()
                                          : field.at(i).number(-1e38, 1e38));
    }
  }
};

// `spec` has its rotary_dim.
template <class T>
T read_scheme(const SpecSource& source, const Spec& spec) {
  T scheme{};
  const auto pairs = static_cast<std::size_t>(spec.rotary_dim / 2);
  Scheme<T>::keys(scheme, MemberReader{source, Scheme<T>::name, pairs});
  return scheme;
}

// These values can be used, but are most likely a reciprocal and a swap.
inline void doubt_odd_values(const Block& block, const Scaling& scaling) {
  const auto doubt = [&](std::string_view key, const char* remark) {
    const Field field = block[key];
    field.report().doubt(message("{} is {}, {}", field.path(), scheme_value(scaling, key), remark),
                         {.setting = Override::scaling});
  };
  const double factor = scheme_value(scaling, "factor");
  if (block["factor"] && factor > 0 && factor < 1) doubt("factor", "which shortens the context");
  if (scheme_value(scaling, "beta_fast") < scheme_value(scaling, "beta_slow")) {
    doubt("beta_fast", "which is below beta_slow and turns the ramp round");
  }
}

// Sets the scaling of a spec that has its rotary_dim.
inline void read_scaling(const SpecSource& source, Spec& spec) {
  for (const Field& object : {source.block.overlay, source.block.base}) {
    if (object && !object.is_object()) object.refuse("an object or null");
  }
  const std::string name = read_scheme_name(source);
  Scaling::for_each_type([&]<class T>(const T& /*scheme*/) {
    if (name == Scheme<T>::name) spec.scaling = read_scheme<T>(source, spec);
  });
  if (source.draft.report().status()) doubt_odd_values(source.block, spec.scaling);
  if (source.draft.scale != nullptr) source.draft.scale(source, spec);
}

}  // namespace ropekit::detail::config
