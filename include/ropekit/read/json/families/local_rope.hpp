// Families whose local layers rotate differently from their global ones.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "ropekit/read/json/families/layered.hpp"

namespace ropekit::detail::config {

// A top-level theta of the local layers beats that of a flat block.
inline void read_swa_theta(Draft& d, const Setting& theta) {
  d.local([theta, is_given = bool{d["swa_rope_theta"]}](Rope& local) {
    local.theta = theta;
    local.takes_flat_theta = !is_given;
  });
}

// For a family that takes its fraction only from the entries of its block.
inline void like_laguna(Draft& d, std::string_view cycle) {
  d.cycle(cycle);
  d.fraction.keys = {};
}

inline void gemma3(Draft& d) {
  d.cycle("LLLLLG", {"sliding_window_pattern"});
  d.unscaled_local_layers({1e4, {"rope_local_base_freq"}});
}

// transformers 5.0 saved one flat rope_parameters, whose scaling is still the global layers' alone.
inline void olmo3(Draft& d) {
  d.cycle("LLLG");
  d.unscaled_local_layers(d.theta);
  d.scaling_overlays = d.parameters.size() == 0 || has_layer_entries(d.parameters);
}

// The last layer is global, whatever layer_types says, and global layers have wider heads.
inline void like_gemma4(Draft& d, const KeyList& period_keys) {
  d.cycle("LLLLLG", period_keys);
  d.layers.back() = Layer::global;
  if (d["per_layer_config"]) return;
  d.local([usual = d.head_dim](Rope& local) { local.head_dim = usual; });
  d.head_dim = {512, {"global_head_dim"}};
}

inline void modernbert(Draft& d) {
  d.cycle("GLL", {"global_attn_every_n_layers"});
  d.scaling_overlays = true;
  d.theta.keys = {"global_rope_theta"};
  d.local([](Rope& local) { local.theta = {1e4, {"local_rope_theta"}}; });
}

// The model's own format, in which hybrid_layer_pattern marks the local layers.
inline void mimo_v2(Draft& d) {
  d.cycle("G");
  if (const Field flags = unless_typed(d, "hybrid_layer_pattern")) {
    d.layers = layers_by_flag(flags, d.layer_count(), Layer::local, Layer::global);
  }
  d.local([](Rope& local) { local.head_dim.keys = {"swa_head_dim", "head_dim"}; });
  d.usual_mtp_layers = 1;
  read_swa_theta(d, {1e4, {"swa_rope_theta", "rope_theta"}});
  d.finish = [](const SpecSource& source, Spec& /*spec*/) {
    if (source.kind == Layer::local || source.states_theta()) return;
    source.draft.report().doubt(
        source.draft["rope_theta"].path() + " is missing, and engines differ in its default",
        {.setting = Override::theta});
  };
}

inline constexpr Family mimo_v2_family{
    .names = "mimo_v2", .dims = front(1), .read = mimo_v2, .mtp = local_mtp};

// In transformers' format, hybrid_layer_pattern only restates which layers are local.
inline void mimo_v2_flash(Draft& d) {
  if (d.is_on("swa_rope_theta") == true) return d.become(mimo_v2_family);
  like_laguna(d, "LLLLLG");
  if (!d["layer_types"]) d.layers.front() = Layer::global;
  const Field flags = d["hybrid_layer_pattern"];
  flags.mark_read();
  for (std::size_t i = 0; i < min(flags.size(), d.layers.size()); ++i) {
    if (flags.at(i).flag() == (d.layers[i] == Layer::local)) continue;
    return flags.doubt(message("but is not read, and differs at layer {}; give layer_types", i));
  }
}

// Theta and the fraction may differ in each layer, and a list names the layer types that are
// scaled.
inline void like_step(Draft& d, std::string_view cycle, bool scales_local_layers) {
  d.cycle(cycle);
  if (const Field list = d["use_rope_layers"]; list.size() > 0) {
    const Layers switches = layers_by_flag(list, d.layers.size(), Layer::global, Layer::none);
    for (std::size_t i = 0; i < d.layers.size(); ++i) {
      if (switches[i] == Layer::none) d.layers[i] = Layer::none;
    }
  }
  d.fraction.keys = {"partial_rotary_factors"};
  d.theta.may_list_layers = d.fraction.may_list_layers = true;
  if (const Field types = d["yarn_only_types"]; types && types.list_size(0, 64) > 0) {
    const Layers scaled = layers_by_type(types, types.size());
    d.takes_flat_scaling = has_layer(scaled, Layer::global);
    scales_local_layers = has_layer(scaled, Layer::local);
  }
  d.local([=](Rope& local) { local.takes_flat_scaling = scales_local_layers; });
}

// The lists must say what its MTP layers are.
inline Layer step_mtp(const Draft& d, std::size_t number) {
  const Field switches = d["use_rope_layers"];
  if (switches.size() > 0 && !switches.at(d.layers.size() + number).flag()) return Layer::none;
  return d["layer_types"] ? read_layer_type(d.mtp_layer_type(number)) : Layer::global;
}

inline void step5(Draft& d) {
  like_step(d, "LG", /*scales_local_layers=*/true);
  d.idle({"sparse_indexer_rope_dim", "layer_types_with_mtp"});
  const Field other = d["attention_other_setting"]["head_dim"];
  if (other && d["head_dim"] && other.positive() != d["head_dim"].positive()) {
    other.refuse("equal to head_dim", ErrorCode::unsupported);
  }
}

// The layers that are not scaled count as local.
inline void molmo2(Draft& d) {
  const Field scaled = d["rope_scaling_layers"];
  d.layers = scaled ? layers_by_number(scaled, d.layer_count(), Layer::global, Layer::local)
                    : Layers(d.layer_count(), Layer::global);
  d.local([](Rope& local) { local.takes_flat_scaling = false; });
}

// Its configs count each MLP as a layer. Its plans are numbered as in transformers, without them.
inline void dory(Draft& d) {
  like_laguna(d, "LLLG");
  std::erase(d.layers, Layer::none);
  if (d.layers.empty()) d["layer_types"].refuse("a list with an attention layer");
}

// Its layers are a lead, a repeated block and a tail. Its no_rope_layers holds layer numbers.
inline void iquest_q1(Draft& d) {
  d.width = {32, {"rotary_dim"}};
  read_swa_theta(d, {1e4, {"swa_rope_theta"}});
  std::string letters;
  const auto add = [&](const char* key, const char* usual, int times) {
    const Field list = d[key];
    std::string block = list ? "" : usual;
    for (std::size_t i = 0; list && i < list.list_size(0, max_layers); ++i) {
      block += static_cast<char>(read_layer_type(list.at(i)));
    }
    for (; times > 0 && letters.size() <= max_layers; --times) letters += block;
  };
  add("first_layers_types", "G", 1);
  add("hybrid_layers_types_block", "GLLL",
      d["num_hybrid_layers_block"].integer_or(21, 0, max_layers));
  add("last_layers_types", "GGG", 1);
  const std::size_t count = d.layer_count();
  if (!d["use_hybrid_layers"].flag_or(true) || !d["use_sliding_window"].flag_or(true) ||
      d["sliding_window"].is_null()) {
    letters.assign(count, 'G');
  }
  if (letters.size() != count) {
    return d["num_hidden_layers"].refuse(
        message("{}, as the lists of layer types add up to", letters.size()));
  }
  d.layers = repeat_cycle(letters, count);
  const Field skipped = d["no_rope_layers"];
  for (std::size_t i = 0; skipped && i < skipped.list_size(0, max_layers); ++i) {
    d.layers[skipped.at(i).integer<std::size_t>(0, count - 1)] = Layer::none;
  }
}

// clang-format off
inline constexpr Family local_rope_families[] = {
    {.names = "gemma3 gemma3_text t5gemma2 t5gemma2_text t5gemma2_decoder",
     .sizes = {2304, 8, 26, 131072}, .head_dim = 256, .theta = 1e6, .read = gemma3},
    {.names = "gemma3n gemma3n_text",
     .sizes = {2048, 8, 35, 32768}, .head_dim = 256, .theta = 1e6,
     .read = [](Draft& d) {
       d.cycle("LLLLG");
       d.unscaled_local_layers({1e4, {"rope_local_base_freq"}});
     }},
    {.names = "gemma4 gemma4_text gemma4_unified gemma4_unified_text diffusion_gemma "
              "diffusion_gemma_text",
     .wrappers = "gemma4_assistant gemma4_unified_assistant",
     .sizes = {2304, 8, 30}, .head_dim = 256,
     .block = R"({"sliding_attention": {"rope_theta": 1e4}, "full_attention":
         {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25}})",
     .read = [](Draft& d) { like_gemma4(d, {}); }},
    {.names = "olmo3", .theta = 5e5, .read = olmo3},
    {.names = "embedding_gemma2 embedding_gemma2_text", .head_dim = 256,
     .block = R"({"sliding_attention": {"rope_theta": 1e4},
         "full_attention": {"rope_theta": 1e6}})",
     .read = [](Draft& d) { like_gemma4(d, {"sliding_window_pattern"}); }},
    {.names = "ultrabert",
     .block = R"({"sliding_attention": {"rope_theta": 1e4},
         "full_attention": {"rope_theta": 2.56e6}})",
     .read = [](Draft& d) { d.cycle("LLG"); }},
    {.names = "lfm3", .wrappers = "lfm3_vl lfm3_omni", .head_dim = 128,
     .block = R"({"sliding_attention": {"rope_theta": 1e4}, "full_attention":
         {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.5}})",
     .read = require_layer_types},
    {.names = "modernbert modernbert-decoder", .theta = 1.6e5, .read = modernbert},
    {.names = "laguna", .head_dim = 128, .dims = front(1),
     .block = R"({"sliding_attention": {"rope_theta": 1e4, "partial_rotary_factor": 1},
         "full_attention": {"rope_theta": 5e5, "partial_rotary_factor": 0.5}})",
     .read = [](Draft& d) { like_laguna(d, "G"); }},
    {.names = "mellum", .head_dim = 128, .dims = front(1),
     .block = R"({"sliding_attention": {"rope_theta": 1e4},
         "full_attention": {"rope_theta": 5e5}})",
     .read = [](Draft& d) { like_laguna(d, "G"); }, .mtp = local_mtp},
    {.names = "mimo_v2_flash", .head_dim = 192, .dims = front(0.334),
     .block = R"({"sliding_attention": {"rope_theta": 1e4},
         "full_attention": {"rope_theta": 5e6}})",
     .read = mimo_v2_flash, .mtp = local_mtp},
    {.names = "zaya", .head_dim = 128, .dims = front(1),
     .block = R"({"hybrid": {"rope_theta": 5e6, "partial_rotary_factor": 0.5},
         "hybrid_sliding": {"rope_theta": 1e4, "partial_rotary_factor": 0.5}})",
     .read = [](Draft& d) { like_laguna(d, "G"); }},
    {.names = "step3p5 step3p7", .head_dim = 128, .dims = front(1), .read = [](Draft& d) {
       like_step(d, "G", /*scales_local_layers=*/false);
       d.scaling_overlays = true;
     }, .mtp = step_mtp},
    {.names = "step5", .wrappers = "step5_vl", .sizes = {5120, 40, 48}, .theta = 5e5,
     .dims = front(1), .read = step5},
    mimo_v2_family,
    {.names = "molmo2 molmo2_text", .sizes = {4096, 32, 36}, .head_dim = 128, .read = molmo2},
    {.names = "dory", .head_dim = 256, .dims = front(1),
     .block = R"({"sliding_attention": {"rope_theta": 1e4},
         "full_attention": {"rope_theta": 1e7}})",
     .read = dory},
    {.names = "spark2_5", .head_dim = 256, .dims = front(1),
     .block = R"({"sliding_attention": {"rope_theta": 1e4},
         "full_attention": {"rope_theta": 5e6, "partial_rotary_factor": 0.25}})",
     .read = [](Draft& d) { like_laguna(d, "LLLG"); }},
    {.names = "plamo3", .theta = 1e6, .read = [](Draft& d) {
       d.cycle("LLLLLLLG", {"sliding_window_pattern"});
       d.unscaled_local_layers({1e4, {"rope_local_theta"}});
     }},
    {.names = "rnj1", .read = require_layer_types},
    {.names = "iquest_q1", .sizes = {.layers = 88}, .head_dim = 128, .theta = 1e6,
     .dims = front(1), .read = iquest_q1},
};
// clang-format on

}  // namespace ropekit::detail::config
