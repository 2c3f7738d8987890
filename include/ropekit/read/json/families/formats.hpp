// Draft models for speculative decoding, embedding models, and formats other than transformers'.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "ropekit/read/json/families/several_axes.hpp"

namespace ropekit::detail::config {

// These wrappers hold their text config under a key that means something else in other models.
inline KeyList own_text_keys(const Family& wrapper) {
  if (wrapper.names == "eagle") return {"model"};
  if (wrapper.names == "tensorrt-llm") return {"pretrained_config"};
  return wrapper.names == "moondream3" ? KeyList{"config", "text"} : KeyList{};
}

// The RoPE keys of these wrappers are not about their text model.
inline bool has_rope_of_its_own(const Field& wrapper) {
  return is_among(wrapper["model_type"].as_written(), "molmo3 musicflamingo");
}

inline void rope_interleave(Draft& d) { d.adjacent_flag = {"rope_interleave"}; }

inline constexpr Family latent_draft{
    .names = "latent_draft",
    .classes =
        "Eagle3DeepseekV2ForCausalLM Eagle3DeepseekV3ForCausalLM GigaChat4DFlash2DraftModel "
        "LingV3ForCausalLMDSparkMLA MistralLarge4DSparkModel",
    .pairing = adjacent,
    .dims = latent(128, 64),
    .read = rope_interleave};

// vLLM and SGLang, which alone run these drafts, let a part of the head rotate.
inline void like_dflash(Draft& d) {
  d.extent = RotatedPart::front;
  const Field block = d.block();
  if (block["rope_dim"] && !block["partial_rotary_factor"] && !d["partial_rotary_factor"]) {
    d.width = {static_cast<double>(block["rope_dim"].integer(2, max_head_dim))};
  }
}

inline constexpr std::string_view dflash_classes =
    "DFlashDraftModel DSparkDraftModel Qwen3DSparkModel DSpineDraftModel LiLiCorrDraftModel "
    "Qwen3XPressModel";

// Drafts borrow a Llama or Qwen model type, also for their latent attention.
inline void may_be_draft(Draft& d) {
  if (d.is_on("kv_lora_rank") == true) return d.become(latent_draft);
  if (is_among(d["architectures"].at(0).as_written(), dflash_classes)) like_dflash(d);
}

inline void cohere_dspark(Draft& d) {
  d.schemes = "default";
  d.accept({"rope_style"}, [](const Json& style) { return style == "interleave"; });
  (d["rope_theta"] | d.block()["rope_theta"]).positive();  // it has no default
}

inline void dflash2(Draft& d) {
  if (d.is_on("kv_lora_rank") == true) return d.become(latent_draft);
  like_dflash(d);
  const Field skipped = d["no_rope_layers"];
  d.layers = skipped ? layers_by_number(skipped, d.layer_count(), Layer::none, Layer::global)
                     : Layers(d.layer_count(), Layer::global);
}

inline void nomic_bert(Draft& d) {
  if (d.is_on("rotary_emb_scale_base") == true) {
    d.refuse("rotary_emb_scale_base means xPos, which is no rotation");
  }
  d.adjacent_flag = {"rotary_emb_interleaved"};
  d.theta.keys = {"rope_theta", "rotary_emb_base"};
  d.fraction.keys = {"rotary_emb_fraction"};
  d.scale = [](const SpecSource& source, Spec& spec) {
    const Field factor = source.draft["rotary_scaling_factor"];
    if (!factor || !spec.scaling.holds<Unscaled>()) return;
    spec.scaling =
        DynamicNtk{factor.positive(), source.draft["max_trained_positions"].length_or(2048)};
  };
}

// Jina's models add RoPE to it.
inline void xlm_roberta(Draft& d) {
  if (!d["position_embedding_type"].is_named("rotary")) {
    d.refuse("it has no RoPE, unless position_embedding_type is rotary");
  }
  d.theta.keys = {"rotary_emb_base", "rope_theta"};
  d.width.keys = {"rotary_emb_dim"};
}

// In its "ntk" scheme, pair i of n is slowed by factor^(((i + 1) / n)^mixed_b).
inline void gte(Draft& d) {
  d.schemes += " ntk";
  d.scale = [](const SpecSource& source, Spec& spec) {
    const Block& block = source.block;
    if (!block.type().is_named("ntk")) return;
    const double factor = block["factor"].positive();
    const double bend = block["mixed_b"] ? block["mixed_b"].number(1e-3, 10) : 1;
    for (int i = 1, pairs = spec.rotary_dim / 2; i <= pairs; ++i) {
      spec.divisors.push_back(pow(factor, pow(Real(i) / pairs, bend)).value);
    }
  };
}

inline void gte_new(Draft& d) {
  gte(d);
  if (const Field type = d["position_embedding_type"]; type && type.name() != "rope") d.no_rope();
}

inline void gpt_oss_original(Draft& d) {
  d.scale = [](const SpecSource& source, Spec& spec) {
    if (!spec.scaling.holds<Unscaled>()) return;
    const Field& config = source.draft.config;
    const Yarn yarn{
        .factor = config["rope_scaling_factor"].positive_or(32),
        .original_max_position_embeddings = config["initial_context_length"].length_or(4096),
        .beta_fast = config["rope_ntk_beta"].positive_or(32),
        .beta_slow = config["rope_ntk_alpha"].positive_or(1),
        .truncate = false};
    if (yarn.factor > 1) spec.scaling = yarn;
  };
}

inline void refuse_learned_rope(const Draft& d) {
  if (d.is_on("lerope") != true) return;
  d.refuse("with lerope, its frequencies are weights; give them to a Spec as Frequencies");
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
inline Llama3 meta_scaling(const Field& config) {
  const bool is_llama4 = static_cast<bool>(config["moe_args"]);
  // In each pair of keys, the second is ExecuTorch's.
  const Field high = config.any({"rope_high_freq_factor", "high_freq_factor"});
  double factor = config.any({"rope_scaling_factor", "rope_scale_factor"})
                      .positive_or(published_factor(config));
  if (factor == 0) {
    factor = is_llama4 ? 16 : 8;
    config.report().doubt(
        message("use_scaled_rope is true, but this params.json has no rope_scaling_factor, and no "
                "published Llama has its size, so {} is only a guess",
                factor),
        {.setting = Override::scaling});
  }
  return {.factor = factor, .high_freq_factor = high.positive_or(is_llama4 ? 1 : 4)};
}

inline Yarn mistral_yarn(const Field& config, bool is_latent) {
  const Field yarn = config["yarn"];
  yarn.mark_read();
  if (!yarn.is_object()) {
    yarn.refuse("an object");
    return {};
  }
  const bool applies_scale = yarn["apply_scale"].flag_or(true);
  // Latent attention has the gain in its softmax scale, but for Mistral Large 4, which has none.
  const Yarn scheme{
      .factor = yarn["factor"].positive(),
      .original_max_position_embeddings = yarn["original_max_position_embeddings"].length_or(0),
      .beta_fast = yarn["beta"].positive_or(32),
      .beta_slow = yarn["alpha"].positive_or(1),
      .attention_factor = applies_scale && !is_latent ? 0.0 : 1.0,
      .mscale_all_dim = applies_scale && is_latent && !config["dsa"] ? 1.0 : 0.0};
  for (const auto& member : yarn.json().items()) {
    if (const Field field = yarn[member.key()]; field && !field.is_read()) {
      field.refuse("absent: the yarn of a params.json has no such key");
    }
  }
  return scheme;
}

inline void params_json_scaling(const SpecSource& source, Spec& spec) {
  const Field& config = source.draft.config;
  if (!spec.scaling.holds<Unscaled>()) return;
  if (config["yarn"]) {
    spec.scaling = mistral_yarn(config, spec.rotary_offset > 0);
    return;
  }
  if (config["qk_nope_head_dim"] &&
      config.any({"n_routed_experts", "n_dense_layers", "moe_inter_dim"})) {
    config.report().doubt(
        "this is DeepSeek's own format, whose YaRN stands in its code; its config.json has it all",
        {.setting = Override::scaling});
  }
  if (config["use_scaled_rope"].flag_or(false)) spec.scaling = meta_scaling(config);
}

// Llama 4 gives an interval of NoPE layers, and Mistral a cycle of words with commas between.
inline void params_json_layers(Draft& d) {
  d.cycle("G");
  if (const Field interval = d["nope_layer_interval"]) {
    d.layers = repeat_cycle(with_period("GG-", interval.integer<std::size_t>(1, max_layers)),
                            d.layers.size());
  }
  if (!d["dsa"] || !d["nope"].is_string()) return;
  d["nope"].mark_read();
  std::string words = d["nope"].json().get<std::string>();
  std::replace(words.begin(), words.end(), ',', ' ');
  std::string cycle;
  for (const std::string_view word : words_of(words)) cycle += word == "nope" ? '-' : 'G';
  if (!cycle.empty()) d.layers = repeat_cycle(cycle, d.layers.size());
}

// Each key of Mistral's dsa has two spellings. A rope_head_dim of -1 stands for the layer's.
inline void params_json_indexer(Draft& d) {
  const Field dsa = d.config.peek("dsa");
  const Field rotated = dsa.peek("rope_head_dim") | dsa.peek("index_rope_head_dim");
  const Field nope = dsa.peek("nope") | dsa.peek("index_nope");
  if (!dsa || (rotated && rotated.json() != -1) || (nope && nope.json() != false)) return;
  d.indexer = {dsa.peek("head_dim") | dsa.peek("index_head_dim"), 0, adjacent};
}

// Meta's and Mistral's own format, whose weights are in adjacent order.
inline void params_json(Draft& d) {
  if (d.is_on("qk_nope_head_dim") == true) {
    d.become({.pairing = adjacent, .dims = latent(128, 64)});
    refuse_learned_rope(d);
    params_json_indexer(d);
  } else if (d["moe"] && !d["rope_theta"]) {
    // Mixtral's first file has no theta. Mistral's code then takes 1e6, and Meta's 1e4.
    d.report().doubt("rope_theta is missing, and programs differ in its default for Mixtral",
                     {.setting = Override::theta});
  }
  d.hidden_size_keys = {"dim"};
  d.scale = params_json_scaling;
  d.tower = pixtral_tower;
  d.tower->pairing = adjacent;
  params_json_layers(d);
}

// clang-format off
inline constexpr Family drafts_and_formats[] = {
    // Drafts. Most go by a Llama or Qwen model type, whose rows serve them.
    {.names = "eagle",
     .classes = "Eagle3LlamaForCausalLM LlamaForCausalLMEagle3 DFlash2BeamDraftModel",
     .sizes = {4096, 32, 1, 2048}, .dims = front(1), .axes = mrope_if_given,
     .read = may_be_draft},
    {.names = "dflash2", .classes = "DFlash2DraftModel", .dims = front(1), .read = dflash2},
    latent_draft,
    {.names = "k3_dspark", .pairing = adjacent, .theta = 5e4, .dims = latent(128, 64),
     .read = rope_interleave},
    {.names = "cohere_dspark", .classes = "CohereDSparkModel", .pairing = adjacent,
     .read = cohere_dspark},
    {.names = "minimax_m3_dspark", .dims = front(0.5)},
    {.names = "muse_spark_dspark", .pairing = adjacent, .sizes = {5120, 40, 48}, .head_dim = 128,
     .theta = 5e5, .read = [](Draft& d) {
       if (!d["use_rope"].flag_or(true)) d.no_rope();
       d.idle({"rope_use_fp32_in_outer_product"});
     }},
    {.names = "iquest_q1_mtp inkling2_mtp inkling2_dspark hy_v4_dfly",
     .refusal = "this draft takes its rotation from the model that it serves"},

    // Embedding models.
    {.names = "nomic_bert", .theta = 1e3, .dims = front(1), .read = nomic_bert},
    {.names = "jina_embeddings_v3", .theta = 2e4,
     .read = [](Draft& d) { d.theta.keys = {"rope_theta", "rotary_emb_base"}; }},
    {.names = "xlm-roberta", .theta = 2e4, .dims = front(1), .read = xlm_roberta},
    {.names = "gte", .theta = 1.6e5, .read = gte},
    {.names = "new", .classes = "GteNewModel GteNewForSequenceClassification", .read = gte_new},

    // Native formats.
    {.names = "params.json", .pairing = adjacent, .read = params_json},
    {.names = "gpt_oss_original", .head_dim = 64, .theta = 1.5e5, .read = gpt_oss_original},
};
// clang-format on

}  // namespace ropekit::detail::config
