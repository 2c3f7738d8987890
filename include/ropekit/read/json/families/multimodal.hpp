// Families with several position axes, and vision towers.
#pragma once

#include "ropekit/read/json/family.hpp"

namespace ropekit::detail::config {

// clang-format off
inline constexpr Family multimodal_families[] = {
    // Text models.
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
    {.names = "qwen3_vl qwen3_vl_text",
     .wrappers = "cosmos3_omni colqwen3 ops_colqwen3 qwen3_vl_nemotron_embed",
     .sizes = {4096, 32, 32, 128000}, .head_dim = 128,
     .theta = {5e5}, .axes = {AxisRule::interleaved, {24, 20, 20}}},
    {.names = "qwen3_vl_moe qwen3_vl_moe_text", .sizes = {2048, 16, 24, 128000}, .theta = {5e5},
     .axes = {AxisRule::interleaved, {24, 20, 20}}},
    {.names = "qwen3_omni_moe qwen3_omni_moe_thinker qwen3_omni_moe_text", .theta = {1e6},
     .axes = {AxisRule::interleaved, {24, 20, 20}}},
    {.names = "qwen3_omni_moe_talker_text", .axes = {AxisRule::interleaved, {24, 20, 20}}},
    {.names = "cosmos3_edge cosmos3_edge_text", .head_dim = 128, .theta = {1e8},
     .default_block = R"({"rope_theta": 1e8})",
     .axes = {AxisRule::interleaved, {24, 20, 20}}},
    {.names = "qwen3_5 qwen3_5_text qwen3_5_moe qwen3_5_moe_text interns2_mobius_text",
     .wrappers = "minicpmv4_6 minicpmv4_7 minicpm_ocr intern_s2_preview interns2_mobius",
     .head_dim = 256,
     .window = front(0.25), .layers = every_fourth_is_attention,
     .axes = {AxisRule::interleaved, {11, 11, 10}}},
    {.names = "qwen4 qwen4_text qwen4_exp qwen4_exp_text qwen4_moe qwen4_moe_text",
     .head_dim = 256, .window = front(1),
     .layers = every_fourth_is_attention, .axes = {AxisRule::interleaved, {11, 11, 10}}},
    {.names = "hy_v4_vl hy_v4_vl_text", .pairing = adjacent, .window = latent(192, 64),
     .axes = {AxisRule::interleaved, {12, 10, 10}}},
    {.names = "ernie4_5_vl_moe ernie4_5_vl_moe_text ernie4_5_moe_vl", .pairing = adjacent,
     .theta = {5e5}, .axes = {AxisRule::alternate_height_width, {22, 22, 20}},
     .harmless_keys = "rope_3d"},
    {.names = "cohere_compass cohere_compass_text", .layers = {.cycle = "G"},
     .axes = {AxisRule::interleaved, {24, 20, 20}}},
    {.names = "neomme", .head_dim = 64, .theta = {1e6}, .local_theta = {1e4},
     .window = {.place = Window::front, .fraction = 0.25, .fraction_key = "", .local_fraction = 1},
     .blocks = Blocks::scale_all, .layers = {.cycle = "LLLLLG", .ends = LayerRule::last_global},
     .axes = {AxisRule::two_in_turn}},
    {.names = "hunyuan_vl hunyuan_vl_text", .axes = {AxisRule::split_pairs},
     .quirks = {Quirk::ntk_alpha}},
    {.names = "hunyuan_image_3_moe", .head_dim_key = "attention_head_dim head_dim",
     .axes = {AxisRule::two_in_turn}, .quirks = {Quirk::custom_is_default},
     .harmless_keys = "rope_type"},
    {.names = "moss_vl moss_vl_text", .theta = {1e6}, .axes = mrope_if_given},
    {.names = "bailingmm_moe_v2_lite", .window = front(0.5),
     .axes = {.layout = AxisRule::alternate_height_width, .sections = {8, 12, 12},
              .time_first = true},
     .harmless_keys = "video_rope use_video_rope"},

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
    {.names = "pixtral", .sizes = {1024, 16, 24}, .axes = {AxisRule::axial_odd}},
    {.names = "muse_glimmer_vision muse_spark_vision", .axes = {AxisRule::axial}},
    {.names = "dinov3_vit eomt_dinov3 sapiens2", .theta = {100}, .axes = {AxisRule::axial}},
    {.names = "llama4_vision_model", .pairing = adjacent, .sizes = {768, 16, 34},
     .axes = {.layout = AxisRule::axial, .width_first = true}},
    {.names = "kimi_k25_vision", .axes = {.layout = AxisRule::axial_in_turn, .width_first = true}},
};
// clang-format on

}  // namespace ropekit::detail::config
