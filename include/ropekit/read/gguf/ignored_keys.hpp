// The rule that a RoPE key or tensor that was not read is in doubt, unless it only restates
// what the plans do.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/read/build.hpp"
#include "ropekit/read/gguf/read_layers.hpp"
#include "ropekit/read/gguf/read_op.hpp"
#include "ropekit/read/named_scheme.hpp"

namespace ropekit::detail::gguf {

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
  if (is_among(key, "dimension_count dimension_count_swa")) {
    return value == 0 || is(spec.rotary_dim);
  }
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

inline void doubt_misspelt_keys(const Keys& keys) {
  for (const auto& [key, value] : keys.metadata.numbers) {
    if (keys.sought().contains(key) || keys.was_read(key)) continue;
    for (const std::string& name : keys.sought()) {
      if (keys.was_read(name) || !is_within_edits(key, name, 1)) continue;
      keys.doubt(key, message("but is not read; did you mean \"{}\"?", printable(name)));
    }
  }
}

// Ollama's files for Gemma 3 leave out its bases or its scaling, which Ollama then supplies.
inline void doubt_ollama_gemma3(Keys& keys) {
  const bool has_tower = keys.has("mm.tokens_per_image") || keys.has("vision.block_count");
  const char* const missing = !keys.has("rope.freq_base") ? "rope.freq_base"
                              : has_tower && !keys.has("rope.scaling.factor")
                                  ? "rope.scaling.factor"
                                  : nullptr;
  if (missing == nullptr) return;
  keys.report.doubt(
      message("{} is missing, as in Ollama's files, whose RoPE stands in Ollama's code; the "
              "model's config.json has it all",
              keys.whole(missing)),
      {.setting = keys.has("rope.freq_base") ? Override::scaling : Override::none});
}

inline void doubt_ignored_keys(Keys& keys, const Architecture& row, const std::string& name,
                               const LayerSpecs& read) {
  const auto is_ignored = [&](const std::string& key) {
    const bool is_pattern = key == keys.whole(pattern_key) && !row.sliding.cycle.empty();
    // The first only records how the model was trained; the second matters only to a scheme.
    const bool is_idle = key.ends_with(".finetuned") || key.ends_with(".original_context_length");
    return (has_word(key, "rope mrope") || is_pattern) && !is_idle && !keys.was_read(key);
  };
  const std::string remark = message("but is not obeyed in this {} model", name);
  const GgufMetadata& all = keys.metadata;
  for (const auto& [key, flags] : all.arrays) {
    // Flags that were read cannot switch on a layer that the architecture leaves unrotated.
    const bool must_restate = is_ignored(key) || key == keys.whole(rotation_flags_key);
    if (must_restate && !restates(key, flags, read.layers)) keys.doubt(key, remark);
  }
  // The converter writes a config's RoPE numbers even if the model does not rotate.
  if (read.specs.empty()) return;
  if (name == "gemma3") doubt_ollama_gemma3(keys);
  doubt_misspelt_keys(keys);
  for (const auto& [key, value] : all.numbers) {
    if (!is_ignored(key)) continue;
    const std::string last = key.substr(key.rfind('.') + 1);
    bool agrees = false;
    for (const Spec& spec : read.specs) agrees = agrees || restates(last, value, spec);
    if (!agrees) keys.doubt(key, remark);
  }
  for (const auto& [key, text] : all.strings) {
    if (is_ignored(key) && text != "none") keys.doubt(key, remark);
  }
  for (const auto& [tensor, values] : all.tensors) {
    if (keys.was_read(tensor) || !tensor.starts_with("rope_")) continue;
    keys.report.doubt(message("{} is there, {}", printable(tensor), remark), {printable(tensor)});
  }
  const auto is_longrope = [](const Spec& spec) { return spec.scaling.holds<LongRope>(); };
  if (read_scaling_type(keys) == "longrope" &&
      std::none_of(read.specs.begin(), read.specs.end(), is_longrope)) {
    keys.report.doubt(keys.whole("rope.scaling.type") +
                          " is longrope, but the file lacks the rope_factors tensors for it",
                      {.setting = Override::scaling});
  }
}

}  // namespace ropekit::detail::gguf
