// From a block to a Scaling. Each scheme's own keys() says what to read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "ropekit/plan/make_plan.hpp"
#include "ropekit/read/json/block.hpp"
#include "ropekit/read/named_scheme.hpp"

namespace ropekit::detail::config {

inline std::string resolve_alias(const TextModel& model, const Block& block, std::string name) {
  const AxisRule& axes = model.family->axes;
  if (name == "su" || (name == "yarn" && model.has(Quirk::longrope_only))) return "longrope";
  if (name == "deepseek_yarn" && model.family->window.place == Window::latent) return "yarn";
  const bool has_sections =
      axes.needs_sections ? static_cast<bool>(block[axes.key]) : axes.layout == AxisRule::sectioned;
  if ((name == "mrope" && has_sections) || (name == "axial" && axes.is_for_patches()) ||
      (name == "custom" && model.has(Quirk::custom_is_default))) {
    return "default";
  }
  if (model.has(Quirk::ntk_alpha) && is_among(name, "dynamic xdrope")) {
    const Field alpha = block["alpha"];
    return alpha && alpha.number(0, 1e18) > 0 ? "ntk_alpha" : "dynamic";
  }
  return name;
}

inline std::string read_scheme_name(const TextModel& model, const Block& block) {
  const Field type = block.type();
  if (!type) return "default";
  std::string name = resolve_alias(model, block, type.name());
  // "mrope" names the axes, so it stands beside any scheme.
  if (const Field old = block["type"]; old.is_string()) {
    if (old.name() != "mrope" && resolve_alias(model, block, old.name()) != name) {
      old.doubt(message("but {} is {}", type.path(), type.shown()));
    }
  }
  std::string allowed = scheme_names();
  if (model.has(Quirk::longrope_only) || model.has(Quirk::two_gains)) allowed = "default longrope";
  const AxisRule& axes = model.family->axes;
  if (axes.layout == AxisRule::alternate_height_width && !axes.time_first) allowed = "default";
  if (model.has(Quirk::fixed_ntk)) allowed += " ntk";
  if (!is_among(name, allowed)) {
    type.refuse(
        message("one that {} can have: {}{}", model.title(), allowed, did_you_mean(name, allowed)),
        ErrorCode::unsupported);
  }
  return name;
}

// Fills in one scheme: a visitor for Scheme::keys.
class KeyReader {
 public:
  KeyReader(const TextModel& model, const Block& block, std::string_view scheme, int pairs)
      : model_(model), block_(block), scheme_(scheme), pairs_(static_cast<std::size_t>(pairs)) {}

  void operator()(std::string_view key, double& value, Key need) const {
    Field field = block_[key];
    if (model_.has(Quirk::two_gains) && is_among(key, "attention_factor long_mscale")) {
      value = block_[key == "long_mscale" ? key : "short_mscale"].positive();
    } else if (key == "factor" && !field &&
               (scheme_ == "longrope" || (scheme_ == "yarn" && field.is_null()))) {
      if (scheme_ == "longrope" && block_["attention_factor"]) return;
      value = (Real(static_cast<double>(model_.length())) / static_cast<double>(original())).value;
    } else if (is_among(key, "beta_fast beta_slow mscale mscale_all_dim")) {
      if (field && field.number(0, 1e18) > 0) value = field.positive();  // 0 means the default
    } else if (key == "partial_rotary_factor") {
      field = field | model_.config[key];
      if (field) value = field.number(0, 1);
    } else if (key != "long_mscale" && (field || need == Key::required)) {
      value = field.positive();
    }
  }

  void operator()(std::string_view key, std::int64_t& length, Key /*need*/) const {
    if (key == "max_position_embeddings") {
      length = model_.length();
    } else {
      length = key == original_key ? original() : read_length(block_[key]);
    }
  }

  void operator()(std::string_view key, bool& flag, Key need) const {
    if (block_[key] || need == Key::required) flag = block_[key].flag();
  }

  void operator()(std::string_view key, PairValues& list, Key /*need*/) const {
    const Field field = block_[key];
    for (std::size_t i = 0, size = field.list_size(pairs_, pairs_); i < size; ++i) {
      list.push_back(scheme_ == "longrope" ? field.at(i).positive()
                                           : field.at(i).number(-1e38, 1e38));
    }
  }

 private:
  static constexpr std::string_view original_key = "original_max_position_embeddings";

  static std::int64_t read_length(const Field& field) {
    return field.integer<std::int64_t>(1, max_sequence_length);
  }

  // Unlike with theta, the top level beats the block.
  std::int64_t original() const {
    const Field inner = block_[original_key];
    const Field outer = model_.config[block_.is_per_type ? "" : original_key];
    if (!outer && !model_.has(Quirk::longrope_only)) {
      return inner ? read_length(inner) : model_.length();
    }
    const std::int64_t length = outer ? read_length(outer) : 4096;
    if (inner && read_length(inner) != length) {
      inner.doubt(message("but the top level's {}is {}", outer ? "" : "default ", length));
    }
    return length;
  }

  const TextModel& model_;
  const Block& block_;
  std::string_view scheme_;
  std::size_t pairs_;
};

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

template <class T>
ROPEKIT_NOINLINE void read_scheme(const TextModel& model, const Block& block, Spec& spec) {
  T scheme{};
  if constexpr (std::is_same_v<T, Yarn>) {
    // DeepSeek-V4 has no gain, unless it comes in the form with an entry for each layer type.
    if (model.has(Quirk::compressed) && block.overrides) scheme.attention_factor = 1;
  }
  Scheme<T>::keys(scheme, KeyReader(model, block, Scheme<T>::name, spec.rotary_dim / 2));
  spec.scaling = scheme;
}

// GTE's: pair i of n is slowed by factor^(((i + 1) / n)^mixed_b).
inline void read_fixed_ntk(const Block& block, Spec& spec) {
  const double factor = block["factor"].positive();
  const double bend = block["mixed_b"] ? block["mixed_b"].number(1e-3, 10) : 1;
  for (int i = 1, pairs = spec.rotary_dim / 2; i <= pairs; ++i) {
    spec.divisors.push_back(pow(factor, pow(Real(i) / pairs, bend)).value);
  }
}

// Sets the scaling of a spec that has its window.
inline void read_scaling(const TextModel& model, const Block& block, Spec& spec) {
  for (const Field& object : {block.overrides, block.base}) {
    if (object && !object.is_object()) object.refuse("an object or null");
  }
  const std::string name = read_scheme_name(model, block);
  Scaling::for_each_type([&]<class T>(const T& /*scheme*/) {
    if (name == Scheme<T>::name) read_scheme<T>(model, block, spec);
  });
  if (name == "ntk" && model.has(Quirk::fixed_ntk)) read_fixed_ntk(block, spec);
  // Hunyuan's models are published with these; they mean nothing.
  const bool is_custom = model.has(Quirk::custom_is_default) && name == "default";
  for (const auto key : words_of("alpha factor beta_fast beta_slow mscale mscale_all_dim")) {
    if (name == "ntk_alpha" || is_custom) block[key].mark_consumed();
  }
  if (model.config.report().status()) doubt_odd_values(block, spec.scaling);
}

}  // namespace ropekit::detail::config
