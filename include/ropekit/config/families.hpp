// Every model family that ropekit knows. family.hpp explains the columns; a row gives only what
// differs from Llama. tests/config/compare_transformers.py holds the rows against the models.
#pragma once

#include <string_view>

#include "ropekit/config/family.hpp"
#include "ropekit/config/text.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

inline constexpr Pairing adjacent = Pairing::adjacent;

constexpr Window front(double fraction) { return {.place = Window::front, .fraction = fraction}; }
// For a family that ignores a top-level partial_rotary_factor.
constexpr Window fixed_front(double fraction) {
  return {.place = Window::front, .fraction = fraction, .fraction_key = ""};
}
constexpr Window latent(int unrotated, int width) {
  return {.place = Window::latent, .width = width, .unrotated = unrotated};
}
constexpr LayerRule listed(std::string_view key, LayerRule::List list, std::string_view cycle) {
  return {.cycle = cycle, .list_key = key, .list = list};
}
constexpr LayerRule local_only(std::string_view cycle, std::string_view period_key) {
  return {.cycle = cycle, .period_key = period_key, .global_rotates = false};
}

inline constexpr LayerRule every_fourth_is_nope{.cycle = "GGG-",
                                                .period_key = "no_rope_layer_interval",
                                                .list_key = "no_rope_layers",
                                                .list = LayerRule::switches,
                                                .nope_flags_key = "nope_layer_flags"};
inline constexpr LayerRule every_fourth_is_attention{.cycle = "---G",
                                                     .period_key = "full_attention_interval"};

inline constexpr std::string_view gpt_oss_block =
    R"({"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 4096,
        "truncate": false})";

inline constexpr Family ling_linear_attention{
    .theta = {6e6}, .window = {.place = Window::front, .width_key = "rotary_dim"}};

