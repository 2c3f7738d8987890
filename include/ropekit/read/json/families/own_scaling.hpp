// Scalings that a family spells with keys of its own. Each is a row's Family::own_scaling.
#pragma once

#include <cstdint>

#include "ropekit/plan/make_plan.hpp"
#include "ropekit/read/json/field.hpp"

namespace ropekit::detail::config {

inline std::int64_t length_or(const Field& field, std::int64_t fallback) {
  return field.integer_or<std::int64_t>(fallback, 1, max_sequence_length);
}

inline double positive_or(const Field& field, double fallback) {
  return field ? field.positive() : fallback;
}

inline void qwen1_scaling(const Field& config, Spec& spec) {
  if (!config["use_dynamic_ntk"].flag_or(true)) return;
  spec.scaling = DynamicNtk{2, length_or(config["seq_length"], 0), /*doubling=*/true};
}

inline void nomic_scaling(const Field& config, Spec& spec) {
  if (const Field factor = config["rotary_scaling_factor"]) {
    spec.scaling = DynamicNtk{factor.positive(), length_or(config["max_trained_positions"], 2048)};
  }
}

inline void phi3_small_scaling(const Field& config, Spec& spec) {
  const double factor = positive_or(config["rope_position_scale"], 1);
  if (factor != 1) spec.scaling = Linear{factor};
}

inline void grok_scaling(const Field& config, Spec& spec) {
  const Field type = config["rope_type"];
  if (!type || type.name() == "original") return;
  if (!is_among(type.name(), "yarn yarn_linear")) {
    return type.refuse("original or yarn", ErrorCode::unsupported);
  }
  spec.scaling = Yarn{
      .factor = config["scaling_factor"].positive(),
      .original_max_position_embeddings = length_or(config["original_max_position_embeddings"], 0),
      .beta_fast = positive_or(config["beta_fast"], 32),
      .beta_slow = positive_or(config["beta_slow"], 1),
      .attention_factor = 1};
}

inline void gpt_oss_original_scaling(const Field& config, Spec& spec) {
  const Yarn yarn{
      .factor = positive_or(config["rope_scaling_factor"], 32),
      .original_max_position_embeddings = length_or(config["initial_context_length"], 4096),
      .beta_fast = positive_or(config["rope_ntk_beta"], 32),
      .beta_slow = positive_or(config["rope_ntk_alpha"], 1),
      .truncate = false};
  if (yarn.factor > 1) spec.scaling = yarn;
}

// ChatGLM2's code divides the positions by rope_ratio, and later code multiplies theta by it. Only
// one published model has the first kind, and no key names it.
inline bool is_chatglm2_32k(const Field& config) {
  const auto has = [&](const char* key, double value) {
    return config[key] && number_in(config[key].json()) == value;
  };
  return has("rope_ratio", 16) && has("hidden_size", 4096) && has("num_layers", 28);
}

inline void chatglm_scaling(const Field& config, Spec& spec) {
  if (is_chatglm2_32k(config)) spec.scaling = Linear{16};
}

// The factor in the config.json of Meta's model of this size; 0 if it has published none.
inline double published_factor(const Field& config) {
  constexpr struct {
    int dim, layers;
    double factor;
  } models[] = {{2048, 16, 32}, {3072, 28, 32},  {4096, 32, 8},
                {8192, 80, 8},  {16384, 126, 8}, {5120, 48, 16}};
  const int dim = config["dim"].integer_or(0, 0, 1 << 24);
  const int layers = config["n_layers"].integer_or(0, 0, max_layers);
  for (const auto& model : models) {
    const bool is_llama4 = model.factor == 16;
    if (model.dim == dim && model.layers == layers && is_llama4 == bool{config["moe_args"]}) {
      return model.factor;
    }
  }
  return 0;
}

// Meta's files say that they are scaled, and mostly not by how much.
inline void meta_scaling(const Field& config, Spec& spec) {
  const bool is_llama4 = static_cast<bool>(config["moe_args"]);
  double factor = positive_or(config["rope_scaling_factor"], published_factor(config));
  if (factor == 0) {
    factor = is_llama4 ? 16 : 8;
    config.report().doubt(
        message("use_scaled_rope is true, but this params.json has no rope_scaling_factor, and no "
                "published Llama has its size, so {} is only a guess",
                factor),
        {.setting = Override::scaling});
  }
  spec.scaling =
      Llama3{.factor = factor,
             .high_freq_factor = positive_or(config["rope_high_freq_factor"], is_llama4 ? 1 : 4)};
}

inline void mistral_yarn(const Field& config, Spec& spec) {
  const Field yarn = config["yarn"];
  yarn.mark_consumed();
  if (!yarn.is_object()) return yarn.refuse("an object");
  const bool is_latent = spec.rotary_offset > 0;
  const bool applies_scale = yarn["apply_scale"].flag_or(true);
  // Latent attention has the gain in its softmax scale, but for Mistral Large 4, which has none.
  spec.scaling = Yarn{
      .factor = yarn["factor"].positive(),
      .original_max_position_embeddings = length_or(yarn["original_max_position_embeddings"], 0),
      .beta_fast = positive_or(yarn["beta"], 32),
      .beta_slow = positive_or(yarn["alpha"], 1),
      .attention_factor = applies_scale && !is_latent ? 0.0 : 1.0,
      .mscale_all_dim = applies_scale && is_latent && !config["dsa"] ? 1.0 : 0.0};
  for (const auto& member : yarn.json().items()) {
    if (const Field field = yarn[member.key()]; field && !field.is_consumed()) {
      field.refuse("absent: the yarn of a params.json has no such key");
    }
  }
}

inline void params_json_scaling(const Field& config, Spec& spec) {
  if (config["yarn"]) return mistral_yarn(config, spec);
  if (config["qk_nope_head_dim"] && config.any("n_routed_experts n_dense_layers moe_inter_dim")) {
    config.report().doubt(
        "this is DeepSeek's own format, whose YaRN stands in its code; its config.json has it all",
        {.setting = Override::scaling});
  }
  if (config["use_scaled_rope"].flag_or(false)) meta_scaling(config, spec);
}

}  // namespace ropekit::detail::config
