// Families with latent attention, in which the last dims of a head rotate.
#pragma once

#include <cstddef>
#include <utility>

#include "ropekit/read/json/families/local_rope.hpp"

namespace ropekit::detail::config {

// The small models of DeepSeek-VL2 have this type, and Llama's attention.
inline void deepseek_v2(Draft& d) {
  if (d.is_on("use_mla") != false && d.is_on("qk_rope_head_dim") != false) return;
  d.become({});
  d.head_dim.keys = {};
  d.idle({"qk_rope_head_dim"});
}

// Its indexer pairs halves, unlike its attention. Those of GLM-5 and later models do not.
inline void deepseek_v32(Draft& d) {
  deepseek_v2(d);
  d.indexer = {d.config.peek("index_head_dim")};
}

inline void adjacent_indexer(Draft& d) {
  d.indexer = {d.config.peek("index_head_dim"), 128, adjacent};
}

// Some copies of V3.2 go by this type, and engines then know them by their index_topk.
inline void deepseek_v3(Draft& d) {
  rope_interleave(d);
  if (d.config.peek("index_topk")) d.indexer = {d.config.peek("index_head_dim")};
}

// Ling 2.5 shares its model type with Ling 3, whose linear attention has a convolution and no RoPE.
// Linear attention that rotates counts as local.
inline void ling_layers(Draft& d) {
  if (d["layer_types"]) {
    d.require_layer_types();
  } else {
    d.layers = Cycle{"-----G", d["layer_group_size"]}.layers(d.layer_count());
  }
  const Field model_class = d["architectures"].at(0);
  const bool is_2_5 = model_class.is_string()
                          ? model_class.name().starts_with("bailingmoev2") ||
                                model_class.name().starts_with("bailingmoelinear")
                          : !d["short_conv_kernel_size"] &&
                                d.config.any({"rotary_dim", "linear_rope", "group_norm_size"});
  if (const Field type = d["full_attention_type"]; type && type.name() != "mla") {
    type.refuse("mla", ErrorCode::unsupported);
  }
  if (is_2_5 && d["linear_rope"].flag_or(true)) d.replace(Layer::none, Layer::local);
  if (d["use_mla_nope"].flag_or(false)) d.replace(Layer::global, Layer::none);
}

inline Layer ling_mtp(const Draft& d, std::size_t /*number*/) {
  return d["use_mla_nope"].flag_or(false) ? Layer::none : Layer::global;
}

inline void ling(Draft& d) {
  ling_layers(d);
  d.local([](Rope& local) {
    local = Rope({.theta = 6e6, .dims = front(1)});
    local.width.keys = {"rotary_dim"};
  });
}

// Compressed layers count as global. A flat block serves them alone, with their own theta, and its
// YaRN has no gain.
inline void compressed_layers(Draft& d) {
  if (!d.scaling && !has_layer_entries(d.parameters)) {
    d.scaling = std::exchange(d.parameters, d.config.absent());
  }
  d.width.keys = {"qk_rope_head_dim"};
  d.theta.keys = {"compress_rope_theta"};
  d.takes_flat_theta = false;
  d.unscaled_local_layers({1e4, {"rope_theta"}});
  d.scale = [](const SpecSource& source, Spec& spec) {
    if (!spec.scaling.holds<Yarn>() || !source.block.overlay) return;
    auto yarn = read_scheme<Yarn>(source, spec);
    yarn.attention_factor = source.block["attention_factor"].positive_or(1);
    spec.scaling = yarn;
  };
}

inline void deepseek_v4(Draft& d) {
  compressed_layers(d);
  d.indexer = {d.config.peek("index_head_dim"), 128, adjacent, /*rotates_last_dims=*/true};
  const Field ratios = unless_typed(d, "compress_ratios");
  if (!ratios) return d.cycle("G");
  d.layers = layers_by_flag(ratios, d.layer_count(), Layer::global, Layer::local);
}

inline Layer deepseek_v4_mtp(const Draft& d, std::size_t number) {
  const Field ratio = unless_typed(d, "compress_ratios").at(d.layers.size() + number);
  if (!ratio) return local_mtp(d, number);
  return ratio.integer(0, 1 << 24) > 0 ? Layer::global : Layer::local;
}

// A ratio of -2 marks latent attention.
inline void ernie5_5(Draft& d) {
  compressed_layers(d);
  d.local([](Rope& local) {
    local.extent = RotatedPart::latent;
    local.unrotated = {128, {"hybrid_mla_qk_nope_head_dim"}};
    local.width = {0, {"hybrid_mla_qk_rope_head_dim"}};
  });
  const Field ratios = d["compress_ratios"];
  const std::size_t count = d.layer_count();
  ratios.list_size(count, longest_list);
  for (std::size_t i = 0; i < count; ++i) {
    d.layers.push_back(ratios.at(i).integer(-2, 1 << 24) == -2 ? Layer::local : Layer::global);
  }
}

inline void dots3(Draft& d) {
  adjacent_indexer(d);
  d.cycle("G");
  const bool slides = d["use_sliding_window"].flag_or(true);
  for (std::size_t i = 2; slides && !d["layer_types"] && i < d.layers.size(); ++i) {
    d.layers[i] = i % 4 == 1 ? Layer::global : Layer::local;
  }
  d.local([](Rope& local) {
    local.theta = {5e4, {"swa_rope_theta"}};
    local.unrotated = {192, {"swa_qk_nope_head_dim"}};
    local.width.keys = {"swa_qk_rope_head_dim"};
  });
}

inline void mistral_large4(Draft& d) {
  refuse_learned_rope(d);
  // transformers has no lerope key: it always multiplies the frequencies by learned weights.
  if (d["no_rope_layers"] && !d.is_on("lerope")) {
    d.report().doubt(
        "no_rope_layers shows a config of transformers, where this model's frequencies are "
        "multiplied by exp(rotary_emb.alpha); give them to a Spec as Frequencies, or if those "
        "weights are 0, add \"lerope\": false");
  }
  every_fourth_is_nope(d);
  adjacent_indexer(d);
}

// clang-format off
inline constexpr Family latent_families[] = {
    {.names = "deepseek_v2 dots_vlm",
     .wrappers = "kimi_vl deepseek_vl_v2 deepseek_ocr unlimited-ocr", .pairing = adjacent,
     .dims = latent(128, 64), .read = deepseek_v2},
    {.names = "deepseek_v3 kimi_k2 kimi_k25 axk1 sarvam_mla xing4_0 youtu", .pairing = adjacent,
     .dims = latent(128, 64), .read = deepseek_v3, .mtp = global_mtp},
    {.names = "deepseek_v32", .pairing = adjacent, .dims = latent(128, 64), .read = deepseek_v32,
     .mtp = global_mtp},
    {.names = "youtu_llm", .pairing = adjacent, .theta = 1.6e6, .dims = latent(128, 64),
     .read = rope_interleave},
    {.names = "longcat_flash longcat_flash_ngram", .pairing = adjacent, .theta = 1e7,
     .dims = latent(128, 64), .read = [](Draft& d) { d.layer_count_keys = {"num_layers"}; },
     .mtp = global_mtp},
    {.names = "glm4_moe_lite", .pairing = adjacent, .dims = latent(192, 64),
     .read = rope_interleave, .mtp = global_mtp},
    {.names = "glm_moe_dsa", .pairing = adjacent, .dims = latent(192, 64), .read = adjacent_indexer,
     .mtp = global_mtp},
    {.names = "axk2", .pairing = adjacent, .dims = latent(64, 32),
     .read = [](Draft& d) { d.indexer = {d.config.peek("index_head_dim")}; }},
    {.names = "mistral4", .pairing = adjacent, .dims = latent(64, 64),
     .block = R"({"rope_type": "yarn", "rope_theta": 1e4, "factor": 128, "mscale": 1,
         "mscale_all_dim": 1, "original_max_position_embeddings": 8192})",
     .read = rope_interleave},
    {.names = "minicpm3", .dims = latent(64, 32)},
    {.names = "bailing_hybrid", .wrappers = "ming_v3_asr", .pairing = adjacent, .theta = 6e6,
     .dims = latent(128, 64), .read = ling, .mtp = ling_mtp},
    {.names = "bailing_moe_v3_vl", .pairing = adjacent, .theta = 6e5, .dims = latent(128, 64),
     .axes = {Axes::own}, .read = [](Draft& d) {
       ling_layers(d);
       ling_axes(d);
     }},
    {.names = "mistral_large4 mistral_large4_text mistral_large_4", .pairing = adjacent,
     .dims = latent(64, 64),
     .block = R"({"rope_type": "yarn", "rope_theta": 1e4, "factor": 2048,
         "attention_factor": 1, "original_max_position_embeddings": 512})",
     .read = mistral_large4},
    {.names = "hy_v4", .pairing = adjacent, .dims = latent(192, 64), .read = hy_v4,
     .mtp = global_mtp},
    {.names = "deepseek_v4 deepseek_v41 deepseek_v41_text", .pairing = adjacent, .head_dim = 512,
     .theta = 1.6e5, .dims = {RotatedPart::back, 0.125}, .read = deepseek_v4,
     .mtp = deepseek_v4_mtp},
    {.names = "ernie5_5_moe", .pairing = adjacent, .theta = 1.6e5, .dims = {RotatedPart::back},
     .read = ernie5_5},
    {.names = "pangu_ultra_moe", .pairing = adjacent, .dims = latent(128, 64),
     .read = [](Draft& d) {
       d.unrotated.keys.emplace_back("attention_qk_dim");
       d.width.keys.emplace_back("attention_qk_rope_dim");
     }, .mtp = global_mtp},
    {.names = "gigachat3_5 gigachat4", .pairing = adjacent, .theta = 1e5, .dims = latent(128, 64),
     .read = [](Draft& d) {
       read_attention_layers_from(d, "full_attention_layers", "-");
       rope_interleave(d);
     }},
    {.names = "dots3_note dots3_note_text", .pairing = adjacent, .sizes = {.layers = 46},
     .theta = 8e7, .dims = latent(128, 64), .read = dots3, .mtp = local_mtp},
    {.names = "hy_v4_flash hy_v4_flash_text", .pairing = adjacent, .dims = latent(192, 64),
     .axes = {.layout = Axes::interleaved, .is_optional = true}, .read = [](Draft& d) {
       d.cycle("G");
       d.local([](Rope& local) {
         local.unrotated.keys = {"swa_qk_nope_head_dim", "qk_nope_head_dim"};
         local.width.keys = {"swa_qk_rope_head_dim", "qk_rope_head_dim"};
       });
     }},
};
// clang-format on

}  // namespace ropekit::detail::config
