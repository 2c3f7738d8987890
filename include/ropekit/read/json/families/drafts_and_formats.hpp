// Draft models for speculative decoding, embedding models, and formats other than transformers'.
#pragma once

#include "ropekit/read/json/families/own_layers.hpp"
#include "ropekit/read/json/families/own_specs.hpp"
#include "ropekit/read/json/family.hpp"

namespace ropekit::detail::config {

// clang-format off
inline constexpr Family latent_draft{
    .names = "latent_draft",
    .architectures = "Eagle3DeepseekV2ForCausalLM Eagle3DeepseekV3ForCausalLM "
                     "GigaChat4DFlash2DraftModel LingV3ForCausalLMDSparkMLA "
                     "MistralLarge4DSparkModel",
    .pairing = adjacent, .adjacent_key = "rope_interleave", .window = latent(128, 64)};
// Drafts borrow a Llama or Qwen model type for their latent attention.
inline constexpr Variant as_latent_draft{.key = "kv_lora_rank", .family = &latent_draft};

inline constexpr Family learned_rope{
    .refusal = "with lerope, its frequencies are weights; give them to a Spec as Frequencies"};
inline constexpr Variant with_lerope{.key = "lerope", .family = &learned_rope};

inline constexpr Family xpos{.refusal = "rotary_emb_scale_base means xPos, which is no rotation"};
inline constexpr Family jina_roberta{
    .theta = {2e4, "rotary_emb_base rope_theta"}, .window = front_by_width("rotary_emb_dim")};

inline constexpr Family latent_params_json{
    .pairing = adjacent, .window = latent(128, 64), .own_scaling = params_json_scaling,
    .layers = {.cycle = "G", .adjust = apply_native_nope}, .variant = with_lerope};

inline constexpr Family drafts_and_formats[] = {
    // Drafts. Most go by a Llama or Qwen model type, whose rows serve them.
    {.names = "eagle", .architectures = "Eagle3LlamaForCausalLM LlamaForCausalLMEagle3 "
                                        "DFlash2BeamDraftModel",
     .inner_key = "model", .sizes = {4096, 32, 1, 2048}, .window = front(1), .axes = mrope_if_given,
     .variant = as_latent_draft},
    {.names = "dflash2", .architectures = "DFlash2DraftModel", .window = front(1),
     .layers = listed("no_rope_layers", LayerRule::skipped_layers, "G"),
     .variant = as_latent_draft},
    latent_draft,
    {.names = "k3_dspark", .pairing = adjacent, .adjacent_key = "rope_interleave", .theta = {5e4},
     .window = latent(128, 64)},
    {.names = "minimax_m3_dspark", .window = front(0.5)},
    {.names = "muse_spark_dspark", .pairing = adjacent, .sizes = {5120, 40, 48}, .head_dim = 128,
     .theta = {5e5}, .enabled_by = {.key = "use_rope", .on = "true", .by_default = true},
     .harmless_keys = "rope_use_fp32_in_outer_product"},

    // Embedding models.
    {.names = "nomic_bert", .adjacent_key = "rotary_emb_interleaved",
     .theta = {1e3, "rope_theta rotary_emb_base"},
     .window = {.place = Window::front, .fraction_key = "rotary_emb_fraction"},
     .own_scaling = nomic_scaling, .variant = {.key = "rotary_emb_scale_base", .family = &xpos}},
    {.names = "jina_embeddings_v3", .theta = {2e4, "rope_theta rotary_emb_base"}},
    {.names = "xlm-roberta",
     .variant = {.key = "position_embedding_type", .value = "rotary", .family = &jina_roberta},
     .refusal = "it has no RoPE, unless position_embedding_type is rotary"},
    {.names = "gte", .theta = {1.6e5}, .quirks = {Quirk::fixed_ntk}},
    {.names = "new", .architectures = "GteNewModel GteNewForSequenceClassification",
     .enabled_by = {.key = "position_embedding_type", .on = "rope", .by_default = true},
     .quirks = {Quirk::fixed_ntk}},

    // Meta's and Mistral's own weights are in adjacent order.
    {.names = "params.json", .signature = "dim n_layers n_heads", .pairing = adjacent,
     .hidden_key = "dim", .own_scaling = params_json_scaling,
     .layers = {.cycle = "G", .adjust = apply_native_nope}, .adjust = check_native_theta,
     .variant = {.key = "qk_nope_head_dim", .family = &latent_params_json}},
    {.names = "gpt_oss_original", .signature = "initial_context_length", .head_dim = 64,
     .theta = {1.5e5}, .own_scaling = gpt_oss_original_scaling},
};
// clang-format on

}  // namespace ropekit::detail::config
