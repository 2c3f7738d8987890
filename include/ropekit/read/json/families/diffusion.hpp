// Diffusion transformers, by the _class_name of their config in diffusers.
#pragma once

#include "ropekit/read/json/families/own_specs.hpp"
#include "ropekit/read/json/family.hpp"

namespace ropekit::detail::config {

// clang-format off
// Their configs have no block, and their heads are attention_head_dim wide if a row has a head_dim.
constexpr Family dit(Family row) {
  row.head_dim_key = row.head_dim > 0 ? "attention_head_dim" : "";
  if (row.layers_key == Family{}.layers_key) row.layers_key = "num_layers n_layers depth";
  if (row.sizes.more_layers > 0) row.more_layers_key = "num_single_layers";
  row.hidden_key = "hidden_size dim embed_dim dit_dim";
  row.blocks = Blocks::none;
  row.harmless_keys = "rope_max_seq_len use_layer3d_rope rope_temporal_skip_len rope_axes_dim "
                      "rope_type ca_rope text_rope_max_pos";
  return row;
}

constexpr AxisRule blocks_of(std::string_view key, int a, int b, int c = 0, int d = 0) {
  return {.layout = AxisRule::blocks, .sections = {a, b, c, d}, .key = key};
}
constexpr Sizes depth(int layers, int more = 0) { return {.layers = layers, .more_layers = more}; }

inline constexpr AxisRule flux_axes = blocks_of("axes_dims_rope", 16, 56, 56);
inline constexpr AxisRule flux2_axes = blocks_of("axes_dims_rope", 32, 32, 32, 32);
inline constexpr AxisRule hunyuan_axes = blocks_of("rope_axes_dim", 16, 56, 56);

inline constexpr Family diffusion_families[] = {
    dit({.names = "FluxTransformer2DModel FluxControlNetModel ChromaTransformer2DModel "
                  "LongCatImageTransformer2DModel",
         .pairing = adjacent, .sizes = depth(19, 38), .head_dim = 128, .theta = fixed_theta,
         .axes = flux_axes}),
    dit({.names = "BriaTransformer2DModel BriaFiboTransformer2DModel", .pairing = adjacent,
         .sizes = depth(19, 38), .head_dim = 128, .axes = flux_axes}),
    dit({.names = "OvisImageTransformer2DModel", .pairing = adjacent, .sizes = depth(6, 27),
         .head_dim = 128, .theta = fixed_theta, .axes = flux_axes}),
    dit({.names = "Flux2Transformer2DModel", .pairing = adjacent, .sizes = depth(8, 48),
         .head_dim = 128, .theta = {2000}, .axes = flux2_axes}),
    dit({.names = "Flux3Transformer2DModel", .pairing = adjacent, .sizes = depth(5, 28),
         .head_dim = 128, .axes = flux2_axes}),
    dit({.names = "Krea2Transformer2DModel", .pairing = adjacent, .sizes = depth(28),
         .head_dim = 128, .theta = {1000}, .axes = blocks_of("axes_dims_rope", 32, 48, 48)}),
    dit({.names = "HiDreamImageTransformer2DModel", .pairing = adjacent, .sizes = depth(16, 32),
         .head_dim = 128, .theta = fixed_theta, .axes = blocks_of("axes_dims_rope", 32, 32)}),
    dit({.names = "PRXTransformer2DModel", .pairing = adjacent, .sizes = {1792, 28, 16},
         .theta = {1e4, "theta"}, .axes = blocks_of("axes_dim", 32, 32)}),
    dit({.names = "QwenImageTransformer2DModel QwenImageControlNetModel", .pairing = adjacent,
         .sizes = depth(60), .head_dim = 128, .theta = fixed_theta, .axes = flux_axes}),
    dit({.names = "QwenImage21Transformer2DModel", .pairing = adjacent, .sizes = depth(32),
         .head_dim = 128, .theta = fixed_theta, .axes = flux_axes}),
    dit({.names = "NucleusMoEImageTransformer2DModel", .pairing = adjacent, .sizes = depth(24),
         .head_dim = 128, .theta = fixed_theta, .axes = flux_axes}),
    dit({.names = "ZImageTransformer2DModel", .pairing = adjacent, .sizes = {3840, 30, 30},
         .theta = {256}, .axes = blocks_of("axes_dims", 32, 48, 48)}),
    dit({.names = "BriaFibo2Transformer2DModel", .pairing = adjacent, .sizes = {3584, 28, 44},
         .theta = {256}, .axes = blocks_of("axes_dims", 32, 48, 48)}),
    dit({.names = "Lumina2Transformer2DModel", .pairing = adjacent, .sizes = {2304, 24, 26},
         .theta = fixed_theta, .axes = blocks_of("axes_dim_rope", 32, 32, 32)}),
    dit({.names = "LuminaNextDiT2DModel", .pairing = adjacent, .sizes = {2304, 32, 32},
         .theta = fixed_theta, .axes = {AxisRule::axial_in_turn}}),
    dit({.names = "WanTransformer3DModel WanAnimateTransformer3DModel WanVACETransformer3DModel "
                  "ChronoEditTransformer3DModel AnyFlowTransformer3DModel "
                  "AnyFlowFARTransformer3DModel",
         .pairing = adjacent, .sizes = depth(40), .head_dim = 128, .theta = fixed_theta,
         .adjust = wan_blocks}),
    dit({.names = "WanAnimate2Transformer3DModel", .pairing = adjacent, .sizes = {5120, 40, 40},
         .theta = fixed_theta, .adjust = wan_blocks}),
    dit({.names = "SkyReelsV2Transformer3DModel", .pairing = adjacent, .sizes = depth(32),
         .head_dim = 128, .theta = fixed_theta, .adjust = wan_blocks}),
    dit({.names = "SanaVideoTransformer3DModel", .pairing = adjacent, .sizes = depth(20),
         .head_dim = 112, .theta = fixed_theta, .adjust = wan_blocks}),
    dit({.names = "CosmosTransformer3DModel", .sizes = depth(28), .head_dim = 128,
         .theta = fixed_theta, .adjust = cosmos_blocks}),
    dit({.names = "HeliosTransformer3DModel", .pairing = adjacent, .sizes = depth(40),
         .head_dim = 128, .axes = blocks_of("rope_dim", 44, 42, 42)}),
    dit({.names = "HunyuanVideoTransformer3DModel HunyuanVideoFramepackTransformer3DModel "
                  "MotifVideoTransformer3DModel",
         .pairing = adjacent, .sizes = depth(20, 40), .head_dim = 128, .theta = {256},
         .axes = hunyuan_axes}),
    dit({.names = "HunyuanVideo15Transformer3DModel", .pairing = adjacent, .sizes = depth(54),
         .head_dim = 128, .theta = {256}, .axes = hunyuan_axes}),
    dit({.names = "PAN2Transformer3DModel", .pairing = adjacent, .sizes = depth(44),
         .head_dim = 128, .theta = {256}, .axes = hunyuan_axes, .adjust = apply_temporal_scale}),
    dit({.names = "HunyuanImageTransformer2DModel", .pairing = adjacent, .sizes = depth(20, 40),
         .head_dim = 128, .theta = {256}, .axes = blocks_of("rope_axes_dim", 64, 64)}),
    dit({.names = "HunyuanDiT2DModel", .pairing = adjacent, .sizes = depth(28), .head_dim = 88,
         .theta = fixed_theta, .axes = {.layout = AxisRule::axial, .width_first = true}}),
    dit({.names = "JoyImageEditTransformer3DModel JoyImageEditPlusTransformer3DModel",
         .pairing = adjacent, .sizes = {3072, 24, 20}, .theta = {256, "theta"},
         .axes = blocks_of("rope_dim_list", 16, 56, 56)}),
    dit({.names = "Kandinsky5Transformer3DModel KandinskyS2VTransformer3DModel",
         .pairing = adjacent, .sizes = depth(32), .layers_key = "num_visual_blocks",
         .theta = fixed_theta, .axes = blocks_of("axes_dims", 16, 24, 24)}),
    dit({.names = "Kandinsky6Transformer3DModel", .pairing = adjacent, .sizes = depth(60),
         .layers_key = "num_visual_blocks", .theta = fixed_theta,
         .axes = blocks_of("axes_dims", 32, 48, 48), .adjust = apply_scale_factor}),
    dit({.names = "Kandinsky6SRTransformer3DModel", .pairing = adjacent, .sizes = depth(32),
         .layers_key = "num_visual_blocks", .theta = fixed_theta,
         .axes = blocks_of("axes_dims", 16, 24, 24), .adjust = apply_scale_factor}),
    dit({.names = "CogVideoXTransformer3DModel ConsisIDTransformer3DModel", .pairing = adjacent,
         .sizes = depth(30), .head_dim = 64, .theta = fixed_theta,
         .enabled_by = {.key = "use_rotary_positional_embeddings", .on = "true"},
         .adjust = cogvideo_blocks}),
    dit({.names = "EasyAnimateTransformer3DModel", .pairing = adjacent, .sizes = depth(48),
         .head_dim = 64, .theta = fixed_theta, .adjust = cogvideo_blocks}),
    dit({.names = "CogView4Transformer2DModel GlmImageTransformer2DModel", .sizes = depth(30),
         .head_dim = 40, .theta = fixed_theta, .axes = {AxisRule::axial}}),
    dit({.names = "MiniMaxH3Transformer3DModel MiniMaxH3ImageTransformer2DModel",
         .sizes = depth(50), .head_dim = 128, .adjust = minimax_blocks}),
    dit({.names = "Ideogram4Transformer2DModel", .sizes = depth(34), .head_dim = 256,
         .theta = {5e6}, .axes = {AxisRule::interleaved, {24, 20, 20}}}),
    dit({.names = "StableAudioDiTModel", .sizes = depth(24), .head_dim = 64, .theta = fixed_theta,
         .window = fixed_front(0.5)}),
    {.names = "OmniGenTransformer2DModel", .sizes = {3072, 32, 32, 131072},
     .theta = {1e4, "rope_base"}, .quirks = {Quirk::longrope_only}},

    {.names = "MochiTransformer3DModel", .refusal = "it learns frequencies for each head"},
    {.names = "LTXVideoTransformer3DModel LTX2VideoTransformer3DModel "
              "SanaWMLTX2RefinerTransformer3DModel",
     .refusal = "its frequencies run across all heads, so each head has its own"},
    {.names = "SanaWMTransformer3DModel", .refusal = "its camera branch applies 4 x 4 matrices"},
    {.names = "AllegroTransformer3DModel",
     .refusal = "each third of a head has pairs of its own; rotate the thirds as three tensors"},
    {.names = "ErnieImageTransformer2DModel",
     .refusal = "the two dims of a pair take different angles, which is no rotation"},
};
// clang-format on

}  // namespace ropekit::detail::config
