// The ways in which a config says which layers rotate, and which of them are global or local.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "ropekit/read/build.hpp"
#include "ropekit/read/json/field.hpp"

namespace ropekit::detail::config {

// Entries past the last layer belong to multi-token prediction heads.
inline constexpr std::size_t longest_list = std::size_t{2} * max_layers;

// For the values of layer_types, and the keys of a block with an entry for each type.
inline std::optional<Layer> layer_named(std::string_view type) {
  if (is_among(type,
               "full_attention attention hybrid indexed_attention deepseek_sparse_attention "
               "sparse sparse_attention attn rope compress compressed_sparse_attention "
               "heavily_compressed_attention")) {
    return Layer::global;
  }
  if (is_among(type, "sliding_attention chunked_attention hybrid_sliding main swa")) {
    return Layer::local;
  }
  if (is_among(type, "linear_attention mamba conv recurrent mlp moe jet nope")) return Layer::none;
  return std::nullopt;
}

// An unknown type can if its name says that it attends.
inline bool can_rotate(std::string_view type) {
  if (const std::optional<Layer> layer = layer_named(type)) return layer != Layer::none;
  return has_word(type, "attention attn sparse") && !has_word(type, "linear nope");
}

inline Layer read_layer_type(const Field& type) {
  const std::optional<Layer> layer = layer_named(type.name());
  if (!layer) {
    type.refuse("a known layer type, such as full_attention, sliding_attention or linear_attention",
                ErrorCode::unsupported);
  }
  return layer.value_or(Layer::none);
}

// From a list of layer types, which is repeated as often as needed.
inline Layers layers_by_type(const Field& list, std::size_t count) {
  Layers layers(count, Layer::global);
  const std::size_t size = list.list_size(1, longest_list);
  for (std::size_t i = 0; i < count && size > 0; ++i) {
    layers[i] = read_layer_type(list.at(i % size));
  }
  return layers;
}

// From a list with the numbers of some layers.
inline Layers layers_by_number(const Field& list, std::size_t count, Layer listed, Layer others) {
  Layers layers(count, others);
  for (std::size_t i = 0, size = list.list_size(0, max_layers); i < size; ++i) {
    const auto number = list.at(i).integer<std::size_t>(0, max_layers - 1);
    if (number < count) layers[number] = listed;
  }
  return layers;
}

// From a list with a flag for each layer. A positive number counts as true.
inline Layers layers_by_flag(const Field& list, std::size_t count, Layer if_true, Layer if_false) {
  Layers layers;
  list.list_size(count, longest_list);
  for (std::size_t i = 0; i < count; ++i) {
    const Field entry = list.at(i);
    const bool flag = entry && flag_in(entry.json()) ? entry.flag() : entry.number(0, 1e18) > 0;
    layers.push_back(flag ? if_true : if_false);
  }
  return layers;
}

// A family's pattern of layers: G for global, L for local and - for no rotation, repeated.
struct Cycle {
  std::string_view usual;
  Field period;  // another length for the pattern, or other letters

  std::string letters() const {
    if (!period) return std::string(usual);
    if (period.is_string()) {
      std::string given = period.json().get<std::string>();
      if (!given.empty() && given.find_first_not_of("LG") == std::string::npos) return given;
    }
    return with_period(usual, period.integer<std::size_t>(1, max_layers));
  }

  Layers layers(std::size_t count) const { return repeat_cycle(letters(), count); }

  // transformers saves a list beside the period that it was made from, or beside the default
  // period. Any other period was set on purpose, and the list would overrule it.
  void check_against(const Field& list, const Layers& listed) const {
    if (!period || !(number_in(period.json()) > 0) || letters() == usual) return;
    const Layers cycled = layers(listed.size());
    const auto last = listed.end() - 1;  // many families make their last layer a global one
    const auto differs = std::mismatch(listed.begin(), last, cycled.begin()).first;
    if (differs == last) return;
    period.doubt(message("but {} differs at layer {}", list.path(), differs - listed.begin()));
  }
};

}  // namespace ropekit::detail::config
