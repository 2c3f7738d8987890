// Families with latent attention, in which the last dims of a head turn.
#pragma once

#include "ropekit/read/json/families/drafts_and_formats.hpp"

namespace ropekit::detail::config {

// clang-format off
inline constexpr Family plain_attention{.head_dim_key = "", .harmless_keys = "qk_rope_head_dim"};
inline constexpr Variant without_latent{"use_mla qk_rope_head_dim", "off", &plain_attention};

inline constexpr LayerRule ling_layers{.cycle = "-----G", .period_key = "layer_group_size",
                                       .adjust = apply_ling};
inline constexpr Family ling_linear_attention{.theta = {6e6},
                                              .window = front_by_width("rotary_dim")};
inline constexpr Family ernie_latent_attention{
    .pairing = adjacent,
    .window = latent(128, 0, "hybrid_mla_qk_nope_head_dim", "hybrid_mla_qk_rope_head_dim")};
inline constexpr Family dots3_sliding{
    .pairing = adjacent, .theta = {5e4, "swa_rope_theta"},
    .window = latent(192, 64, "swa_qk_nope_head_dim", "swa_qk_rope_head_dim")};
inline constexpr Family hy_v4_sliding{
    .pairing = adjacent,
    .window = latent(192, 64, "swa_qk_nope_head_dim qk_nope_head_dim",
                     "swa_qk_rope_head_dim qk_rope_head_dim"),
    .axes = {.layout = AxisRule::interleaved, .needs_sections = true}};

inline constexpr Family latent_families[] = {
    {.names = "deepseek_v2 deepseek_v32 dots_vlm",
     .wrappers = "kimi_vl deepseek_vl_v2 deepseek_ocr unlimited-ocr", .pairing = adjacent,
     .window = latent(128, 64), .variant = without_latent},
    {.names = "deepseek_v3 kimi_k2 kimi_k25 axk1 sarvam_mla xing4_0 youtu", .pairing = adjacent,
     .adjacent_key = "rope_interleave",
     .window = latent(128, 64)},
    {.names = "longcat_flash longcat_flash_ngram", .pairing = adjacent,
     .layers_key = "num_layers", .theta = {1e7},
     .window = latent(128, 64)},
    {.names = "glm4_moe_lite", .pairing = adjacent,
     .adjacent_key = "rope_interleave", .window = latent(192, 64)},
    {.names = "glm_moe_dsa", .pairing = adjacent, .window = latent(192, 64)},
    {.names = "axk2", .pairing = adjacent, .window = latent(64, 32)},
    {.names = "mistral4", .pairing = adjacent,
     .adjacent_key = "rope_interleave", .window = latent(64, 64),
     .default_block = R"({"rope_type": "yarn", "rope_theta": 1e4, "factor": 128, "mscale": 1,
         "mscale_all_dim": 1, "original_max_position_embeddings": 8192})"},
    {.names = "minicpm3", .window = latent(64, 32)},
    {.names = "bailing_hybrid", .wrappers = "ming_v3_asr", .pairing = adjacent, .theta = {6e6},
     .window = latent(128, 64), .layers = ling_layers, .local_family = &ling_linear_attention},
    {.names = "bailing_moe_v3_vl", .pairing = adjacent, .theta = {6e5}, .window = latent(128, 64),
     .layers = ling_layers,
     .axes = {.layout = AxisRule::alternate_height_width, .time_first = true},
     .harmless_keys = "video_rope use_video_rope"},
    {.names = "mistral_large4 mistral_large4_text mistral_large_4", .pairing = adjacent,
     .window = latent(64, 64),
     .default_block = R"({"rope_type": "yarn", "rope_theta": 1e4, "factor": 2048,
         "attention_factor": 1, "original_max_position_embeddings": 512})",
     .layers = every_fourth_is_nope, .variant = with_lerope},
    {.names = "hy_v4", .pairing = adjacent, .window = latent(192, 64)},
    {.names = "deepseek_v4 deepseek_v41 deepseek_v41_text", .pairing = adjacent, .head_dim = 512,
     .theta = {1.6e5, "compress_rope_theta"}, .local_theta = {1e4},
     .window = {.place = Window::back, .fraction = 0.125, .width_key = "qk_rope_head_dim"},
     .blocks = Blocks::scale_global,
     .layers = listed("compress_ratios", LayerRule::compression, "G"),
     .quirks = {Quirk::compressed}},
    {.names = "ernie5_5_moe", .pairing = adjacent, .theta = {1.6e5, "compress_rope_theta"},
     .local_theta = {1e4}, .window = {.place = Window::back, .width_key = "qk_rope_head_dim"},
     .blocks = Blocks::scale_global, .layers = {.cycle = "G", .adjust = apply_ernie_ratios},
     .quirks = {Quirk::compressed}, .local_family = &ernie_latent_attention},
    {.names = "pangu_ultra_moe", .pairing = adjacent,
     .window = latent(128, 64, "qk_nope_head_dim attention_qk_dim",
                      "qk_rope_head_dim attention_qk_rope_dim")},
    {.names = "gigachat3_5 gigachat4", .pairing = adjacent, .adjacent_key = "rope_interleave",
     .theta = {1e5}, .window = latent(128, 64),
     .layers = listed("full_attention_layers", LayerRule::attention_layers, "-")},
    {.names = "dots3_note dots3_note_text", .pairing = adjacent, .sizes = {.layers = 46},
     .theta = {8e7}, .window = latent(128, 64),
     .layers = {.cycle = "G", .adjust = apply_dots3_default}, .local_family = &dots3_sliding},
    {.names = "hy_v4_flash hy_v4_flash_text", .pairing = adjacent, .window = latent(192, 64),
     .layers = {.cycle = "G"}, .axes = {.layout = AxisRule::interleaved, .needs_sections = true},
     .local_family = &hy_v4_sliding},
};
// clang-format on

}  // namespace ropekit::detail::config
