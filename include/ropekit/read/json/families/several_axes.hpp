// Families with several position axes, and vision towers.
#pragma once

#include <string>

#include "ropekit/read/json/spec.hpp"

namespace ropekit::detail::config {

template <class AxisOfPair>
ListedAxes listed_axes(int count, const Spec& spec, AxisOfPair axis_of) {
  ListedAxes axes{.count = count};
  for (int pair = 0; pair < spec.rotary_dim / 2; ++pair) axes.axis.push_back(axis_of(pair));
  return axes;
}

inline void two_axes_in_turn(const SpecSource& /*source*/, Spec& spec) {
  spec.axes = listed_axes(2, spec, [](int pair) { return pair % 2; });
}

// Height and width take `each` pairs in turn, and time takes the rest.
inline ListedAxes space_then_time(int each, const Spec& spec) {
  return listed_axes(3, spec, [&](int pair) { return pair < 2 * each ? 1 + pair % 2 : 0; });
}

// Its sections count height, width and time.
inline void ernie_vl(Draft& d) {
  d.schemes = "default";
  d.idle({"rope_3d"});
  d.finish = [](const SpecSource& source, Spec& spec) {
    const Sections sections(source);
    sections.check_sum(spec, sections.pairs[0] == sections.pairs[1], ", with the first two equal");
    spec.axes = space_then_time(sections.pairs[1], spec);
  };
}

// As ERNIE's, but its sections count time first, and may stand in the wrapper.
inline void ling_axes(Draft& d) {
  if (!d.wrappers.empty()) d.sections = d.wrappers.back()["mrope_section"];
  d.idle({"video_rope", "use_video_rope"});
  d.finish = [](const SpecSource& source, Spec& spec) {
    const Sections sections(source);
    sections.check_sum(spec, sections.pairs[1] == sections.pairs[2], ", with the last two equal");
    spec.axes = space_then_time(sections.pairs[1], spec);
  };
}

inline void every_fourth_is_attention(Draft& d) { d.cycle("---G", {"full_attention_interval"}); }

inline void qwen4(Draft& d) {
  every_fourth_is_attention(d);
  d.indexer = {d.config.peek("indexer_head_dim"), d.type.starts_with("qwen4_exp") ? 0 : 256};
}

inline void hy_v4(Draft& d) {
  d.indexer = {d.config.peek("index_head_dim"), 128, adjacent, /*rotates_last_dims=*/true};
}

inline void neomme(Draft& d) {
  d.cycle("LLLLLG");
  if (!d["layer_types"]) d.layers.back() = Layer::global;
  d.scaling_overlays = true;
  d.fraction.keys = {};
  d.local([](Rope& local) {
    local.fraction.otherwise = 1;
    local.theta.otherwise = 1e4;
  });
  d.finish = two_axes_in_turn;
}

inline void idle_yarn_keys(const Block& block) {
  for (const char* key :
       {"alpha", "factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim"}) {
    block[key].mark_read();
  }
}

// "dynamic" and "xdrope" with an alpha are NtkAlpha, whose published blocks have YaRN's keys too.
inline void hunyuan_scaling(Draft& d) {
  d.rename_scheme = [](const Block& block, const std::string& name) -> std::string {
    if (name != "dynamic" && name != "xdrope") return name;
    const Field alpha = block["alpha"];
    return alpha && alpha.number(0, 1e18) > 0 ? "ntk_alpha" : "dynamic";
  };
  d.scale = [](const SpecSource& source, Spec& spec) {
    if (spec.scaling.holds<NtkAlpha>()) idle_yarn_keys(source.block);
  };
}

inline void hunyuan_vl(Draft& d) {
  hunyuan_scaling(d);
  d.finish = [](const SpecSource& source, Spec& /*spec*/) {
    const Field sections = source.block["mrope_section"] | source.block["xdrope_section"];
    if (!sections) return;
    sections.refuse(message("absent: in {} it makes the two dims of a pair follow different axes, "
                            "which is no rotation",
                            source.draft.title()),
                    ErrorCode::unsupported);
  };
}

// Its scheme "custom" scales nothing, whatever the block holds.
inline void hunyuan_image(Draft& d) {
  d.head_dim.keys = {"attention_head_dim", "head_dim"};
  d.idle({"rope_type"});
  d.rename_scheme = [](const Block& /*block*/, const std::string& name) {
    return name == "custom" ? "default" : name;
  };
  d.scale = [](const SpecSource& source, Spec& spec) {
    if (spec.scaling.holds<Unscaled>()) idle_yarn_keys(source.block);
  };
  d.finish = two_axes_in_turn;
}

// A variant of Axial, in which a patch's row and column each take every second frequency.
struct PatchLayout {
  bool in_turn = false;        // else each has a run of pairs
  bool column_first = false;   // else the row has the first pair
  bool second_is_odd = false;  // else both take the even frequencies
};

template <PatchLayout layout>
void lay_out_patches(const SpecSource& /*source*/, Spec& spec) {
  const int each = max(spec.rotary_dim / 4, 1);
  ListedAxes axes{.count = 2};
  for (int i = 0; i < 2 * each; ++i) {
    const int side = layout.in_turn ? i % 2 : i / each;
    axes.axis.push_back(layout.column_first ? 1 - side : side);
    axes.frequency.push_back(2 * (layout.in_turn ? i / 2 : i % each) +
                             (layout.second_is_odd ? side : 0));
  }
  spec.axes = axes;
}

// clang-format off
inline constexpr Family pixtral_tower{
    .names = "pixtral", .sizes = {1024, 16, 24}, .axes = {Axes::patches},
    .read = [](Draft& d) { d.finish = lay_out_patches<PatchLayout{.second_is_odd = true}>; }};

inline constexpr Family several_axes_families[] = {
    // Text models.
    {.names = "qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text", .sizes = {8192, 64, 80, 32768},
     .theta = 1e6, .axes = {Axes::sectioned, {16, 24, 24}}},
    {.names = "qwen2_5_omni qwen2_5_omni_thinker qwen2_5_omni_text", .theta = 1e6,
     .axes = {Axes::sectioned, {16, 24, 24}}},
    {.names = "qwen2_5_omni_talker", .head_dim = 128, .theta = 1e6,
     .axes = {Axes::sectioned, {16, 24, 24}}},
    {.names = "paddleocr_vl paddleocr_vl_text", .head_dim = 128, .theta = 5e5,
     .axes = {Axes::sectioned, {16, 24, 24}}},
    {.names = "glm4v glm4v_text glm46v", .pairing = adjacent, .dims = front(1),
     .axes = {Axes::sectioned, {8, 12, 12}}},
    {.names = "glm_ocr glm_ocr_text", .pairing = adjacent, .dims = front(1),
     .axes = {Axes::sectioned, {8, 12, 12}}, .mtp = global_mtp},
    {.names = "glm4v_moe glm4v_moe_text", .dims = front(0.5),
     .axes = {Axes::sectioned, {8, 12, 12}}, .mtp = global_mtp},
    {.names = "glm_image glm_image_text", .dims = front(1), .axes = {Axes::sectioned, {8, 12, 12}}},
    {.names = "qwen3_vl qwen3_vl_text",
     .wrappers = "cosmos3_omni colqwen3 ops_colqwen3 qwen3_vl_nemotron_embed",
     .sizes = {4096, 32, 32, 128000}, .head_dim = 128, .theta = 5e5,
     .axes = {Axes::interleaved, {24, 20, 20}}},
    {.names = "qwen3_vl_moe qwen3_vl_moe_text", .sizes = {2048, 16, 24, 128000}, .theta = 5e5,
     .axes = {Axes::interleaved, {24, 20, 20}}},
    {.names = "qwen3_omni_moe qwen3_omni_moe_thinker qwen3_omni_moe_text", .theta = 1e6,
     .axes = {Axes::interleaved, {24, 20, 20}}},
    {.names = "qwen3_omni_moe_talker_text", .axes = {Axes::interleaved, {24, 20, 20}}},
    {.names = "cosmos3_edge cosmos3_edge_text", .head_dim = 128, .theta = 1e8,
     .axes = {Axes::interleaved, {24, 20, 20}}, .block = R"({"rope_theta": 1e8})"},
    {.names = "qwen3_5 qwen3_5_text qwen3_5_moe qwen3_5_moe_text interns2_mobius_text",
     .wrappers = "minicpmv4_6 minicpmv4_7 minicpm_ocr intern_s2_preview interns2_mobius",
     .head_dim = 256, .dims = front(0.25), .axes = {Axes::interleaved, {11, 11, 10}},
     .read = every_fourth_is_attention, .mtp = global_mtp},
    {.names = "qwen4 qwen4_text qwen4_exp qwen4_exp_text qwen4_moe qwen4_moe_text",
     .head_dim = 256, .dims = front(1), .axes = {Axes::interleaved, {11, 11, 10}},
     .read = qwen4, .mtp = global_mtp},
    {.names = "hy_v4_vl hy_v4_vl_text", .pairing = adjacent, .dims = latent(192, 64),
     .axes = {Axes::interleaved, {12, 10, 10}}, .read = hy_v4, .mtp = global_mtp},
    {.names = "ernie4_5_vl_moe ernie4_5_vl_moe_text ernie4_5_moe_vl", .pairing = adjacent,
     .theta = 5e5, .axes = {Axes::own, {22, 22, 20}}, .read = ernie_vl},
    {.names = "cohere_compass cohere_compass_text", .axes = {Axes::interleaved, {24, 20, 20}},
     .read = [](Draft& d) { d.cycle("G"); }},
    {.names = "neomme", .head_dim = 64, .theta = 1e6, .dims = front(0.25), .axes = {Axes::own},
     .read = neomme},
    {.names = "hunyuan_vl hunyuan_vl_text", .axes = {Axes::own}, .read = hunyuan_vl},
    {.names = "hunyuan_image_3_moe", .axes = {Axes::own}, .read = hunyuan_image},
    {.names = "moss_vl moss_vl_text", .theta = 1e6, .axes = mrope_if_given},
    {.names = "bailingmm_moe_v2_lite", .dims = front(0.5), .axes = {Axes::own, {8, 12, 12}},
     .read = ling_axes},
    {.names = "unlimited_ocr2", .classes = "UnlimitedOCRV2ForCausalLM UnlimitedOCR2TextForCausalLM",
     .refusal = "tokens and pages have a base each; write a Spec with Frequencies and ListedAxes"},
    {.names = "isaac hy_v4_flash_vl midashenglm",
     .refusal = "engines replace the position axes that its config states; write a Spec"},

    // Vision towers on their own.
    {.names = "qwen2_vl_vision", .axes = {Axes::patches}, .read = [](Draft& d) {
       d.layer_count_keys = {"depth"};
       d.hidden_size_keys = {"embed_dim"};
     }},
    {.names = "qwen2_5_vl_vision qwen3_vl_vision qwen3_vl_moe_vision qwen3_5_vision "
              "qwen3_5_moe_vision qwen4_vision qwen4_exp_vision qwen4_moe_vision "
              "qwen2_5_omni_vision_encoder qwen3_omni_moe_vision_encoder cohere_compass_vision "
              "ernie4_5_vl_moe_vision exaone4_5_vision glm4v_vision glm4v_moe_vision "
              "glm5_next_vision glm_ocr_vision llava_onevision1_5_vision dots3_note_vision_encoder "
              "mlcd mlcd_vision_model ovis2_5_vision paddleocr_vl_vision video_llama_3_vision",
     .axes = {Axes::patches},
     .read = [](Draft& d) { d.layer_count_keys = {"depth", "num_hidden_layers"}; }},
    pixtral_tower,
    {.names = "muse_glimmer_vision muse_spark_vision", .axes = {Axes::patches}},
    {.names = "dinov3_vit eomt_dinov3 sapiens2", .theta = 100, .axes = {Axes::patches}},
    {.names = "llama4_vision_model", .pairing = adjacent, .sizes = {768, 16, 34},
     .axes = {Axes::patches},
     .read = [](Draft& d) { d.finish = lay_out_patches<PatchLayout{.column_first = true}>; }},
    {.names = "kimi_k25_vision", .axes = {Axes::patches}, .read = [](Draft& d) {
       d.finish = lay_out_patches<PatchLayout{.in_turn = true, .column_first = true}>;
     }},
    {.names = "gemma4_vision",
     .refusal = "each half of a head has pairs of its own; rotate the halves as two tensors"},
    {.names = "inkling2_vision lfm3_vl_vision minimax_m3_vl_vision sam3_tracker_video "
              "sam3_vit_model step3p5_vision",
     .refusal = "ropekit lacks this tower's layout; write a Spec with ListedAxes"},
};
// clang-format on

}  // namespace ropekit::detail::config
