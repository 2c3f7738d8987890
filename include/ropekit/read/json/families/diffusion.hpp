// Diffusion transformers, by the _class_name of their config in diffusers.
#pragma once

#include <cstddef>
#include <string_view>

#include "ropekit/read/json/families/uniform.hpp"

namespace ropekit::detail::config {

// What all of these share. Most have a fixed theta, and so no key for it.
inline void dit(Draft& d, const KeyList& theta_keys = {}) {
  d.read_no_block();
  d.theta.keys = theta_keys;
  d.head_dim.keys = d.head_dim.otherwise > 0 ? KeyList{"attention_head_dim"} : KeyList{};
  d.layer_count_keys = {"num_layers", "n_layers", "depth"};
  d.hidden_size_keys = {"hidden_size", "dim", "embed_dim", "dit_dim"};
  d.idle({"rope_max_seq_len", "use_layer3d_rope", "rope_temporal_skip_len", "rope_axes_dim",
          "rope_type", "ca_rope", "text_rope_max_pos"});
}

// The same for a model whose config lists the dims of each axis under `dims_key`.
inline void dit_with_blocks(Draft& d, std::string_view dims_key, const KeyList& theta_keys = {}) {
  dit(d, theta_keys);
  const Field list = d[dims_key];
  const std::size_t size = list ? list.list_size(1, max_axes) : 0;
  for (std::size_t axis = 0; list && axis < max_axes; ++axis) {
    d.axes.sections[axis] = axis < size ? list.at(axis).integer(2, max_head_dim) : 0;
  }
}

// Blocks with a single stream follow the others.
inline void add_single_layers(Draft& d, std::size_t usual) {
  const std::size_t count = d.layer_count();
  d.all_alike(count + d["num_single_layers"].integer_or<std::size_t>(usual, 0, max_layers - count));
}

inline void like_flux(Draft& d, std::size_t single_layers, const KeyList& theta_keys = {}) {
  dit_with_blocks(d, "axes_dims_rope", theta_keys);
  if (single_layers > 0) add_single_layers(d, single_layers);
}

inline void like_hunyuan_video(Draft& d, std::size_t single_layers) {
  dit_with_blocks(d, "rope_axes_dim", {"rope_theta"});
  if (single_layers > 0) add_single_layers(d, single_layers);
}

inline void z_image(Draft& d) { dit_with_blocks(d, "axes_dims", {"rope_theta"}); }

// `divisor_of(axis, pair, dims)` slows that pair of an axis with so many dims.
template <class DivisorOf>
void divide_blocks(const int (&block_dims)[max_axes], Spec& spec, const DivisorOf& divisor_of) {
  for (std::size_t axis = 0; axis < max_axes; ++axis) {
    const int dims = block_dims[axis];
    for (int i = 0; i < dims / 2; ++i) spec.divisors.push_back(divisor_of(axis, i, dims).value);
  }
}

inline Real scale_of_axis(const Field& list, std::size_t axis, double fallback) {
  if (!list) return fallback;
  list.list_size(3, 3);
  return list.at(axis).positive();
}

inline AxisBlocks wan_blocks(int head_dim) {
  const int side = head_dim / 6 * 2;
  return {{head_dim - 2 * side, side, side}};
}

inline void wan(Draft& d) {
  dit(d);
  d.finish = [](const SpecSource& /*source*/, Spec& spec) {
    spec.axes = wan_blocks(spec.head_dim);
  };
}

// Wan's blocks, and NTK scaling with a factor for each axis.
inline void cosmos(Draft& d) {
  dit(d);
  d.finish = [](const SpecSource& source, Spec& spec) {
    const AxisBlocks blocks = wan_blocks(spec.head_dim);
    spec.axes = blocks;
    divide_blocks(blocks.dims, spec, [&](std::size_t axis, int pair, int dims) {
      return pow(scale_of_axis(source.draft["rope_scale"], axis, axis == 0 ? 2 : 1),
                 Real(2 * pair) / max(dims - 2, 1));
    });
  };
}

inline void pan2(Draft& d) {
  like_hunyuan_video(d, 0);
  d.finish = [](const SpecSource& source, Spec& spec) {
    const Real scale = source.draft["rope_temporal_scale"].positive_or(16.0 / 24);
    divide_blocks(
        source.draft.axes.sections, spec,
        [&](std::size_t axis, int /*pair*/, int /*dims*/) { return axis == 0 ? 1 / scale : 1; });
  };
}

// A head is as wide as its blocks.
inline void kandinsky5(Draft& d) {
  dit_with_blocks(d, "axes_dims");
  d.layer_count_keys = {"num_visual_blocks"};
  for (const int dims : d.axes.sections) d.head_dim.otherwise += dims;
}

inline void kandinsky6(Draft& d) {
  kandinsky5(d);
  d.finish = [](const SpecSource& source, Spec& spec) {
    divide_blocks(source.draft.axes.sections, spec,
                  [&](std::size_t axis, int /*pair*/, int /*dims*/) {
                    return scale_of_axis(source.draft["scale_factor"], axis, axis == 0 ? 1 : 2);
                  });
  };
}

inline void easy_animate(Draft& d) {
  dit(d);
  d.finish = [](const SpecSource& /*source*/, Spec& spec) {
    spec.axes = AxisBlocks{{spec.head_dim / 4, spec.head_dim / 8 * 3, spec.head_dim / 8 * 3}};
  };
}

inline void cogvideo(Draft& d) {
  easy_animate(d);
  if (!d["use_rotary_positional_embeddings"].flag_or(false)) d.no_rope();
}

inline void minimax_h3(Draft& d) {
  dit(d, {"rope_theta"});
  d.finish = [](const SpecSource& source, Spec& spec) {
    const int dims = 2 * source.draft["rope_freq_dim"].integer_or(16, 1, max_pairs);
    spec.rotary_dim = 3 * dims;
    spec.axes = AxisBlocks{{dims, dims, dims}};
  };
}

constexpr Axes blocks_of(int a, int b, int c = 0, int d = 0) {
  return {Axes::blocks, {a, b, c, d}};
}
constexpr Sizes depth(int layers) { return {.layers = layers}; }

// clang-format off
inline constexpr Family diffusion_families[] = {
    {.names = "FluxTransformer2DModel FluxControlNetModel ChromaTransformer2DModel "
              "LongCatImageTransformer2DModel",
     .pairing = adjacent, .sizes = depth(19), .head_dim = 128, .axes = blocks_of(16, 56, 56),
     .read = [](Draft& d) { like_flux(d, 38); }},
    {.names = "BriaTransformer2DModel BriaFiboTransformer2DModel", .pairing = adjacent,
     .sizes = depth(19), .head_dim = 128, .axes = blocks_of(16, 56, 56),
     .read = [](Draft& d) { like_flux(d, 38, {"rope_theta"}); }},
    {.names = "OvisImageTransformer2DModel", .pairing = adjacent, .sizes = depth(6),
     .head_dim = 128, .axes = blocks_of(16, 56, 56), .read = [](Draft& d) { like_flux(d, 27); }},
    {.names = "Flux2Transformer2DModel", .pairing = adjacent, .sizes = depth(8), .head_dim = 128,
     .theta = 2000, .axes = blocks_of(32, 32, 32, 32),
     .read = [](Draft& d) { like_flux(d, 48, {"rope_theta"}); }},
    {.names = "Flux3Transformer2DModel", .pairing = adjacent, .sizes = depth(5), .head_dim = 128,
     .axes = blocks_of(32, 32, 32, 32), .read = [](Draft& d) { like_flux(d, 28, {"rope_theta"}); }},
    {.names = "Krea2Transformer2DModel", .pairing = adjacent, .sizes = depth(28), .head_dim = 128,
     .theta = 1000, .axes = blocks_of(32, 48, 48),
     .read = [](Draft& d) { like_flux(d, 0, {"rope_theta"}); }},
    {.names = "HiDreamImageTransformer2DModel", .pairing = adjacent, .sizes = depth(16),
     .head_dim = 128, .axes = blocks_of(32, 32), .read = [](Draft& d) { like_flux(d, 32); }},
    {.names = "PRXTransformer2DModel", .pairing = adjacent, .sizes = {1792, 28, 16},
     .axes = blocks_of(32, 32),
     .read = [](Draft& d) { dit_with_blocks(d, "axes_dim", {"theta"}); }},
    {.names = "QwenImageTransformer2DModel QwenImageControlNetModel", .pairing = adjacent,
     .sizes = depth(60), .head_dim = 128, .axes = blocks_of(16, 56, 56),
     .read = [](Draft& d) { like_flux(d, 0); }},
    {.names = "QwenImage21Transformer2DModel", .pairing = adjacent, .sizes = depth(32),
     .head_dim = 128, .axes = blocks_of(16, 56, 56), .read = [](Draft& d) { like_flux(d, 0); }},
    {.names = "NucleusMoEImageTransformer2DModel", .pairing = adjacent, .sizes = depth(24),
     .head_dim = 128, .axes = blocks_of(16, 56, 56), .read = [](Draft& d) { like_flux(d, 0); }},
    {.names = "ZImageTransformer2DModel", .pairing = adjacent, .sizes = {3840, 30, 30},
     .theta = 256, .axes = blocks_of(32, 48, 48), .read = z_image},
    {.names = "BriaFibo2Transformer2DModel", .pairing = adjacent, .sizes = {3584, 28, 44},
     .theta = 256, .axes = blocks_of(32, 48, 48), .read = z_image},
    {.names = "Lumina2Transformer2DModel", .pairing = adjacent, .sizes = {2304, 24, 26},
     .axes = blocks_of(32, 32, 32), .read = [](Draft& d) { dit_with_blocks(d, "axes_dim_rope"); }},
    {.names = "LuminaNextDiT2DModel", .pairing = adjacent, .sizes = {2304, 32, 32},
     .axes = {Axes::patches}, .read = [](Draft& d) {
       dit(d);
       d.finish = lay_out_patches<PatchLayout{.in_turn = true}>;
     }},
    {.names = "WanTransformer3DModel WanAnimateTransformer3DModel WanVACETransformer3DModel "
              "ChronoEditTransformer3DModel AnyFlowTransformer3DModel AnyFlowFARTransformer3DModel",
     .pairing = adjacent, .sizes = depth(40), .head_dim = 128, .read = wan},
    {.names = "WanAnimate2Transformer3DModel", .pairing = adjacent, .sizes = {5120, 40, 40},
     .read = wan},
    {.names = "SkyReelsV2Transformer3DModel", .pairing = adjacent, .sizes = depth(32),
     .head_dim = 128, .read = wan},
    {.names = "SanaVideoTransformer3DModel", .pairing = adjacent, .sizes = depth(20),
     .head_dim = 112, .read = wan},
    {.names = "CosmosTransformer3DModel", .sizes = depth(28), .head_dim = 128, .read = cosmos},
    {.names = "HeliosTransformer3DModel", .pairing = adjacent, .sizes = depth(40), .head_dim = 128,
     .axes = blocks_of(44, 42, 42),
     .read = [](Draft& d) { dit_with_blocks(d, "rope_dim", {"rope_theta"}); }},
    {.names = "HunyuanVideoTransformer3DModel HunyuanVideoFramepackTransformer3DModel "
              "MotifVideoTransformer3DModel",
     .pairing = adjacent, .sizes = depth(20), .head_dim = 128, .theta = 256,
     .axes = blocks_of(16, 56, 56), .read = [](Draft& d) { like_hunyuan_video(d, 40); }},
    {.names = "HunyuanVideo15Transformer3DModel", .pairing = adjacent, .sizes = depth(54),
     .head_dim = 128, .theta = 256, .axes = blocks_of(16, 56, 56),
     .read = [](Draft& d) { like_hunyuan_video(d, 0); }},
    {.names = "PAN2Transformer3DModel", .pairing = adjacent, .sizes = depth(44), .head_dim = 128,
     .theta = 256, .axes = blocks_of(16, 56, 56), .read = pan2},
    {.names = "HunyuanImageTransformer2DModel", .pairing = adjacent, .sizes = depth(20),
     .head_dim = 128, .theta = 256, .axes = blocks_of(64, 64),
     .read = [](Draft& d) { like_hunyuan_video(d, 40); }},
    {.names = "HunyuanDiT2DModel", .pairing = adjacent, .sizes = depth(28), .head_dim = 88,
     .axes = {Axes::patches}, .read = [](Draft& d) {
       dit(d);
       d.finish = lay_out_patches<PatchLayout{.column_first = true}>;
     }},
    {.names = "JoyImageEditTransformer3DModel JoyImageEditPlusTransformer3DModel",
     .pairing = adjacent, .sizes = {3072, 24, 20}, .theta = 256, .axes = blocks_of(16, 56, 56),
     .read = [](Draft& d) { dit_with_blocks(d, "rope_dim_list", {"theta"}); }},
    {.names = "Kandinsky5Transformer3DModel KandinskyS2VTransformer3DModel", .pairing = adjacent,
     .sizes = depth(32), .axes = blocks_of(16, 24, 24), .read = kandinsky5},
    {.names = "Kandinsky6Transformer3DModel", .pairing = adjacent, .sizes = depth(60),
     .axes = blocks_of(32, 48, 48), .read = kandinsky6},
    {.names = "Kandinsky6SRTransformer3DModel", .pairing = adjacent, .sizes = depth(32),
     .axes = blocks_of(16, 24, 24), .read = kandinsky6},
    {.names = "CogVideoXTransformer3DModel ConsisIDTransformer3DModel", .pairing = adjacent,
     .sizes = depth(30), .head_dim = 64, .read = cogvideo},
    {.names = "EasyAnimateTransformer3DModel", .pairing = adjacent, .sizes = depth(48),
     .head_dim = 64, .read = easy_animate},
    {.names = "CogView4Transformer2DModel GlmImageTransformer2DModel", .sizes = depth(30),
     .head_dim = 40, .axes = {Axes::patches}, .read = [](Draft& d) { dit(d); }},
    {.names = "MiniMaxH3Transformer3DModel MiniMaxH3ImageTransformer2DModel", .sizes = depth(50),
     .head_dim = 128, .read = minimax_h3},
    {.names = "Ideogram4Transformer2DModel", .sizes = depth(34), .head_dim = 256, .theta = 5e6,
     .axes = {Axes::interleaved, {24, 20, 20}}, .read = [](Draft& d) {
       dit(d, {"rope_theta"});
       d.sections = d["mrope_section"];
     }},
    {.names = "StableAudioDiTModel", .sizes = depth(24), .head_dim = 64, .dims = front(0.5),
     .read = [](Draft& d) {
       dit(d);
       d.fraction.keys = {};
     }},
    {.names = "OmniGenTransformer2DModel", .sizes = {3072, 32, 32, 131072}, .read = [](Draft& d) {
       phi3(d);
       d.theta.keys = {"rope_base"};
     }},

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
