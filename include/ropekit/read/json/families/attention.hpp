// The model types whose attention has been observed. tests/README.md says how to add one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "ropekit/read/json/attention_family.hpp"

namespace ropekit::detail::config::attention {

// ---- Conversions and wrappers ----

// The object that MLX's converters add when they quantise. Otherwise only the weights tell.
inline Field mlx_quantization(const AttentionDraft& d) {
  for (const Field& config : configs_of(d.text)) {
    Field object = config.peek("quantization");
    if (object.peek("group_size") && object.peek("bits")) return object;
  }
  return d.text.config.absent();
}

// For the types to whose norms both mlx-lm and mlx-vlm add the 1 as they convert.
inline void mlx_adds_one(AttentionDraft& d) {
  if (mlx_quantization(d) || has_mlx_weights(d.text.config.folder())) d.norm.plus_one = false;
}

inline void qwen4_exp(AttentionDraft& d) {
  const auto refuse = [&](const std::string& sign, const std::string& way_on) {
    d.refuse(
        message("{} shows an MLX conversion, and mlx-lm adds the 1 to its norms but mlx-vlm does "
                "not. {}, and clear plus_one if mlx-lm made it",
                sign, way_on));
  };
  if (const Field sign = mlx_quantization(d)) {
    return refuse(sign.path(), "Give --ignore " + sign.path());
  }
  // One who ignores that key has answered for the weights too.
  for (const Field& config : configs_of(d.text)) {
    if (config.json().contains("quantization")) return;
  }
  if (has_mlx_weights(d.text.config.folder())) {
    refuse("the header of its weights", "Load a copy of the config from another folder");
  }
}

// In PaliGemma, only the tokens of the prefix see ahead, which is the engine's mask.
inline void may_be_paligemma(AttentionDraft& d) {
  for (const Field& config : configs_of(d.text)) {
    if (!is_among(config["model_type"].as_written(), "paligemma colpali")) continue;
    d["use_bidirectional_attention"].mark_read();
  }
}

// ---- Heads ----

// The type has no num_key_value_heads, or ignores it.
inline void key_heads_are(AttentionDraft& d, int heads) {
  const Field given = d["num_key_value_heads"];
  if (given && d.key_heads != heads) {
    given.refuse(message("{}, as {} counts its heads", heads, d.text.title()));
  }
  d.key_heads = heads;
}

inline void ungrouped(AttentionDraft& d) { key_heads_are(d, d.query_heads); }

inline void falcon(AttentionDraft& d) {
  if (d["alibi"].flag_or(false)) d.refuse("with alibi, a bias is added to its scores");
  const int given = d["num_kv_heads"].integer_or(d.query_heads, 1, max_heads);
  const int old_heads = d["multi_query"].flag_or(true) ? 1 : d.query_heads;
  key_heads_are(d, d["new_decoder_architecture"].flag_or(false) ? given : old_heads);
}

inline void dbrx(AttentionDraft& d) {
  key_heads_are(d, d["attn_config"]["kv_n_heads"].integer_or(1, 1, max_heads));
  d.clip = d["attn_config"]["clip_qkv"].positive_or(0);
}

inline void laguna(AttentionDraft& d) {
  d.finish = [](const AttentionDraft& draft, std::size_t layer, Attention& attention) {
    const Field list = draft["num_attention_heads_per_layer"];
    if (!list) return;
    list.list_size(draft.count(), longest_list);
    attention.query_heads = list.at(layer).integer(1, max_heads);
  };
}

// Its published config states what transformers takes for granted.
inline void mimo_v2_flash(AttentionDraft& d) {
  if (const Field before = d["sliding_window_size"]) {
    d["sliding_window"].mark_read();
    d["attention_chunk_size"].mark_read();
    d.window = before.length_or(0) + 1;
    d.window_keys = {};
  }
  d.finish = [](const AttentionDraft& draft, std::size_t layer, Attention& attention) {
    if (draft.layers[layer] == Layer::local) attention.key_heads *= 2;
  };
}

inline void step3p5(AttentionDraft& d) {
  mlx_adds_one(d);
  d.list_or("G");
  d.window_keys = {"sliding_window"};
  d.key_heads = d["num_attention_groups"].integer_or(d.key_heads, 1, max_heads);
  if (const Field scalar = d["query_pre_attn_scalar"]) d.scale = inverse_root(scalar.positive());
  d.has_heads_per_layer = true;
  d.finish = [](const AttentionDraft& draft, std::size_t layer, Attention& attention) {
    const Field sliding = draft["attention_other_setting"];
    const Field heads = draft["num_sliding_attention_heads"] | sliding["num_attention_heads"];
    heads.mark_read();
    if (draft.layers[layer] != Layer::local || draft["per_layer_config"]) return;
    attention.query_heads = heads.integer_or(attention.query_heads, 1, max_heads);
    attention.key_heads =
        sliding["num_attention_groups"].integer_or(attention.key_heads, 1, max_heads);
    const Field width = sliding["head_dim"];
    if (width && number_in(width.json()) != attention.head_dim) {
      width.refuse(message("{}, as in the other layers", attention.head_dim));
    }
  };
}

// ---- Norms ----

inline void switch_norm(AttentionDraft& d, std::string_view key, bool is_usual) {
  if (!d[key].flag_or(is_usual)) d.norm = {};
}

inline void norm_if_asked(AttentionDraft& d) { switch_norm(d, "use_qk_norm", false); }
inline void norm_unless_off(AttentionDraft& d) { switch_norm(d, "use_qk_norm", true); }
inline void layernorm_if_asked(AttentionDraft& d) { switch_norm(d, "qk_layernorm", false); }

inline void persimmon(AttentionDraft& d) {
  ungrouped(d);
  switch_norm(d, "qk_layernorm", true);
}

inline void molmo2(AttentionDraft& d) {
  d.epsilon_keys = {"layer_norm_eps", "rms_norm_eps"};
  const Field type = d["qk_norm_type"];
  if (!type || type.name() == "qwen3") return;
  if (type.name() != "olmo") type.refuse("qwen3 or olmo");
  d.norm = whole_rms(d.norm.epsilon);
}

// ---- Scales ----

inline void granite(AttentionDraft& d) { d.scale = d["attention_multiplier"].positive_or(1); }

inline void gemma3(AttentionDraft& d) {
  d.scale = inverse_root(d["query_pre_attn_scalar"].positive_or(256));
}

inline void gemma2(AttentionDraft& d) {
  gemma3(d);
  may_be_paligemma(d);
  const Field cap = d["attn_logit_softcapping"];
  d.softcap = cap.is_null() ? 0 : cap.positive_or(50);
}

inline void like_gemma3n(AttentionDraft& d, std::size_t reusing_layers) {
  d.scale = 1;
  d.reusing_layers =
      d["num_kv_shared_layers"].integer_or<std::size_t>(reusing_layers, 0, max_layers);
}

// Its first configs have a query_pre_attn_scalar, which the model never took.
inline void gemma3n(AttentionDraft& d) {
  like_gemma3n(d, 15);
  d["query_pre_attn_scalar"].mark_read();
}

// With "vision", only the tokens of an image see ahead, which is the engine's mask.
inline void gemma4(AttentionDraft& d) {
  like_gemma3n(d, 0);
  d.ends_in_full = true;
  if (const Field sees = d["use_bidirectional_attention"]; sees && sees.json() == "vision") {
    sees.mark_read();
  }
  d.has_heads_per_layer = true;
  d.finish = [](const AttentionDraft& draft, std::size_t layer, Attention& attention) {
    const int heads =
        draft["num_global_key_value_heads"].integer_or(attention.key_heads, 1, max_heads);
    if (draft.layers[layer] != Layer::global || draft["per_layer_config"]) return;
    if (draft["attention_k_eq_v"].flag_or(false)) attention.key_heads = heads;
  };
}

// The cycle ends on the last layer.
inline void like_muse(AttentionDraft& d, double factor) {
  d.multiplier = d["qk_scale_factor"].positive_or(factor);
  if (!d["layer_types"]) d.layers = repeat_cycle("LLLG", d.count(), 4 - d.count() % 4);
}

inline void ergo(AttentionDraft& d) {
  d.window_keys = {"local_attention_window", "sliding_window"};
  d.finish = [](const AttentionDraft& draft, std::size_t layer, Attention& attention) {
    const double factor = draft["global_attention_scale"].positive_or(1);
    if (draft.layers[layer] != Layer::global) return;
    attention.softmax_scale = (Real(attention.softmax_scale) * factor).value;
  };
}

// The layers that rotate have the norm and the chunks, and the others scale Q.
inline void llama4(AttentionDraft& d) {
  norm_unless_off(d);
  d.window_keys = {"attention_chunk_size"};
  d.is_chunked = true;
  d.layers = d.text.layers;
  d.replace(Layer::global, d.read_window() > 0 ? Layer::local : Layer::global);
  d.replace(Layer::none, Layer::global);
  if (d["layer_types"]) d.list_or("G");
  const QueryScale scale{d["attn_scale"] ? d["attn_scale"].number(0, 1e3) : 0.1,
                         d["floor_scale"].length_or(8192), 1};
  // The first configs have a 4 here, for true.
  const Field tuning = d["attn_temperature_tuning"];
  const bool is_on =
      tuning && tuning.json().is_number() ? tuning.number(0, 1e18) > 0 : tuning.flag_or(true);
  if (is_on && scale.beta > 0) d.query_scale = scale;
  d.finish = [](const AttentionDraft& draft, std::size_t layer, Attention& attention) {
    if (draft.text.layers[layer] == Layer::none) {
      attention.query_norm = attention.key_norm = {};
    } else {
      attention.query_scale = {};
    }
  };
}

// `period` is that of the family's default block.
inline void like_ministral3(AttentionDraft& d, std::int64_t period) {
  const Field block = d.text.scaling | d.text.parameters;
  d.query_scale = {0.1, period};
  if (!block) return;
  const double beta = block["llama_4_scaling_beta"].number(0, 1e3);
  d.query_scale = {};
  if (beta > 0) d.query_scale = {beta, block["original_max_position_embeddings"].length_or(0)};
}

// ---- Layers ----

// transformers reads a Mistral with layer_types as a Ministral.
inline void mistral(AttentionDraft& d) {
  if (d["layer_types"]) d.list_or("G");
}

inline void slide_from(AttentionDraft& d, std::size_t usual_first) {
  const auto first = d["max_window_layers"].integer_or<std::size_t>(usual_first, 0, 1 << 24);
  if (d["layer_types"] || d.read_window() == 0) return;
  for (std::size_t i = first; i < d.count(); ++i) d.layers[i] = Layer::local;
}

// Without use_sliding_window, the window counts as null.
inline void switch_window(AttentionDraft& d) {
  if (d["use_sliding_window"].flag_or(false)) return;
  d["sliding_window"].mark_read();
  d.window = 0;
  d.window_keys = {};
}

template <std::size_t usual_first>
void qwen2(AttentionDraft& d) {
  switch_window(d);
  slide_from(d, usual_first);
}

// Here max_window_layers is where the sliding layers end.
inline void qwen2_moe(AttentionDraft& d) {
  switch_window(d);
  const auto end = d["max_window_layers"].integer_or<std::size_t>(28, 0, 1 << 24);
  if (d["layer_types"] || d.window_keys.empty()) return;
  for (std::size_t i = 0; i < min(end, d.count()); i += 2) d.layers[i] = Layer::local;
}

inline void qwen3_moe(AttentionDraft& d) {
  switch_window(d);
  if (d.read_window() > 0) d.replace(Layer::global, Layer::local);
}

inline void smollm3(AttentionDraft& d) {
  d.window_keys = {"sliding_window"};
  switch_window(d);
  if (d["layer_types"] || d.read_window() == 0) return;
  d.layers = d.text.layers;
  d.replace(Layer::none, Layer::local);
}

inline void cohere2_moe(AttentionDraft& d) {
  if (d["layer_types"]) return;
  const auto dense = d["first_k_dense_replace"].integer_or<std::size_t>(0, 0, d.count());
  const Field period = d["prefix_dense_sliding_window_pattern"];
  d.layers = Cycle{period ? "LG" : "G", period}.layers(dense);
  const Layers rest = Cycle{"LLLG", d["sliding_window_pattern"]}.layers(d.count() - dense);
  d.layers.insert(d.layers.end(), rest.begin(), rest.end());
}

inline void modernbert_decoder(AttentionDraft& d) {
  ungrouped(d);
  d["sliding_window"].mark_read();
  d.window = d["local_attention"].integer_or(128, 2, 1 << 30) / 2;
  d.window_keys = {};
}

inline void recurrent_gemma(AttentionDraft& d) {
  d.window_keys = {"attention_window_size", "sliding_window"};
  d.replace(Layer::global, Layer::local);
}

inline void olmo_hybrid(AttentionDraft& d) {
  if (!d["layer_types"] && d.count() < 4) d.layers.back() = Layer::global;
}

inline void jamba(AttentionDraft& d) {
  const auto period = d["attn_layer_period"].integer_or<std::size_t>(8, 1, max_layers);
  const auto offset = d["attn_layer_offset"].integer_or<std::size_t>(4, 0, period - 1);
  d.layers.assign(d.count(), Layer::none);
  for (std::size_t i = offset; i < d.count(); i += period) d.layers[i] = Layer::global;
}

// In its pattern, * is attention.
inline void nemotron_h(AttentionDraft& d) {
  d.head_dim = d.text.config.any({"head_dim", "attention_head_dim"}).integer_or(128, 2, 1 << 16);
  const Field pattern = d["hybrid_override_pattern"];
  if (d.text.config.any({"layers_block_type", "layer_types"})) {
    return d.list_or("-", {"layers_block_type", "layer_types"});
  }
  const std::string letters = pattern.is_string() ? pattern.json().get<std::string>() : "";
  if (letters.size() != d.count() || letters.find_first_not_of("ME*-") != std::string::npos) {
    return pattern.refuse("one of M, E, * and - for each layer");
  }
  for (std::size_t i = 0; i < d.count(); ++i) {
    d.layers[i] = letters[i] == '*' ? Layer::global : Layer::none;
  }
}

// Its heads are twice as wide as those that it scales for.
inline void zamba2(AttentionDraft& d) {
  d.list_or("------G-----G-----G-----G-----G-----G-----G----G---G--",
            {"layers_block_type", "layer_types"});
  d.head_dim = d.hidden_size_per_head(2);
  d.scale = inverse_root(d.head_dim / 2.0);
}

// Ling 2.5 shares this type, and has linear attention that rotates.
inline void ling(AttentionDraft& d) {
  const bool is_2_5 = has_layer(d.layers, Layer::local);
  if (is_2_5) d.refuse("only Ling 3 has been observed, and this is Ling 2.5");
  if (d["use_mla_nope"].flag_or(false)) d.refuse("it has not been observed with use_mla_nope");
}

// Its lists count layers from 1.
inline void kimi_linear(AttentionDraft& d) {
  if (d["layer_types"]) return;
  const Field numbers = d["linear_attn_config"]["full_attn_layers"];
  if (!numbers) {
    d.layers.front() = Layer::none;
    return;
  }
  const Layers from_one = layers_by_number(numbers, d.count() + 1, Layer::global, Layer::none);
  d.layers.assign(from_one.begin() + 1, from_one.end());
}

inline constexpr LayerRule all_windowed = LayerRule::all_windowed;
inline constexpr LayerRule as_rotated = LayerRule::as_rotated;
inline constexpr LayerRule nope_is_full = LayerRule::nope_is_full;

// clang-format off
inline constexpr AttentionFamily families[] = {
    // No norm, and full attention.
    {.names = "llama llava llava_next llava_next_video vipllava video_llava idefics3 smolvlm arcee "
              "aria aria_text diffllama deepseek_ocr2 deepseek_ocr2_text", .heads = {32}},
    {.names = "exaone emu3 emu3_text_model evolla", .heads = {32, 8}},
    {.names = "internlm3 glm glm4 glm4v glm4v_text glm46v glm_image glm_image_text minicpm5_moe",
     .heads = {32, 2}},
    {.names = "glm4v_moe glm4v_moe_text", .heads = {96, 8}},
    {.names = "glm_ocr glm_ocr_text cosmos3_edge cosmos3_edge_text", .heads = {16, 8}},
    {.names = "ernie4_5 paddleocr_vl paddleocr_vl_text", .heads = {16, 2}},
    {.names = "ernie4_5_moe ernie4_5_vl_moe ernie4_5_vl_moe_text", .heads = {20, 4}},
    {.names = "bitnet", .heads = {20, 5}},
    {.names = "gemma paligemma", .heads = {16, 16}, .read = may_be_paligemma},
    {.names = "helium", .heads = {20, 20}},
    {.names = "higgs_audio_v2", .heads = {24, 8}},
    {.names = "iquestcoder", .heads = {40, 8}},
    {.names = "jais2", .heads = {26}},
    {.names = "nemotron", .heads = {48}},
    {.names = "seed_oss", .heads = {80, 8}},
    {.names = "solar_open", .heads = {64, 8}},
    {.names = "gpt_neox", .heads = {64}, .read = ungrouped},
    {.names = "gpt_neox_japanese", .heads = {32}, .read = ungrouped},
    {.names = "gptj codegen", .heads = {16}, .read = ungrouped},
    {.names = "hrm_text", .heads = {12}, .read = ungrouped},
    {.names = "falcon", .heads = {71}, .read = falcon},
    {.names = "dbrx", .heads = {16}, .read = dbrx},
    {.names = "olmo", .heads = {32},
     .read = [](AttentionDraft& d) { d.clip = d["clip_qkv"].positive_or(0); }},

    // No norm, and windows.
    {.names = "mistral ministral mistral3 idefics2", .heads = {32, 8}, .layers = all_windowed,
     .window = 4096, .read = mistral},
    {.names = "mixtral phimoe phi4_multimodal", .heads = {32, 8}, .layers = all_windowed},
    {.names = "phi3", .heads = {32}, .layers = all_windowed},
    {.names = "starcoder2", .heads = {24, 2}, .layers = all_windowed},
    {.names = "ministral3", .heads = {32, 8}, .layers = all_windowed,
     .read = [](AttentionDraft& d) { like_ministral3(d, 16384); }},
    {.names = "qwen2 llava_onevision internvl qwen2_audio", .heads = {32, 32}, .layers = "G",
     .window = 4096, .read = qwen2<28>},
    {.names = "qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text", .heads = {64, 8}, .layers = "G",
     .window = 4096, .read = qwen2<80>},
    {.names = "qwen2_5_omni qwen2_5_omni_thinker qwen2_5_omni_text qwen2_5_omni_talker",
     .heads = {28, 4}, .layers = "G", .window = 32768, .read = qwen2<28>},
    {.names = "qwen2_moe", .heads = {16, 16}, .layers = "G", .window = 4096, .read = qwen2_moe},
    {.names = "smollm3", .heads = {16, 4}, .layers = "G", .read = smollm3},
    {.names = "cohere2 aya_vision cohere2_vision", .heads = {64}, .layers = nope_is_full,
     .window = 4096},
    {.names = "cohere2_moe", .heads = {64}, .layers = "G", .window = 4096, .read = cohere2_moe},
    {.names = "cohere_compass cohere_compass_text", .heads = {64}, .layers = "G", .window = 4096},
    {.names = "cwm", .heads = {48, 8}, .layers = "GLLL", .window = 8192},
    {.names = "gpt_oss", .heads = {64, 8}, .layers = "LG", .window = 128},
    {.names = "mimo_v2_flash", .heads = {64, 4}, .layers = as_rotated, .window = 129,
     .read = mimo_v2_flash},
    {.names = "modernbert-decoder", .heads = {12}, .layers = as_rotated,
     .read = modernbert_decoder},

    // No norm, and scales of their own.
    {.names = "granite granitemoe granitemoeshared granite_speech granite4_vision_text",
     .heads = {32}, .read = granite},
    {.names = "granite_docling_text", .heads = {16, 4},
     .read = [](AttentionDraft& d) { d.scale = d["attention_multiplier"].positive_or(0.015625); }},
    {.names = "granite_swa", .heads = {20, 4}, .layers = "GLLL", .window = 128, .read = granite},
    {.names = "granitemoe_swa", .heads = {32}, .layers = "GLLL", .window = 128, .read = granite},
    {.names = "granitemoehybrid", .heads = {32}, .read = [](AttentionDraft& d) {
       granite(d);
       d.list_or("-", {"layer_types", "layers_block_type"});
     }},
    {.names = "hyperclovax", .heads = {32},
     .read = [](AttentionDraft& d) { d.scale = d["attention_multiplier"].positive_or(0); }},
    {.names = "falcon_h1", .heads = {32, 8},
     .read = [](AttentionDraft& d) { d.multiplier = d["key_multiplier"].positive_or(1); }},
    {.names = "gemma2 vaultgemma", .heads = {8, 4}, .layers = "LG", .window = 4096, .read = gemma2},

    // No norm, and layers without attention.
    {.names = "bamba mllama mllama_text_model", .heads = {32, 8}, .layers = as_rotated},
    {.names = "jamba", .heads = {32, 8}, .read = jamba},
    {.names = "minimax", .heads = {32, 8}, .layers = as_rotated, .read = [](AttentionDraft& d) {
       if (d["sliding_window"]) d.refuse("with a sliding_window, its full_attention layers slide");
     }},
    {.names = "nemotron_h", .heads = {32, 8}, .read = nemotron_h},
    {.names = "recurrent_gemma", .heads = {10}, .layers = as_rotated, .window = 2048,
     .read = recurrent_gemma},
    {.names = "zamba2", .heads = {32}, .read = zamba2},

    // An RMSNorm of each head.
    {.names = "qwen3", .heads = {32, 32}, .norm = head_rms(1e-6), .layers = "G", .window = 4096,
     .read = qwen2<28>},
    {.names = "qwen3_moe", .heads = {32, 4}, .norm = head_rms(1e-6), .window = 4096,
     .read = qwen3_moe},
    {.names = "qwen3_vl qwen3_vl_text", .heads = {32, 32}, .norm = head_rms(1e-6)},
    {.names = "qwen3_vl_moe qwen3_vl_moe_text", .heads = {16, 16}, .norm = head_rms(1e-6)},
    {.names = "qwen3_omni_moe qwen3_omni_moe_thinker qwen3_omni_moe_text", .heads = {28, 4},
     .norm = head_rms(1e-6)},
    {.names = "apertus apertus1p5_text", .heads = {32}, .norm = head_rms(1e-5)},
    {.names = "hy_v3", .heads = {64, 8}, .norm = head_rms(1e-5)},
    {.names = "glm4_moe", .heads = {96, 8}, .norm = head_rms(1e-5), .read = norm_if_asked},
    {.names = "param2moe", .heads = {32, 8}, .norm = head_rms(1e-6), .read = norm_unless_off},
    {.names = "sarvam_moe", .heads = {64, 4}, .norm = head_rms(1e-6), .read = norm_unless_off},
    {.names = "molmo2 molmo2_text molmo3_text", .heads = {32, 8}, .norm = head_rms(1e-6),
     .read = molmo2},
    {.names = "dots1", .heads = {32, 32}, .norm = head_rms(1e-6), .layers = "G", .window = 4096,
     .read = [](AttentionDraft& d) { slide_from(d, 62); }},
    {.names = "afmoe", .heads = {16}, .norm = head_rms(1e-5), .layers = nope_is_full,
     .window = 1024},
    {.names = "exaone4 exaone4_5_text exaone_moe", .heads = {32, 32}, .norm = head_rms(1e-5),
     .layers = nope_is_full, .window = 4096},
    {.names = "ergo", .heads = {64, 8}, .norm = head_rms(1e-12), .layers = nope_is_full,
     .window = 512, .read = ergo},
    {.names = "flint", .heads = {32, 4}, .norm = head_rms(1e-6), .layers = nope_is_full,
     .window = 513},
    {.names = "kolibri1", .heads = {48, 4}, .norm = head_rms(1e-6), .layers = nope_is_full,
     .window = 513},
    {.names = "laguna", .heads = {48, 8}, .norm = head_rms(1e-6), .layers = "G", .window = 512,
     .read = laguna},
    {.names = "lara_mini", .heads = {16, 4}, .norm = head_rms(1e-6), .layers = "-L-GL",
     .window = 512},
    {.names = "mellum", .heads = {32, 4}, .norm = head_rms(1e-6), .layers = "G", .window = 1024},
    {.names = "lfm2 lfm2_moe lfm2_vl", .heads = {32, 8}, .norm = head_rms(1e-5),
     .layers = as_rotated, .read = [](AttentionDraft& d) { d.epsilon_keys = {"norm_eps"}; }},
    {.names = "lfm3", .heads = {16, 4}, .norm = head_rms(1e-5), .layers = as_rotated, .window = 256,
     .read = [](AttentionDraft& d) { d.epsilon_keys = {"norm_eps", "rms_norm_eps"}; }},
    {.names = "gemma3n gemma3n_text", .heads = {8, 2}, .norm = head_rms(1e-6), .layers = as_rotated,
     .window = 512, .read = gemma3n},
    {.names = "gemma4 gemma4_text", .heads = {8, 4}, .norm = head_rms(1e-6), .layers = as_rotated,
     .window = 512, .read = gemma4},
    {.names = "gemma4_unified gemma4_unified_text", .heads = {8, 4}, .norm = head_rms(1e-6),
     .layers = as_rotated, .window = 1024, .read = gemma4},

    // The same, with weights that are stored less 1.
    {.names = "gemma3 gemma3_text", .heads = {8, 4}, .norm = centred_rms(1e-6),
     .layers = as_rotated, .window = 4096, .read = gemma3},
    {.names = "qwen3_5 qwen3_5_text", .heads = {16, 4}, .norm = centred_rms(1e-6),
     .layers = as_rotated, .read = mlx_adds_one},
    {.names = "qwen3_next qwen3_5_moe qwen3_5_moe_text", .heads = {16, 2},
     .norm = centred_rms(1e-6), .layers = as_rotated, .read = mlx_adds_one},
    {.names = "qwen4 qwen4_text qwen4_moe qwen4_moe_text", .heads = {16, 2},
     .norm = centred_rms(1e-6), .layers = as_rotated},
    {.names = "qwen4_exp qwen4_exp_text", .heads = {16, 2}, .norm = centred_rms(1e-6),
     .layers = as_rotated, .read = qwen4_exp},
    {.names = "minimax_m3_vl minimax_m3_vl_text", .heads = {64, 4}, .norm = centred_rms(1e-6)},
    {.names = "step3p5 step3p7", .heads = {64, 8}, .norm = centred_rms(1e-5), .read = step3p5},

    // The same, without weights or after the rotation.
    {.names = "muse_glimmer muse_glimmer_text", .heads = {32, 2}, .norm = bare_rms(1e-5),
     .layers = "G", .window = 2048, .read = [](AttentionDraft& d) { like_muse(d, 3.87); }},
    {.names = "muse_spark muse_spark_text", .heads = {128, 16}, .norm = bare_rms(1e-5),
     .layers = "G", .window = 2048,
     .read = [](AttentionDraft& d) { like_muse(d, 5.4730064863875); }},
    {.names = "hunyuan_v1_dense hunyuan_v1_moe", .heads = {32},
     .norm = after_rotation(head_rms(1e-5))},
    {.names = "nanochat", .heads = {6}, .norm = after_rotation(bare_rms(1e-6))},
    {.names = "llama4 llama4_text", .heads = {40, 8}, .norm = after_rotation(bare_rms(1e-5)),
     .window = 8192, .read = llama4},

    // An RMSNorm of the whole projection.
    {.names = "olmo2", .heads = {32}, .norm = whole_rms(1e-5)},
    {.names = "olmo3", .heads = {32}, .norm = whole_rms(1e-5), .layers = as_rotated,
     .window = 4096},
    {.names = "olmoe", .heads = {16}, .norm = whole_rms(1e-5), .read = [](AttentionDraft& d) {
       if (d["clip_qkv"]) d.refuse("with clip_qkv, it clamps Q and K after their norms");
     }},
    {.names = "olmo_hybrid", .heads = {30}, .norm = whole_rms(1e-6), .layers = "---G",
     .read = olmo_hybrid},
    {.names = "flex_olmo", .heads = {32}, .norm = whole_rms(1e-6)},
    {.names = "minimax_m2", .heads = {48, 8}, .norm = whole_rms(1e-6)},

    // A LayerNorm, if a key asks for it.
    {.names = "cohere", .heads = {64}, .norm = layer_norm(Norm::Weights::per_head, false),
     .read = norm_if_asked},
    {.names = "stablelm", .heads = {32, 32}, .norm = layer_norm(Norm::Weights::per_head, false),
     .read = layernorm_if_asked},
    {.names = "phi", .heads = {32}, .norm = layer_norm(Norm::Weights::shared, true),
     .read = layernorm_if_asked},
    {.names = "persimmon", .heads = {64}, .norm = layer_norm(Norm::Weights::shared, true),
     .read = persimmon},

    // Latent attention.
    {.names = "deepseek_v3 deepseek_v32 kimi_k2 kimi_k25", .heads = {128}, .is_latent = true},
    {.names = "deepseek_v2 axk2 hy_v4", .heads = {32}, .is_latent = true},
    {.names = "axk1 glm_moe_dsa sarvam_mla hy_v4_vl hy_v4_vl_text", .heads = {64},
     .is_latent = true},
    {.names = "glm4_moe_lite", .heads = {20}, .is_latent = true},
    {.names = "minicpm3", .heads = {40}, .is_latent = true},
    {.names = "youtu", .heads = {16}, .is_latent = true},
    {.names = "mistral4", .heads = {32}, .is_latent = true,
     .read = [](AttentionDraft& d) { like_ministral3(d, 8192); }},
    {.names = "bailing_hybrid", .heads = {32}, .is_latent = true, .layers = as_rotated,
     .read = ling},
    {.names = "kimi_linear", .heads = {32}, .is_latent = true, .layers = "G---",
     .read = kimi_linear},
    {.names = "glm5_next glm5_next_text", .heads = {64}, .is_latent = true, .layers = "---G",
     .read = [](AttentionDraft& d) {
       d.head_dim = d["qk_nope_head_dim"].integer_or(256, 2, max_head_dim);
     }},

    // No Attention can describe these.
    {.names = "beam", .refusal = "it scales Q by a power of its position"},
    {.names = "deepseek_v4", .refusal = "it attends to compressed blocks beside its window"},
    {.names = "doge", .refusal = "it adds a learned bias to its scores"},
    {.names = "dory", .refusal = "it scales Q by the squares of learned weights"},
    {.names = "dots3_note dots3_note_text", .refusal = "it norms only the rotated part of K"},
    {.names = "kolibri1_1", .refusal = "its indexed layers round K to 4 bits"},
    {.names = "longcat_flash", .refusal = "each of its layers attends twice"},
    {.names = "mistral_large4 mistral_large4_text", .refusal = "its softmax scale is learned"},
    {.names = "moshi", .refusal = "transformers has its window in the cache, but not in the mask"},
    {.names = "zaya", .refusal = "it convolves Q and K, and scales K by learned weights"},
};
// clang-format on

}  // namespace ropekit::detail::config::attention
