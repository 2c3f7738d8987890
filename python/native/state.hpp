// Layers and models as JSON text that stands alone. Pickles and traced graphs hold this text, so
// each name in it must stay readable.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ropekit/read/model.hpp"

namespace ropekit::python {

struct LayerState {
  std::optional<Spec> spec{};  // It is empty if the layer rotates nothing.
  int head_dim{};
  std::int64_t length{};  // The `sequence_length` of the load; 0 leaves it to the positions.
  std::optional<Attention> attention{};
  std::string attention_error{};
};

struct ModelState {
  Model model;
  std::int64_t length{};
};

std::string text_of(const LayerState& layer);
std::string text_of(const ModelState& state);

// These two throw a Refusal for text that text_of did not write.
LayerState layer_from(const std::string& text);
ModelState model_from(const std::string& text);

}  // namespace ropekit::python