// clang-format off
inline constexpr Family families[] = {
    // Llama's conventions.
    {.names = "llama llava llava_next llava_next_video vipllava video_llava",
     .sizes = {4096, 32, 32, 2048}},
    {.names = "mistral ministral", .wrappers = "mistral3 idefics2",
     .sizes = {4096, 32, 32, 131072}},
    {.names = "qwen2", .wrappers = "llava_onevision internvl qwen2_audio",
     .sizes = {4096, 32, 32, 32768}},
    {.names = "granite granitemoe granitemoeshared", .sizes = {4096, 32, 32, 2048}},
    {.names = "arcee aria aria_text chameleon deepseek_ocr2 deepseek_ocr2_text diffllama doge "
              "dots1 esmc eurobert falcon_h1 hyperclovax jais2 kyutai_speech_to_text moshi olmo "
              "olmo2 olmoe qwen2_moe qwen3_moe starcoder2"},
    {.names = "deepseek_ocr2_encoder granite4_vision_text granite_docling_text idefics "
              "lasr_encoder mimi unlimited_ocr_text voxtral_realtime_text"},
    {.names = "qwen3", .sizes = {4096, 32, 32, 32768}, .head_dim = 128},
    {.names = "seed_oss dia_decoder dia_encoder hrm_text internlm3 iquestcoder "
              "qwen3_omni_moe_talker_code_predictor",
     .head_dim = 128},
    {.names = "voxtral_realtime_encoder", .head_dim = 64},
    {.names = "timesfm2_5", .head_dim = 80},
    {.names = "jetmoe", .head_dim = 128, .head_dim_key = "kv_channels head_dim"},
    {.names = "gemma", .wrappers = "paligemma", .sizes = {3072, 16, 28, 8192}, .head_dim = 256},
    {.names = "gemma2 vaultgemma t5gemma t5_gemma_module", .sizes = {2304, 8, 26, 8192},
     .head_dim = 256},
    {.names = "nomic_bert", .theta = {1e3}},
    {.names = "jina_embeddings_v3", .theta = {2e4}},
    {.names = "gte", .theta = {1.6e5}},
    {.names = "bitnet csm csm_depth_decoder_model exaone evolla evollamodel flex_olmo",
     .theta = {5e5}},
    {.names = "mixtral", .sizes = {4096, 32, 32, 131072}, .theta = {1e6}},
    {.names = "emu3 emu3_text_model", .theta = {1e6}},
    {.names = "hy_v3", .head_dim = 128, .theta = {11158840}},
    {.names = "muse_glimmer_assistant", .head_dim = 128, .theta = {5e5}},
    {.names = "minicpm5_moe molmo3_text", .head_dim = 128, .theta = {5e6}},
    {.names = "dbrx", .quirk = Quirk::attention_theta},
    {.names = "nanochat", .quirk = Quirk::reversed},
    {.names = "hunyuan_v1_dense hunyuan_v1_moe", .quirk = Quirk::ntk_alpha},
    {.names = "phimoe", .theta = {1e6}, .quirk = Quirk::two_gains},

    // Scaled unless the config has a block.
    {.names = "gpt_oss", .head_dim = 64, .theta = {1.5e5}, .default_block = gpt_oss_block},
    {.names = "openai_privacy_filter", .pairing = adjacent, .head_dim = 64, .theta = {1.5e5},
     .default_block = gpt_oss_block},
    {.names = "apertus apertus1p5_text", .theta = {1.2e7},
     .default_block = R"({"rope_type": "llama3", "rope_theta": 1.2e7, "factor": 8,
         "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192})"},
    {.names = "cwm", .head_dim = 128, .theta = {1e6},
     .default_block = R"({"rope_type": "llama3", "rope_theta": 1e6, "factor": 16,
         "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192})"},
    {.names = "higgs_audio_v2", .head_dim = 128,
     .default_block = R"({"rope_type": "llama3", "rope_theta": 5e5, "factor": 32,
         "low_freq_factor": 0.125, "high_freq_factor": 0.5,
         "original_max_position_embeddings": 1024})"},
    {.names = "ministral3", .head_dim = 128,
     .default_block = R"({"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
         "mscale_all_dim": 1, "original_max_position_embeddings": 16384})"},

    // Part of the head turns.
    {.names = "phi3 phi4_multimodal", .sizes = {3072, 32, 32}, .window = front(1),
     .quirk = Quirk::longrope_only},
    {.names = "solar_open", .head_dim = 128, .theta = {1e6}, .window = front(1)},
    {.names = "stablelm", .window = front(0.25)},
    {.names = "param2moe", .head_dim = 64, .theta = {5e5}, .window = front(1)},
    {.names = "sarvam_moe", .head_dim = 64, .theta = {8e6}, .window = front(1)},
    {.names = "phi persimmon nemotron glm4_moe glmasr_encoder", .window = front(0.5)},
    {.names = "gpt_neox", .theta = {1e4, "rotary_emb_base"},
     .window = {.place = Window::front, .fraction = 0.25, .fraction_key = "rotary_pct"}},
    {.names = "gpt_neox_japanese", .theta = {1e4, "rotary_emb_base"},
     .window = {.place = Window::front, .fraction_key = "rotary_pct"}},
    {.names = "minimax_m2", .head_dim = 128, .theta = {5e6},
     .window = {.place = Window::front, .width_key = "rotary_dim"}},
    {.names = "minimax_m3_vl minimax_m3_vl_text", .head_dim = 128, .theta = {5e6},
     .window = front(1)},

    // Adjacent pairs.
    {.names = "cohere", .pairing = adjacent, .sizes = {8192, 64, 40, 8192}, .theta = {5e5}},
    {.names = "ernie4_5", .pairing = adjacent, .head_dim = 128, .theta = {5e5}},
    {.names = "ernie4_5_moe blt_global_transformer blt_local_decoder blt_local_encoder",
     .pairing = adjacent, .theta = {5e5}},
    {.names = "blt_patcher", .pairing = adjacent},
    {.names = "helium", .pairing = adjacent, .head_dim = 128, .theta = {1e5}},
    {.names = "pe_audio_encoder", .pairing = adjacent, .head_dim = 128, .theta = {2e4}},
    {.names = "glm glm4", .pairing = adjacent, .head_dim = 128, .window = front(0.5)},
    {.names = "moonshine", .pairing = adjacent,
     .layers_key = "decoder_num_hidden_layers num_hidden_layers", .window = front(0.9)},
    {.names = "moonshine_streaming", .pairing = adjacent, .window = front(1),
     .default_block = R"({"rope_theta": 1e4, "partial_rotary_factor": 0.8})"},
    {.names = "gptj codegen", .pairing = adjacent, .head_dim_key = "", .theta = {1e4, ""},
     .window = {.place = Window::front, .fraction_key = "", .width_key = "rotary_dim", .width = 64},
     .blocks = Blocks::none},

    // RoPE can be switched off, or is never on.
    {.names = "falcon", .enabled_by = {.key = "alibi", .on = "false", .by_default = true}},
    {.names = "esm", .blocks = Blocks::none,
     .enabled_by = {.key = "position_embedding_type", .on = "rotary"}},
    {.names = "granitemoehybrid", .layers = listed("layers_block_type", LayerRule::types, "-"),
     .enabled_by = {.key = "position_embedding_type", .on = "rope"}},
    {.names = "zamba2", .head_dim_key = "",
     .layers = listed("layers_block_type", LayerRule::types,
                      "------G-----G-----G-----G-----G-----G-----G----G---G--"),
     .enabled_by = {.key = "use_mem_rope", .on = "true"}, .quirk = Quirk::double_width},
    {.names = "jamba glm5_next glm5_next_text", .enabled_by = {.on = "never"}},
    {.names = "kimi_linear", .window = latent(128, 64), .enabled_by = {.on = "never"}},
    {.names = "nemotron_h", .layers_key = "layers_block_type hybrid_override_pattern "
                                          "num_hidden_layers",
     .enabled_by = {.on = "never"}, .quirk = Quirk::counted_by_list},

    // Some layers do not rotate.
    {.names = "smollm3", .theta = {2e6}, .layers = every_fourth_is_nope},
    {.names = "llama4 llama4_text", .pairing = adjacent, .sizes = {5120, 40, 48, 131072},
     .head_dim = 128, .theta = {5e5}, .layers = every_fourth_is_nope},
    {.names = "mllama mllama_text_model", .sizes = {4096, 32, 40, 131072}, .theta = {5e5},
     .layers = listed("cross_attention_layers", LayerRule::skipped_layers, "GGG-G")},
    {.names = "granite_swa granitemoe_swa",
     .layers = listed("layer_rope_theta", LayerRule::thetas, "G")},
    {.names = "muse_glimmer muse_glimmer_text", .head_dim = 128,
     .layers = {.cycle = "GGG-", .ends = LayerRule::from_last, .list_key = "layer_rope_theta",
                .list = LayerRule::switches}},
    {.names = "exaone4 exaone4_5_text exaone_moe",
     .layers = local_only("LLLG", "sliding_window_pattern"),
     .quirk = Quirk::nope_needs_window},
    {.names = "afmoe", .head_dim = 128, .layers = local_only("LLLG", "global_attn_every_n_layers")},
    {.names = "kolibri1 kolibri1_1", .head_dim = 128, .layers = local_only("LLLLG", ""),
     .quirk = Quirk::nope_needs_window},
    {.names = "ergo", .pairing = adjacent, .theta = {1e6},
     .layers = local_only("LLLG", "global_attention_every_n_layers")},
    {.names = "beam", .head_dim = 128, .blocks = Blocks::per_type,
     .default_block = R"({"sliding_attention": {"rope_theta": 1e4}, "full_attention": null})",
     .layers = {.cycle = "LLLLLG", .ends = LayerRule::last_global}},
    {.names = "flint", .head_dim = 128, .layers = local_only("?", "")},
    {.names = "lara_mini", .head_dim = 128, .layers = local_only("-L-GL", "")},
    {.names = "muse_spark muse_spark_text", .head_dim = 64,
     .default_block = R"({"rope_theta": 5e5})",
     .layers = {.cycle = "GGG-", .ends = LayerRule::from_last, .list_key = "layer_rope_theta",
                .list = LayerRule::switches}},
    {.names = "cohere2", .wrappers = "aya_vision cohere2_vision", .pairing = adjacent,
     .sizes = {8192, 64, 40, 8192}, .layers = local_only("LLLG", "sliding_window_pattern")},
    {.names = "cohere2_moe", .pairing = adjacent, .head_dim = 128,
     .blocks = Blocks::parameters_only, .layers = local_only("LLLG", "sliding_window_pattern"),
     .quirk = Quirk::dense_prefix},

    // Some layers are not attention.
    {.names = "lfm2 lfm2_moe", .theta = {1e6},
     .layers = listed("full_attn_idxs", LayerRule::attention_layers, "G")},
    {.names = "minimax", .theta = {1e6}, .layers = {.cycle = "G-"}},
    {.names = "olmo_hybrid", .layers = {.cycle = "---G", .ends = LayerRule::some_global},
     .quirk = Quirk::null_theta_is_nope},
    {.names = "bamba", .window = fixed_front(0.5),
     .layers = listed("attn_layer_indices", LayerRule::attention_layers, "-")},
    {.names = "recurrent_gemma", .window = front(0.5),
     .layers = listed("block_types", LayerRule::types, "--G")},
    {.names = "qwen3_next", .head_dim = 256, .window = front(0.25),
     .layers = every_fourth_is_attention},

    // Local and global layers rotate differently.
    {.names = "gemma3 gemma3_text t5gemma2 t5gemma2_text t5gemma2_decoder",
     .sizes = {2304, 8, 26, 131072}, .head_dim = 256, .theta = {1e6},
     .local_theta = {1e4, "rope_local_base_freq"}, .blocks = Blocks::scale_global,
     .layers = {.cycle = "LLLLLG", .period_key = "sliding_window_pattern"}},
    {.names = "gemma3n gemma3n_text", .sizes = {2048, 8, 35, 32768}, .head_dim = 256,
     .theta = {1e6}, .local_theta = {1e4, "rope_local_base_freq"}, .blocks = Blocks::scale_global,
     .layers = {.cycle = "LLLLG"}},
    {.names = "gemma4 gemma4_text gemma4_unified gemma4_unified_text diffusion_gemma "
              "diffusion_gemma_text",
     .sizes = {2304, 8, 30}, .head_dim = 256, .global_head_dim = 512, .blocks = Blocks::per_type,
     .default_block = R"({"sliding_attention": {"rope_theta": 1e4}, "full_attention":
         {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25}})",
     .layers = {.cycle = "LLLLLG", .ends = LayerRule::last_always_global}},
    {.names = "olmo3", .theta = {5e5}, .blocks = Blocks::scale_global, .layers = {.cycle = "LLLG"}},
    {.names = "embedding_gemma2 embedding_gemma2_text", .head_dim = 256, .global_head_dim = 512,
     .blocks = Blocks::per_type,
     .default_block = R"({"sliding_attention": {"rope_theta": 1e4},
         "full_attention": {"rope_theta": 1e6}})",
     .layers = {.cycle = "LLLLLG", .period_key = "sliding_window_pattern",
                .ends = LayerRule::last_always_global}},
    {.names = "ultrabert", .blocks = Blocks::per_type,
     .default_block = R"({"sliding_attention": {"rope_theta": 1e4},
         "full_attention": {"rope_theta": 2.56e6}})",
     .layers = {.cycle = "LLG"}},
    {.names = "lfm3", .head_dim = 128, .blocks = Blocks::per_type,
     .default_block = R"({"sliding_attention": {"rope_theta": 1e4}, "full_attention":
         {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.5}})",
     .layers = {.cycle = "?"}},
    {.names = "modernbert modernbert-decoder", .theta = {1.6e5, "global_rope_theta"},
     .local_theta = {1e4, "local_rope_theta"}, .blocks = Blocks::scale_all,
     .layers = {.cycle = "GLL", .period_key = "global_attn_every_n_layers"}},
    {.names = "laguna", .head_dim = 128, .window = fixed_front(1),
     .blocks = Blocks::per_type,
     .default_block = R"({"sliding_attention": {"rope_theta": 1e4, "partial_rotary_factor": 1},
         "full_attention": {"rope_theta": 5e5, "partial_rotary_factor": 0.5}})",
     .layers = {.cycle = "G"}},
    {.names = "mellum", .head_dim = 128, .window = fixed_front(1),
     .blocks = Blocks::per_type,
     .default_block = R"({"sliding_attention": {"rope_theta": 1e4},
         "full_attention": {"rope_theta": 5e5}})",
     .layers = {.cycle = "G"}},
    {.names = "mimo_v2_flash", .head_dim = 192, .window = fixed_front(0.334),
     .blocks = Blocks::per_type,
     .default_block = R"({"sliding_attention": {"rope_theta": 1e4},
         "full_attention": {"rope_theta": 5e6}})",
     .layers = {.cycle = "LLLLLG", .ends = LayerRule::first_global}, .quirk = Quirk::local_flags},
    {.names = "zaya", .head_dim = 128, .window = fixed_front(1), .blocks = Blocks::per_type,
     .default_block = R"({"hybrid": {"rope_theta": 5e6, "partial_rotary_factor": 0.5},
         "hybrid_sliding": {"rope_theta": 1e4, "partial_rotary_factor": 0.5}})",
     .layers = {.cycle = "G"}},
    {.names = "step3p5 step3p7", .head_dim = 128,
     .window = {.place = Window::front, .fraction_key = "partial_rotary_factors"},
     .blocks = Blocks::scale_global, .layers = {.cycle = "G"}, .quirk = Quirk::layer_lists},

    // Latent attention.
    {.names = "deepseek_v2 deepseek_v32", .pairing = adjacent, .window = latent(128, 64)},
    {.names = "deepseek_v3 kimi_k2 kimi_k25 axk1 sarvam_mla youtu", .pairing = adjacent,
     .window = latent(128, 64), .quirk = Quirk::interleave_key},
    {.names = "longcat_flash", .pairing = adjacent, .layers_key = "num_layers", .theta = {1e7},
     .window = latent(128, 64)},
    {.names = "glm4_moe_lite", .pairing = adjacent, .window = latent(192, 64),
     .quirk = Quirk::interleave_key},
    {.names = "glm_moe_dsa", .pairing = adjacent, .window = latent(192, 64)},
    {.names = "axk2", .pairing = adjacent, .window = latent(64, 32)},
    {.names = "mistral4", .pairing = adjacent, .window = latent(64, 64),
     .default_block = R"({"rope_type": "yarn", "rope_theta": 1e4, "factor": 128, "mscale": 1,
         "mscale_all_dim": 1, "original_max_position_embeddings": 8192})",
     .quirk = Quirk::interleave_key},
    {.names = "minicpm3", .window = latent(64, 32)},
    {.names = "bailing_hybrid", .pairing = adjacent, .theta = {6e6}, .window = latent(128, 64),
     .layers = {.cycle = "-----G", .period_key = "layer_group_size"}, .quirk = Quirk::ling,
     .local_family = &ling_linear_attention},
    {.names = "mistral_large4 mistral_large4_text", .pairing = adjacent, .window = latent(64, 64),
     .default_block = R"({"rope_type": "yarn", "rope_theta": 1e4, "factor": 2048,
         "attention_factor": 1, "original_max_position_embeddings": 512})",
     .layers = every_fourth_is_nope},
    {.names = "hy_v4", .pairing = adjacent, .window = latent(192, 64)},
    {.names = "deepseek_v4", .pairing = adjacent, .head_dim = 512,
     .theta = {1.6e5, "compress_rope_theta"}, .local_theta = {1e4},
     .window = {.place = Window::back, .fraction = 0.125, .width_key = "qk_rope_head_dim"},
     .blocks = Blocks::scale_global,
     .layers = listed("compress_ratios", LayerRule::compression, "G"), .quirk = Quirk::compressed},

    // Several position axes.
    {.names = "qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text", .sizes = {8192, 64, 80, 32768},
     .theta = {1e6}, .axes = {AxisRule::sectioned, {16, 24, 24}}},
    {.names = "qwen2_5_omni qwen2_5_omni_thinker qwen2_5_omni_text", .theta = {1e6},
     .axes = {AxisRule::sectioned, {16, 24, 24}}},
    {.names = "qwen2_5_omni_talker", .head_dim = 128, .theta = {1e6},
     .axes = {AxisRule::sectioned, {16, 24, 24}}},
    {.names = "paddleocr_vl paddleocr_vl_text", .head_dim = 128, .theta = {5e5},
     .axes = {AxisRule::sectioned, {16, 24, 24}}},
    {.names = "glm4v glm4v_text glm46v glm_ocr glm_ocr_text", .pairing = adjacent,
     .window = front(1), .axes = {AxisRule::sectioned, {8, 12, 12}}},
    {.names = "glm4v_moe glm4v_moe_text", .window = front(0.5),
     .axes = {AxisRule::sectioned, {8, 12, 12}}},
    {.names = "glm_image glm_image_text", .window = front(1),
     .axes = {AxisRule::sectioned, {8, 12, 12}}},
    {.names = "qwen3_vl qwen3_vl_text", .sizes = {4096, 32, 32, 128000}, .head_dim = 128,
     .theta = {5e5}, .axes = {AxisRule::interleaved, {24, 20, 20}}},
    {.names = "qwen3_vl_moe qwen3_vl_moe_text", .sizes = {2048, 16, 24, 128000}, .theta = {5e5},
     .axes = {AxisRule::interleaved, {24, 20, 20}}},
    {.names = "qwen3_omni_moe qwen3_omni_moe_thinker qwen3_omni_moe_text", .theta = {1e6},
     .axes = {AxisRule::interleaved, {24, 20, 20}}},
    {.names = "cosmos3_edge cosmos3_edge_text", .head_dim = 128, .theta = {1e8},
     .default_block = R"({"rope_theta": 1e8})",
     .axes = {AxisRule::interleaved, {24, 20, 20}}},
    {.names = "qwen3_5 qwen3_5_text qwen3_5_moe qwen3_5_moe_text", .head_dim = 256,
     .window = front(0.25), .layers = every_fourth_is_attention,
     .axes = {AxisRule::interleaved, {11, 11, 10}}},
    {.names = "qwen4 qwen4_text qwen4_exp qwen4_exp_text qwen4_moe qwen4_moe_text",
     .head_dim = 256, .window = front(1),
     .layers = every_fourth_is_attention, .axes = {AxisRule::interleaved, {11, 11, 10}}},
    {.names = "hy_v4_vl hy_v4_vl_text", .pairing = adjacent, .window = latent(192, 64),
     .axes = {AxisRule::interleaved, {12, 10, 10}}},
    {.names = "ernie4_5_vl_moe ernie4_5_vl_moe_text", .pairing = adjacent, .theta = {5e5},
     .axes = {AxisRule::alternate_height_width, {22, 22, 20}}},
    {.names = "cohere_compass cohere_compass_text", .layers = {.cycle = "G"},
     .axes = {AxisRule::interleaved, {24, 20, 20}}},
    {.names = "neomme", .head_dim = 64, .theta = {1e6}, .local_theta = {1e4},
     .window = {.place = Window::front, .fraction = 0.25, .fraction_key = "", .local_fraction = 1},
     .blocks = Blocks::scale_all, .layers = {.cycle = "LLLLLG", .ends = LayerRule::last_global},
     .axes = {AxisRule::two_in_turn}},
    {.names = "hunyuan_vl hunyuan_vl_text", .axes = {AxisRule::split_pairs},
     .quirk = Quirk::ntk_alpha},

    // Vision towers on their own.
    {.names = "qwen2_vl_vision", .layers_key = "depth", .hidden_key = "embed_dim",
     .axes = {AxisRule::axial}},
    {.names = "qwen2_5_vl_vision qwen3_vl_vision qwen3_vl_moe_vision qwen3_5_vision "
              "qwen3_5_moe_vision qwen4_vision qwen4_exp_vision qwen4_moe_vision "
              "qwen2_5_omni_vision_encoder qwen3_omni_moe_vision_encoder cohere_compass_vision "
              "ernie4_5_vl_moe_vision exaone4_5_vision glm4v_vision glm4v_moe_vision "
              "glm5_next_vision glm_ocr_vision llava_onevision1_5_vision dots3_note_vision_encoder "
              "mlcd mlcd_vision_model ovis2_5_vision paddleocr_vl_vision video_llama_3_vision",
     .layers_key = "depth num_hidden_layers", .axes = {AxisRule::axial}},

    // Llama's conventions are known to be wrong here.
    {.names = "chatglm",
     .refusal = "its rotation is set by each checkpoint's own code, which the config does not "
                "describe; use the conversion with model_type \"glm\", or write a Spec"},
};

