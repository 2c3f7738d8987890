// Which architectures have a sparse-attention indexer or layers of multi-token prediction, and how
// llama.cpp rotates them. One that it loads but does not run is left out.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ropekit/read/gguf/generic_reader.hpp"

namespace ropekit::detail::gguf {

// The mode is the indexer's own: DeepSeek V3.2's has half pairing beside adjacent layers.
inline constexpr std::pair<std::string_view, Indexer> indexers[] = {
    {"deepseek32 dots3note minimax-m3", {ggml::neox}},
    {"glm-dsa mistral-large4", {ggml::normal}},
    {"deepseek4 hy_v4", {.mode = ggml::normal, .rotates_last_dims = true}},
    {"qwen4exp", {ggml::imrope}},
};

// The array under `key` goes on past the main graph's layers, with an entry for each of these.
inline void read_mtp_flags(Draft& draft, const char* key, Layer if_zero, Layer otherwise) {
  if (!draft.keys.is_array(key)) return;
  const std::vector<double>& flags = draft.keys.metadata.arrays.at(draft.keys.name_of(key));
  const std::size_t end =
      draft.layers.size() + static_cast<std::size_t>(read_mtp_count(draft.keys));
  for (std::size_t i = draft.layers.size(); i < min(end, flags.size()); ++i) {
    draft.mtp_layers.push_back(flags[i] == 0 ? if_zero : otherwise);
  }
}

inline void read_other_rotations(Draft& draft, const std::string& name) {
  for (const auto& [names, indexer] : indexers) {
    if (is_among(name, names)) draft.indexer = indexer;
  }
  if (is_among(name, "mimo2 step35")) {
    read_mtp_flags(draft, sliding_pattern_key, Layer::global, Layer::local);
  } else if (name == "deepseek4") {
    read_mtp_flags(draft, compress_ratios_key, Layer::local, Layer::global);
  } else if (is_among(name,
                      "deepseek2 deepseek32 glm-dsa glm4moe hy_v3 qwen35 qwen35moe qwen3next "
                      "xing4_0")) {
    draft.mtp_layers.assign(static_cast<std::size_t>(read_mtp_count(draft.keys)), Layer::global);
  }
}

}  // namespace ropekit::detail::gguf
