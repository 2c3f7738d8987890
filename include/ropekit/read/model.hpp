#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ropekit/multimodal/multimodal_rules.hpp"
#include "ropekit/plan/model_plans.hpp"
#include "ropekit/read/named_scheme.hpp"

namespace ropekit {

/// All that a config or a GGUF file says about RoPE: the plans of the text model's layers, and
/// what goes with them.
struct Model : ModelPlans {
  /// The config's outermost one, or GGUF's architecture; cut short and made printable.
  std::string model_type{};
  /// Every warning of this load, also those that the sink had from an earlier one. Only the lenient
  /// policy gives any.
  std::vector<std::string> warnings{};
  std::int64_t trained_length{};  ///< `max_position_embeddings`; 0 if the file has none.
  /// How prompts become positions, for the multimodal families that have a rule.
  std::optional<MultimodalRules> multimodal{};
  /// The rotation in the vision tower, if the config describes one that ropekit knows.
  std::optional<Spec> vision{};
  /// Set if the GGUF converter reorders this architecture's Q and K rows: the pairing before.
  std::optional<Pairing> source_pairing{};
  bool is_gguf = false;  ///< Such a file says nothing of a vision tower.
  /// The heads of Q and of K in the whole model's usual layer; 0 where the file does not say.
  int query_heads{}, key_heads{};
};

}  // namespace ropekit
