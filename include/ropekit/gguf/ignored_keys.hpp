// The rule that a RoPE key or tensor that llama.cpp ignores gets a warning, unless it only
// restates what the plans do.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/gguf/read_layers.hpp"
#include "ropekit/gguf/read_op.hpp"
#include "ropekit/model/build.hpp"
#include "ropekit/model/scheme_info.hpp"

namespace ropekit::detail::gguf::inline ROPEKIT_ISA {

// `key` is the last word of a key's name.
inline bool restates(std::string_view key, double value, const Spec& spec) {
  const auto is = [&](double used) { return abs(value - used) <= 1e-6 * abs(used); };
  const bool is_yarn = spec.scaling.holds<Yarn>();
  if (is_among(key, "yarn_beta_fast yarn_beta_slow yarn_truncate")) {
    return !is_yarn || is(scheme_value(spec.scaling, key.substr(5)));
  }
  if (key == "yarn_attn_factor") return is(spec.gain);
  if (key == "yarn_ext_factor") return value < 0 || is(is_yarn ? 1 : 0);
  if (key == "yarn_log_multiplier") return !is_yarn || value == 0;
  if (is_among(key, "freq_base freq_base_swa")) return is(spec.theta);
  if (is_among(key, "dimension_count dimension_count_swa")) return is(spec.rotary_dim);
  if (is_among(key, "factor scale_linear")) {
    return value == 0 || is(max(scheme_value(spec.scaling, "factor"), 1.0));
  }
  return false;
}

inline bool restates(const std::string& key, const std::vector<double>& flags,
                     const std::vector<int>& layers) {
  if (!key.ends_with(".rope_pattern") || flags.size() < layers.size()) return false;
  return std::equal(layers.begin(), layers.end(), flags.begin(), [](int plan, double flag) {
    return (plan != ModelPlans::no_plan) == (flag != 0);
  });
}

inline void warn_of_ignored_keys(Keys& keys, const Architecture& row, const std::string& name,
                                 const LayerSpecs& read) {
  const auto is_ignored = [&](const std::string& key) {
    const bool is_pattern = key == keys.whole(pattern_key) && !row.sliding.cycle.empty();
    // The first only records how the model was trained; the second matters only to a scheme.
    const bool is_idle = key.ends_with(".finetuned") || key.ends_with(".original_context_length");
    return (has_word(key, "rope") || is_pattern) && !is_idle && !keys.was_read(key);
  };
  const auto warn = [&](const std::string& key) {
    keys.report.warn(message("{} is {}, but llama.cpp ignores it in this {} model", printable(key),
                             keys.shown(key), name));
  };
  const GgufMetadata& all = keys.metadata;
  for (const auto& [key, value] : all.numbers) {
    if (!is_ignored(key)) continue;
    const std::string last = key.substr(key.rfind('.') + 1);
    // Latent attention without RoPE still sizes its heads by that count.
    bool agrees = read.specs.empty() && last == "dimension_count";
    for (const Spec& spec : read.specs) agrees = agrees || restates(last, value, spec);
    if (!agrees) warn(key);
  }
  for (const auto& [key, flags] : all.arrays) {
    if (is_ignored(key) && !restates(key, flags, read.layers)) warn(key);
  }
  for (const auto& [key, text] : all.strings) {
    if (is_ignored(key) && text != "none") warn(key);
  }
  for (const auto& [tensor, values] : all.tensors) {
    if (keys.was_read(tensor) || !tensor.starts_with("rope_")) continue;
    keys.report.warn(
        message("it has {}, but llama.cpp ignores that in this {} model", printable(tensor), name));
  }
  if (!read.specs.empty() && read_scaling_type(keys) == "longrope" &&
      !read.specs[0].scaling.holds<LongRope>()) {
    keys.report.warn(keys.whole("rope.scaling.type") +
                     " is longrope, but no rope_factors tensor is read, so it has no effect");
  }
}

}  // namespace ropekit::detail::gguf::inline ROPEKIT_ISA
