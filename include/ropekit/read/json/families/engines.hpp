// The forms in which ExecuTorch, TensorRT-LLM and MLX keep a model's config.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "ropekit/read/json/families/formats.hpp"

namespace ropekit::detail::config {

inline constexpr std::string_view native_formats =
    "params.json executorch gpt_oss_original tensorrt-llm";

// The row of a format that has no model type; empty if the config is in none.
inline std::string_view native_format_of(const Field& config) {
  if (config["dim"] && config["n_layers"] && config["n_heads"]) {
    for (const char* key :
         {"use_hf_rope", "rope_freq_base", "rope_scale_factor", "high_freq_factor",
          "qk_norm_before_rope", "no_rope_layer_interval", "local_rope_theta"}) {
      if (config.peek(key)) return "executorch";
    }
    return "params.json";
  }
  if (config["initial_context_length"]) return "gpt_oss_original";
  const Field checkpoint = config.peek("pretrained_config") | config;
  const bool is_tensorrt =
      checkpoint.peek("architecture").is_string() &&
      (checkpoint.peek("position_embedding_type") || checkpoint.peek("mapping"));
  return is_tensorrt ? "tensorrt-llm" : "";
}

// ---- ExecuTorch ----

inline void executorch_layers(Draft& d, bool has_two_rotations) {
  const std::size_t count = d.layer_count();
  d.layers = d["no_rope_layer_interval"] ? Cycle{"GGG-", d["no_rope_layer_interval"]}.layers(count)
                                         : Layers(count, Layer::global);
  const Field types = d["layer_types"];
  if (!types && !has_two_rotations) return;
  types.list_size(count, longest_list);
  for (std::size_t i = 0; i < count; ++i) {
    const Field type = types.at(i);
    const Layer kind = type.is_named("skip_attention") ? Layer::none
                       : type.is_named("local")        ? Layer::local
                       : type.is_named("global")       ? Layer::global
                                                       : read_layer_type(type);
    if (d.layers[i] != Layer::none) d.layers[i] = kind;
  }
}

// Each pairing has its own scheme: Llama 3's for adjacent pairs, and LongRoPE for halves.
inline void executorch_scaling(const SpecSource& source, Spec& spec) {
  const Field& config = source.draft.config;
  if (source.draft.pairing == adjacent) {
    if (config["use_scaled_rope"].flag_or(false)) spec.scaling = meta_scaling(config);
    return;
  }
  if (!config["rope_scaling_short_factor"] && !config["rope_scaling_long_factor"]) return;
  LongRope scheme{
      .original_max_position_embeddings = config["original_max_position_embeddings"].length_or(0),
      .attention_factor = config["rope_scaling_attention_factor"].positive_or(0)};
  if (scheme.attention_factor == 0) {
    const Real length = static_cast<double>(config["max_position_embeddings"].length_or(0));
    scheme.factor = (length / static_cast<double>(scheme.original_max_position_embeddings)).value;
  }
  const auto read_list = [&](const Field& list, PairValues& values) {
    const auto pairs = static_cast<std::size_t>(spec.rotary_dim / 2);
    for (std::size_t i = 0, size = list.list_size(pairs, pairs); i < size; ++i) {
      values.push_back(list.at(i).positive());
    }
  };
  read_list(config["rope_scaling_short_factor"], scheme.short_factor);
  read_list(config["rope_scaling_long_factor"], scheme.long_factor);
  spec.scaling = scheme;
}

// Gemma 4's global layers have wider heads, and the proportional scheme.
inline void executorch_gemma4(Draft& d) {
  d.local([usual = d.head_dim](Rope& local) { local.head_dim = usual; });
  d.head_dim.keys = {"global_head_dim"};
  d.theta.keys = {"global_rope_theta", "rope_theta"};
  d.extent = RotatedPart::whole;
  d.accept({"global_rope_type"}, [](const Json& type) { return type == "proportional"; });
  d.scale = [](const SpecSource& source, Spec& spec) {
    if (source.kind == Layer::local) return;
    const Field& config = source.draft.config;
    spec.scaling = Proportional{
        config.any({"global_partial_rotary_factor", "partial_rotary_factor"}).number(0, 1)};
  };
}

// Meta's params.json with further keys, of which use_hf_rope chooses half pairing.
inline void executorch(Draft& d) {
  if (d["use_hf_rope"].flag_or(false)) {
    d.pairing = Pairing::half;
    d.extent = RotatedPart::front;
    if (d.config.peek("model_architecture").is_named("glmforcausallm")) {
      d.report().doubt(
          "use_hf_rope is true, which means half pairing, but ExecuTorch's converter leaves GLM's "
          "weights in adjacent order, and only the Qualcomm back end reorders them",
          {.setting = Override::pairing});
    }
  } else if (const Field key = d.config.any({"no_rope_layer_interval", "residual_multiplier"})) {
    d.report().doubt(message("use_hf_rope is not true, which means adjacent pairs, but only the "
                             "Qualcomm back end reads {}, and it always pairs halves",
                             key.path()),
                     {.setting = Override::pairing});
  }
  d.hidden_size_keys = {"dim"};
  d.theta.keys = {"rope_theta", "rope_freq_base"};
  d.scaling = d.config.absent();
  d.schemes = "default";
  d.scale = executorch_scaling;
  d.idle({"qk_norm_before_rope", "rope_freq_base", "rope_scale_factor", "high_freq_factor"});
  d.accept_flag({"use_scaled_rope"}, false);

  const bool has_entries = has_layer_entries(d.parameters);
  if (!has_entries) d.parameters = d.config.absent();
  // The top level only fills the gaps of such entries.
  for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
    if (has_entries) d[key].mark_read();
  }
  const KeyList local_keys{"local_rope_theta", "rope_local_base_freq"};
  const bool has_local_theta = static_cast<bool>(d.config.any(local_keys));
  if (has_local_theta) {
    d.local([local_keys](Rope& local) {
      local.theta.keys = local_keys;
      local.takes_flat_scaling = false;
    });
  }
  if (d["global_head_dim"]) executorch_gemma4(d);
  executorch_layers(d, has_entries || has_local_theta || d["global_head_dim"]);
}