inline constexpr VisionFamily vision_families[] = {
    {"qwen2_vl", {VideoTime::frame_index, 2, 0, 151655, 151656}, {1280, 16}, "embed_dim"},
    {"qwen2_5_vl", {VideoTime::seconds, 2, 4, 151655, 151656}, {3584, 16}},
    {"qwen3_vl qwen3_vl_moe", {VideoTime::separate_frames, 2, 0, 151655, 151656}, {1152, 16}},
    {"qwen3_5 qwen3_5_moe", {VideoTime::separate_frames, 2, 0, 248056, 248057}, {1152, 16}},
};
// clang-format on

// For a model type that is not in the table: Llama, but a key that states the window is believed.
inline constexpr Family unknown_family{
    .head_dim_key = "head_dim attention_head_dim kv_channels",
    .theta = {1e4, "rope_theta rotary_emb_base rope_embedding_base"},
    .window = {.place = Window::front,
               .fraction_key = "partial_rotary_factor rotary_pct",
               .width_key = "rotary_dim"}};

// Null if no row of the table has that name.
template <class Row, std::size_t size>
const Row* find_row(const Row (&table)[size], std::string_view model_type,
                    std::string_view Row::*column = &Row::names) {
  for (const Row& row : table) {
    if (is_among(model_type, row.*column)) return &row;
  }
  return nullptr;
}

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA
