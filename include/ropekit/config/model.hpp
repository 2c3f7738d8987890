#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ropekit/plan/model_plans.hpp"
#include "ropekit/positions/multimodal_rules.hpp"

namespace ropekit {

/// All that a config says about RoPE: the plans of the text model's layers, and what goes with
/// them.
struct Model : ModelPlans {
  std::string model_type{};  ///< The config's outermost one, cut short and made printable.
  /// Every warning of this load, also those that the sink had from an earlier one.
  std::vector<std::string> warnings{};
  std::int64_t trained_length{};  ///< `max_position_embeddings`; 0 if the config has none.
  /// How prompts become positions, for Qwen2-VL, Qwen2.5-VL, Qwen3-VL and Qwen3.5.
  std::optional<MultimodalRules> multimodal{};
  /// The rotation in the vision tower of those models, if the config has a `vision_config`.
  std::optional<Spec> vision{};
};

}  // namespace ropekit