// ---- TensorRT-LLM ----

// The config of a checkpoint, which that of an engine holds as its pretrained_config.
inline void tensorrt_llm(Draft& d) {
  // Other classes have more in their code: layers that differ, latent attention or several axes.
  const Field model_class = d["architecture"];
  const std::string name = lower_case(model_class.as_written());
  if (model_class &&
      !is_among(name.substr(0, name.find("forcausallm")),
                "llama mistral mixtral granite granitemoe exaone internlm2 qwen2 "
                "qwen2moe qwen3 qwen3moe gemma gemma2 phi phi3 gptj gptneox cohere")) {
    d.refuse(
        message("its architecture is {}, whose RoPE stands in TensorRT-LLM's code; load the "
                "config.json of the model that it was made from",
                model_class.shown()));
  }
  const Field type = d["position_embedding_type"];
  if (!type) {
    type.doubt("so the pairing is only a guess", Override::pairing);
  } else if (!is_among(type.name(), "rope_gpt_neox rope_gptj")) {
    type.refuse(
        "rope_gpt_neox or rope_gptj in a TensorRT-LLM config; else load the config.json of "
        "the model that it was made from",
        ErrorCode::unsupported);
  }
  if (type.is_named("rope_gptj")) d.pairing = adjacent;
  d.head_dim.keys = {"head_size"};
  d.theta.keys = {"rotary_base"};
  d.width.keys = {"rotary_dim"};
  d.fraction.keys = d["rotary_dim"] ? KeyList{} : KeyList{"rotary_pct"};
  d.scaling = d["rotary_scaling"];
  d.parameters = d.config.absent();
  d.schemes = "default linear dynamic llama3 yarn";
  // Its default for the first key is not transformers', and nor is its reading of the second.
  d.scale = [](const SpecSource& source, Spec& spec) {
    if (!spec.scaling.holds<Llama3>() && !spec.scaling.holds<Yarn>()) return;
    source.block["original_max_position_embeddings"].length_or(0);
    if (const Field gain = source.block["mscale"]) gain.refuse("absent", ErrorCode::unsupported);
  };
}

// ---- MLX ----

// mlx-lm pairs adjacent dims if rope_traditional is true, but only in these types and never with
// LongRoPE. Elsewhere no program obeys the key, so it must agree with the family's pairing.
inline void read_mlx_pairing(Draft& d) {
  const bool is_obeyed =
      d.extent == RotatedPart::latent
          ? d.type == "youtu_llm"
          : is_among(
                d.type,
                "apertus bailing_moe_linear bitnet exaone falcon_h1 gemma gemma2 gemma4_text "
                "gemma4_unified_text glm4 internlm2 internlm3 iquestcoder llama mimo minicpm "
                "mistral mixtral olmo olmo2 olmoe phi3 qwen2 qwen2_moe seed_oss smollm3 xverse");
  if (!is_obeyed || (d.scaling | d.parameters).peek("short_factor")) return;
  d.adjacent_flag.emplace_back("rope_traditional");
  d.local_rope.adjacent_flag = d.adjacent_flag;
}

inline constexpr Family engine_formats[] = {
    {.names = "executorch", .pairing = adjacent, .read = executorch},
    {.names = "tensorrt-llm", .dims = front(1), .read = tensorrt_llm}};

}  // namespace ropekit::detail::config
