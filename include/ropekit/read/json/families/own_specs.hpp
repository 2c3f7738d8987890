// Changes to a finished Spec that no column can say. Each is a row's Family::adjust.
#pragma once

#include <cstddef>
#include <memory>

#include "ropekit/plan/make_plan.hpp"
#include "ropekit/read/json/families/own_scaling.hpp"

namespace ropekit::detail::config {

inline void apply_rope_ratio(const Field& config, Spec& spec) {
  const double ratio = positive_or(config["rope_ratio"], 1);
  if (is_chatglm2_32k(config)) return;
  spec.theta = (Real(spec.theta) * ratio).value;
  // These are the ratios of ChatGLM3 and GLM-4. Only GLM-4 has 40 layers.
  const bool is_published = ratio == 1 || ratio == 50 || ratio == 500 || ratio == 1e4;
  if (is_published || config["num_layers"].integer_or(0, 0, max_layers) == 40) return;
  config["rope_ratio"].doubt(
      "which no published model of this size has. It multiplies theta in ChatGLM3 and divides the "
      "positions in ChatGLM2, so ignore it, and give --theta or --scaling");
}

// Mixtral's first params.json has no theta, and Mistral's code then takes 1e6, where Meta's takes
// 1e4.
inline void check_native_theta(const Field& config, Spec& /*spec*/) {
  if (!config["moe"] || config["rope_theta"]) return;
  config.report().doubt("rope_theta is missing, and programs differ in its default for Mixtral",
                        {.setting = Override::theta});
}

inline void apply_clvp_width(const Field& config, Spec& spec) {
  const int heads = config["num_attention_heads"].integer(1, 1 << 24);
  spec.rotary_dim = max(config["projection_dim"].integer_or(768, 1, 1 << 24) / (2 * heads), 32);
}

inline void apply_deci_pairing(const Field& config, Spec& spec) {
  const Field type = config["position_embedding_type"];
  if (type && is_among(type.name(), "mistral_yarn rope_llama4")) spec.pairing = Pairing::adjacent;
}

inline void apply_half_dims(const Field& config, Spec& spec) {
  if (config["rope_rotate_half_dims"].flag_or(false)) spec.rotary_dim = spec.head_dim / 2;
}

// K2-Horizon: the pairs span the head, and the first take the frequencies of rope_head_dim.
ROPEKIT_NOINLINE inline void apply_rope_head_dim(const Field& config, Spec& spec) {
  const Field width = config["rope_head_dim"];
  spec.rotary_dim = width.integer_or(spec.head_dim, 2, spec.head_dim);
  if (spec.rotary_dim == spec.head_dim) return;
  const auto narrow = std::make_unique<Plan>();
  if (!fill_plan(spec, 0, *narrow) || narrow->max_length < max_sequence_length) {
    return width.refuse("even, and with this scheme the head's width", ErrorCode::unsupported);
  }
  const auto listed = std::make_unique<Frequencies>();
  listed->attention_factor = narrow->gain;
  for (int i = 0; i < spec.head_dim / 2; ++i) listed->inv_freq.push_back(narrow->inv_freq[i]);
  spec.scaling = *listed;
  spec.rotary_dim = spec.head_dim;
}

// The rest are diffusion transformers, which derive their blocks from the head's width.
inline void wan_blocks(const Field& /*config*/, Spec& spec) {
  const int side = spec.head_dim / 6 * 2;
  spec.axes = AxisBlocks{{spec.head_dim - 2 * side, side, side}};
}

inline void cogvideo_blocks(const Field& /*config*/, Spec& spec) {
  spec.axes = AxisBlocks{{spec.head_dim / 4, spec.head_dim / 8 * 3, spec.head_dim / 8 * 3}};
}

inline void minimax_blocks(const Field& config, Spec& spec) {
  const int dims = 2 * config["rope_freq_dim"].integer_or(16, 1, max_pairs);
  spec.rotary_dim = 3 * dims;
  spec.axes = AxisBlocks{{dims, dims, dims}};
}

// Sets divisor_of(axis, pair within its block, the block's dims).
template <class DivisorOf>
void divide_blocks(Spec& spec, const DivisorOf& divisor_of) {
  spec.axes.visit([&](const auto& layout) {
    if constexpr (requires { layout.dims; }) {
      for (std::size_t axis = 0; axis < max_axes; ++axis) {
        const int dims = layout.dims[axis];
        for (int i = 0; i < dims / 2; ++i) spec.divisors.push_back(divisor_of(axis, i, dims).value);
      }
    }
  });
}

inline Real scale_of_axis(const Field& list, std::size_t axis, double fallback) {
  if (!list) return fallback;
  list.list_size(3, 3);
  return list.at(axis).positive();
}

// Cosmos: NTK scaling with a factor for each axis.
inline void cosmos_blocks(const Field& config, Spec& spec) {
  wan_blocks(config, spec);
  divide_blocks(spec, [&](std::size_t axis, int pair, int dims) {
    return pow(scale_of_axis(config["rope_scale"], axis, axis == 0 ? 2 : 1),
               Real(2 * pair) / max(dims - 2, 1));
  });
}

inline void apply_scale_factor(const Field& config, Spec& spec) {
  divide_blocks(spec, [&](std::size_t axis, int /*pair*/, int /*dims*/) {
    return scale_of_axis(config["scale_factor"], axis, axis == 0 ? 1 : 2);
  });
}

inline void apply_temporal_scale(const Field& config, Spec& spec) {
  const Field scale = config["rope_temporal_scale"];
  divide_blocks(spec, [&](std::size_t axis, int /*pair*/, int /*dims*/) {
    return axis == 0 ? 1 / Real(scale ? scale.positive() : 16.0 / 24) : 1;
  });
}

}  // namespace ropekit::detail::config
