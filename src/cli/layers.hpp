// The words by which --layer chooses a layer, and the layers that the commands show as one.
#pragma once

#include <charconv>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/diagnose/attention.hpp"
#include "ropekit/read/model.hpp"

namespace ropekit::cli {

inline std::string layer_word(int layer) {
  if (layer == vision_layer) return "vision";
  if (layer == indexer_layer) return "indexer";
  const int mtp = detail::mtp_number(layer);
  return mtp < 0 ? std::to_string(layer) : "mtp." + std::to_string(mtp);
}

// The inverse, which also takes "mtp" for the first of those layers.
inline std::optional<int> layer_of_word(std::string_view word) {
  if (word == "vision") return vision_layer;
  if (word == "indexer") return indexer_layer;
  if (word == "mtp") return mtp_layer();
  const bool is_mtp = word.starts_with("mtp.");
  const char* const end = word.data() + word.size();
  int number = 0;
  const auto parsed = std::from_chars(word.data() + (is_mtp ? 4 : 0), end, number);
  if (parsed.ec != std::errc{} || parsed.ptr != end || number < 0) return std::nullopt;
  if (!is_mtp) return number;
  return number < max_mtp_layers ? std::optional(mtp_layer(number)) : std::nullopt;
}

// Groups the layers of a model whose attention is described. Their plans may still differ.
struct DistinctAttention {
  std::vector<int> first_layers;  // of each group
  std::vector<int> layers;        // the group of each layer

  explicit DistinctAttention(const Model& model) {
    std::map<std::vector<std::vector<double>>, int> groups;
    for (int layer = 0; layer < model.layer_count(); ++layer) {
      std::vector<std::vector<double>> values;
      for (const auto& fact : detail::facts_of(*model.attention(layer)))
        values.push_back(fact.values);
      const auto [group, is_new] = groups.try_emplace(values, static_cast<int>(groups.size()));
      if (is_new) first_layers.push_back(layer);
      layers.push_back(group->second);
    }
  }
};

}  // namespace ropekit::cli
