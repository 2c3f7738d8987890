// The names that configs give to kinds of layers.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "ropekit/read/build.hpp"
#include "ropekit/read/json/field.hpp"

namespace ropekit::detail::config {

// For the values of layer_types and the keys of a block with an entry for each type.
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

// Entries past the last layer belong to multi-token prediction heads.
inline constexpr std::size_t longest_list = std::size_t{2} * max_layers;

inline Layer read_layer_type(const Field& type) {
  const std::optional<Layer> layer = layer_named(type.name());
  if (!layer) {
    type.refuse("a known layer type, such as full_attention, sliding_attention or linear_attention",
                ErrorCode::unsupported);
  }
  return layer.value_or(Layer::none);
}

}  // namespace ropekit::detail::config
