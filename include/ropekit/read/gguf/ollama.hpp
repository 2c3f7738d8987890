// Ollama's converter spells some keys its own way, and leaves others to its engine. This puts them
// in llama.cpp's terms before anything is read. It reorders Q and K wherever llama.cpp's does, so
// the two share the rows of architectures.hpp.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ropekit/read/gguf/generic_reader.hpp"

namespace ropekit::detail::gguf::ollama {

inline constexpr const char* type_key = "rope.scaling.type";

// YaRN's gain at the file's factor, or 1 under another type.
inline double yarn_gain(Keys& keys, double mscale = 1) {
  if (read_scaling_type(keys) != "yarn") return 1;
  return ggml::yarn_gain(min(read_freq_scale(keys), 1.0), mscale).value;
}

// What a config lacked is written as 0 or as an empty string, and "default" is copied as it is.
inline void respell_scaling(Keys& keys) {
  const auto type = keys.metadata.strings.find(keys.name_of(type_key));
  if (type != keys.metadata.strings.end() && (type->second.empty() || type->second == "default")) {
    type->second = "none";
  }
  for (const std::string beta : {"beta_fast", "beta_slow"}) {
    if (keys.holds("rope.scaling." + beta, 0)) keys.erase("rope.scaling." + beta);
    keys.also_spelt("rope.scaling.yarn_" + beta, "rope.scaling." + beta);
    if (read_scaling_type(keys) != "yarn") keys.accept("rope.scaling." + beta);
  }
  const char* const extrapolation = "rope.scaling.extrapolation_factor";
  if (keys.holds(extrapolation, 1)) keys.accept(extrapolation);
}

// Its attn_factor is a config's attention_factor, the whole gain, but ggml multiplies YaRN's gain
// by it. Where it is 1 or that gain itself, the model takes YaRN's gain once. For 1, this follows
// Ollama and vLLM, not transformers.
inline void take_gain_once(Keys& keys) {
  const char* const key = "rope.scaling.attn_factor";
  const double stated = keys.real(key, 1);
  if (abs(stated / yarn_gain(keys) - 1) < 1e-4) return keys.erase(key);
  if (stated == 1 || read_scaling_type(keys) != "yarn") return;
  keys.doubt(keys.name_of(key),
             "which is the whole gain in a config, but multiplies YaRN's gain in Ollama; the "
             "model's config.json settles it");
}

// Three counts stand for four, under any of three names.
inline void respell_sections(Keys& keys) {
  for (const char* key : {sections_key, "rope.mrope_section", "mrope_sections"}) {
    if (!keys.is_array(key)) continue;
    std::vector<double>& counts = keys.metadata.arrays.at(keys.name_of(key));
    if (counts.size() == 3) counts.push_back(0);
    if (counts.empty()) keys.erase(key);
  }
  keys.also_spelt(sections_key, "rope.mrope_section");
  keys.also_spelt(sections_key, "mrope_sections");
}

// The fraction gives the count of dims, or must agree with it.
inline void respell_fraction(Keys& keys, const char* fraction_key, const char* count_key) {
  const auto found = keys.metadata.numbers.find(keys.name_of(fraction_key));
  if (found == keys.metadata.numbers.end()) return;
  const double dims = floor(round_to_float(found->second * read_head_dim(keys)));
  keys.supply(count_key, dims);
  if (keys.holds(count_key, dims)) keys.accept(fraction_key);
}

// Its files keep llama.cpp's name, so they are known by their traits.
inline bool wrote_gemma3(Keys& keys) {
  const auto& numbers = keys.metadata.numbers;
  return keys.has("mm.tokens_per_image") || keys.has("vision.block_count") ||
         keys.has_tensor_under("v.") || keys.has_tensor_under("mm.") ||
         keys.has("rope.global.freq_base") || keys.has("rope.local.freq_base") ||
         numbers.contains("tokenizer.ggml.add_padding_token") ||
         numbers.contains("tokenizer.ggml.add_unknown_token") || !keys.has(rms_epsilon_key);
}

// The 4B, 12B and 27B have a linear factor of 8, which the converter drops. Ollama knows them by
// their context, and its earlier engine by their layers.
inline void gemma3(Keys& keys) {
  if (!wrote_gemma3(keys)) return;
  respell_scaling(keys);
  keys.also_spelt("rope.freq_base", "rope.global.freq_base");
  // The local base is written even if no layer slides.
  if (!keys.has("rope.freq_base_swa")) keys.accept("rope.local.freq_base");
  keys.also_spelt("rope.freq_base_swa", "rope.local.freq_base");
  keys.supply("rope.freq_base", 1e6);
  keys.supply(rms_epsilon_key, 1e-6);
  const int blocks = keys.count_or("block_count", 0);
  const bool is_scaled =
      keys.count_or("context_length", 0) >= 131072 ||
      (keys.has("vision.block_count") && (blocks == 34 || blocks == 48 || blocks == 62));
  if (is_scaled && read_scaling_type(keys) == "linear" && !keys.has("rope.scale_linear")) {
    keys.supply("rope.scaling.factor", 8);
  }
}

inline void gemma3n(Keys& keys) {
  keys.also_spelt("rope.freq_base_swa", "rope.freq_base_local");
  keys.also_spelt("attention.key_length", "head_dim");
}

inline void gptoss(Keys& keys) {
  if (!keys.has(type_key)) keys.metadata.strings[keys.name_of(type_key)] = "yarn";
  const char* const key = "rope.scaling.original_context_length";
  if (yarn_gain(keys) != 1 && keys.count_or(key, 0) == 0) {
    keys.refuse(key, "positive, for YaRN; load the model's config.json instead");
  }
}

inline void olmo3(Keys& keys) {
  respell_scaling(keys);
  if (!keys.has(type_key) && keys.count_or("rope.scaling.original_context_length", 0) > 0) {
    keys.metadata.strings[keys.name_of(type_key)] = "yarn";
  }
  take_gain_once(keys);
}

inline void laguna(Keys& keys) {
  if (!keys.has("rope.swa.freq_base") && !keys.has("rope.swa.dimension_count") &&
      !keys.has_tensor_under("blk.0.attn_g.")) {
    return;
  }
  respell_scaling(keys);
  take_gain_once(keys);
  keys.also_spelt("rope.freq_base_swa", "rope.swa.freq_base");
  keys.also_spelt("rope.dimension_count_swa", "rope.swa.dimension_count");
  keys.also_spelt(sliding_pattern_key, "attention.layer_types");
  respell_fraction(keys, "rope.partial_rotary_factor", "rope.dimension_count");
  respell_fraction(keys, "rope.swa.partial_rotary_factor", "rope.dimension_count_swa");
  const char* const factor_key = "rope.swa.scaling.factor";
  if (keys.has(factor_key) && !keys.holds(factor_key, 1)) {
    keys.doubt(keys.name_of(factor_key), "but Laguna's sliding layers have no scaling");
  }
  keys.accept(factor_key);
  keys.accept("rope.swa.scaling.type");
}

// A config's gain is that of mscale over that of mscale_all_dim, and llama.cpp takes the first
// as 1.
inline void mistral3(Keys& keys) {
  if (keys.holds("attention.key_length", 0)) keys.erase("attention.key_length");
  respell_scaling(keys);
  keys.also_spelt("rope.scaling.yarn_log_multiplier", "rope.scaling.mscale_all_dim");
  keys.also_spelt(temperature_key, "rope.scaling_beta");
  keys.accept(temperature_key);  // which bears on the attention alone
  const double mscale = keys.real("rope.scaling.mscale", 0, 0);
  if (mscale != 0 && keys.real("rope.scaling.mscale_all_dim", 0, 0) != 0) {
    keys.supply("rope.scaling.attn_factor", yarn_gain(keys, mscale) / yarn_gain(keys));
  }
}

// Its key_length is the head's width, and its key_length_mla that of the compressed key.
inline void glm4moelite(Keys& keys) { keys.erase("attention.key_length_mla"); }

inline void glmocr(Keys& keys) {
  respell_sections(keys);
  respell_fraction(keys, "rope.partial_rotary_factor", "rope.dimension_count");
}

inline void respell_interleaved_sections(Keys& keys) {
  respell_sections(keys);
  if (keys.holds("rope.mrope_interleaved", 1)) keys.accept("rope.mrope_interleaved");
}

// The files have no sections. Ollama supplies those of the published models, whose heads have 128.
inline void qwen3vl(Keys& keys) {
  respell_interleaved_sections(keys);
  if (keys.has(sections_key) || read_head_dim(keys) != 128) return;
  keys.metadata.arrays[keys.name_of(sections_key)] = {24, 20, 20, 0};
}

// A layer without heads of K is recurrent. Layers of multi-token prediction are not counted among
// the blocks; only the names of their tensors show them.
inline void qwen3next(Keys& keys) {
  const char* const flags_key = "attention.recurrent_layers";
  if (keys.is_array(key_heads_key) && !keys.has(flags_key)) {
    std::vector<double> flags = keys.metadata.arrays.at(keys.name_of(key_heads_key));
    for (double& flag : flags) flag = flag == 0 ? 1 : 0;
    const bool marks_some = std::find(flags.begin(), flags.end(), 1) != flags.end();
    if (marks_some) keys.metadata.arrays[keys.name_of(flags_key)] = std::move(flags);
  }
  int count = 0;
  while (count < max_mtp_layers && keys.has_tensor_under(message("mtp.layers.{}.", count))) ++count;
  if (count == 0 || keys.has("nextn_predict_layers")) return;
  const int blocks = keys.count("block_count", 1, max_layers);
  keys.metadata.numbers[keys.name_of("block_count")] = blocks + count;
  keys.supply("nextn_predict_layers", count);
}

inline void qwen35(Keys& keys) {
  respell_interleaved_sections(keys);
  qwen3next(keys);
}

struct Dialect {
  std::string_view names;
  void (*translate)(Keys&);  // it changes nothing in a file from llama.cpp's converter
};

inline constexpr Dialect dialects[] = {
    {"deepseek2", respell_scaling},
    {"gemma3", gemma3},
    {"gemma3n", gemma3n},
    {"glm4moelite", glm4moelite},
    {"glmocr", glmocr},
    {"gptoss", gptoss},
    {"laguna", laguna},
    {"mistral3", mistral3},
    {"olmo3", olmo3},
    {"qwen2 qwen25vl qwen3 qwen3moe", respell_sections},
    {"qwen35 qwen35moe", qwen35},
    {"qwen3next", qwen3next},
    {"qwen3vl qwen3vlmoe", qwen3vl},
};

}  // namespace ropekit::detail::gguf::ollama
