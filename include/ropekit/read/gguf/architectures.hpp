// Every GGUF architecture that ropekit knows, as llama.cpp runs it on the CPU, with Ollama's names
// beside llama.cpp's. Each group has its functions and then its rows. generic_reader.hpp explains
// the columns and the Draft.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "ropekit/read/gguf/generic_reader.hpp"

namespace ropekit::detail::gguf {

using ggml::imrope, ggml::mrope, ggml::normal;

// Short forms for the column `slides`.
constexpr Sliding cycle(std::string_view letters) { return {Sliding::by_cycle, letters}; }
constexpr Sliding if_window(std::string_view letters) {
  return {Sliding::by_cycle_if_window, letters};
}
inline constexpr Sliding by_flags{Sliding::by_flags};

// Rules that several architectures share: first about layers, and then about their rotation.

inline void skip_all_layers(Draft& draft) { draft.layers.assign(draft.layers.size(), Layer::none); }

inline void skip_full_layers(Draft& draft) {
  std::replace(draft.layers.begin(), draft.layers.end(), Layer::global, Layer::none);
}

// The last decision.block_count layers do not rotate, unless the file's rope_pattern says which do.
inline void skip_decision_layers(Draft& draft) {
  if (draft.keys.states(rope_pattern_key)) return;
  const int count = draft.keys.count_or("decision.block_count", 0, 0, draft.layer_count());
  std::fill(draft.layers.end() - count, draft.layers.end(), Layer::none);
}

// In a hybrid, the keys that mark the attention layers decide, and a rope_pattern must agree.
inline void skip_layers_without_kv_heads(Draft& draft) {
  draft.keys.leave_unread({rope_pattern_key});
  draft.skip_where_zero(key_heads_key);
}

// The file flags them, or else only the last layer in each full_attention_interval attends.
inline void skip_recurrent_layers(Draft& draft, std::optional<int> usual_interval) {
  Keys& keys = draft.keys;
  keys.leave_unread({rope_pattern_key});
  const char* const flags_key = "attention.recurrent_layers";
  const char* const interval_key = "full_attention_interval";
  if (keys.has(flags_key)) {
    const std::vector<int> is_recurrent = keys.list(flags_key, draft.layers.size());
    for (std::size_t i = 0; i < draft.layers.size(); ++i) {
      if (is_recurrent[i] != 0) draft.layers[i] = Layer::none;
    }
    return;
  }
  const int interval = usual_interval ? keys.count_or(interval_key, *usual_interval, 1)
                                      : keys.count(interval_key, 1, max_layers);
  for (int i = 0; i < draft.layer_count(); ++i) {
    if ((i + 1) % interval != 0) draft.layers[static_cast<std::size_t>(i)] = Layer::none;
  }
}

inline void require_whole_head(Draft& draft) {
  for (const Rope& rope : draft.ropes()) {
    if (rope.op.n_dims == rope.op.head_dim) continue;
    draft.keys.refuse("rope.dimension_count",
                      message("the head's width, {}, or llama.cpp refuses it", rope.op.head_dim));
  }
}

inline void require_rope_freqs(Draft& draft) {
  Rope* const global = draft.rope_of(Layer::global);
  if (global == nullptr) return;
  global->tensors = Tensors::freqs;
  global->tensors_may_be_longer = true;
  if (draft.keys.tensor("rope_freqs.weight") != nullptr) return;
  draft.keys.report.fail(ErrorCode::invalid_config,
                         "it has no rope_freqs.weight, which this architecture needs");
}

inline void read_betas(Draft& draft) {
  for (Rope& rope : draft.ropes()) read_betas(draft.keys, rope.op);
}

inline double read_log_multiplier(Keys& keys) {
  return keys.real("rope.scaling.yarn_log_multiplier", 0, 0);
}

// The multiplier divides YaRN's gain, as a config's mscale_all_dim does.
inline void apply_log_multiplier(Draft& draft) {
  for (Rope& rope : draft.ropes()) {
    const double multiplier = round_to_float(read_log_multiplier(draft.keys));
    set_gain(draft.keys, usual_gain(rope.op, multiplier), rope.op);
  }
}

// The mode becomes MROPE if the file has sections, and the first two are positive.
inline void read_optional_sections(Draft& draft) {
  for (Rope& rope : draft.ropes()) {
    if (draft.keys.has(sections_key)) read_sections(draft.keys, rope.op);
    if (rope.op.sections[0] > 0 && rope.op.sections[1] > 0) rope.op.mode = mrope;
  }
}

// The sliding layers take rope.freq_base_swa, or else the full layers' base.
inline void read_local_base(Draft& draft) {
  if (Rope* const local = draft.rope_of(Layer::local)) {
    local->op.freq_base = draft.keys.real("rope.freq_base_swa", local->op.freq_base);
  }
}

// The sliding layers take the file's factor, even under the scaling type none.
inline void read_local_scale(Draft& draft) {
  if (Rope* const local = draft.rope_of(Layer::local)) {
    local->op.freq_scale = read_freq_scale(draft.keys);
  }
}

inline void read_local_base_and_scale(Draft& draft) {
  read_local_base(draft);
  read_local_scale(draft);
}

inline void drop_local_scale(Draft& draft) {
  if (Rope* const local = draft.rope_of(Layer::local)) {
    local->op.freq_scale = 1;
    local->has_own_scaling = true;
  }
}

inline void drop_local_scale_and_gain(Draft& draft) {
  drop_local_scale(draft);
  if (Rope* const local = draft.rope_of(Layer::local)) local->op.attn_factor = 1;
}

// As in Gemma 3, the sliding layers have no scaling, no tensors, and a base of their own.
inline void separate_local_rope(Draft& draft) {
  drop_local_scale(draft);
  if (Rope* const local = draft.rope_of(Layer::local)) {
    local->op.freq_base = draft.keys.real("rope.freq_base_swa", 1e4);
    local->tensors = Tensors::none;
  }
}

// All layers rotate alike.

inline void mistral3(Draft& draft) {
  read_betas(draft);
  apply_log_multiplier(draft);
}

// Its yarn_ext_factor switches YaRN on or off, whatever the scaling type.
inline void grok(Draft& draft) {
  Keys& keys = draft.keys;
  for (Rope& rope : draft.ropes()) {
    GgmlRope& op = rope.op;
    const double ext_factor = keys.real("rope.scaling.yarn_ext_factor", -1, -1e18);
    if (ext_factor >= 0) op.ext_factor = ext_factor;
    const bool is_yarn = op.ext_factor != 0;
    set_gain(keys, is_yarn ? usual_gain(op) : keys.real("rope.scaling.yarn_attn_factor", 1), op);
    op.beta_fast = 8;
    read_betas(keys, op);
  }
}

// Its alpha grows the base, as in NTK scaling.
inline void hunyuan(Draft& draft) {
  for (Rope& rope : draft.ropes()) {
    GgmlRope& op = rope.op;
    const double alpha = draft.keys.real("rope.scaling.alpha", 0, 0);
    if (alpha == 0 || op.head_dim <= 2) continue;
    op.freq_base = (op.freq_base * pow(alpha, Real(op.head_dim) / (op.head_dim - 2))).value;
  }
}

inline void leave_scaling_unread(Keys& keys) {
  read_scaling_type(keys);  // llama.cpp refuses an unknown type even where it uses none
  keys.leave_unread({"rope.scaling.type", "rope.scaling.factor", "rope.scale_linear",
                     "rope.scaling.attn_factor"});
}

// llama.cpp gives it a base of 10000 and no scaling, whatever the file says.
inline void cogvlm(Draft& draft) {
  if (draft.keys.is_strict) return;
  draft.keys.leave_unread({"rope.freq_base"});
  leave_scaling_unread(draft.keys);
}

// Its whole head rotates, and llama.cpp gives it no scaling.
inline void deepseek2_ocr(Draft& draft) {
  draft.keys.leave_unread({"rope.dimension_count"});
  if (!draft.keys.is_strict) leave_scaling_unread(draft.keys);
}

// Its layers run num_loops times.
inline void nanbeige(Draft& draft) {
  const int loops = draft.keys.count_or("num_loops", 1, 1, max_layers / draft.layer_count());
  draft.layers.assign(draft.layers.size() * static_cast<std::size_t>(loops), Layer::global);
}

// It uses rope.scaling.finetuned as the switch for RoPE.
inline void granite(Draft& draft) {
  if (!draft.keys.flag("rope.scaling.finetuned", true)) skip_all_layers(draft);
}

// With any other number of layers than 32, it has ALiBi.
inline void baichuan(Draft& draft) {
  if (draft.layer_count() != 32) draft.skip("-");
}

// clang-format off
inline constexpr Architecture uniform_architectures[] = {
    {.names = "bailingmoe2 bitnet codeshell dbrx dots1 dream eurobert falcon-h1 gemma gptneox "
              "grovemoe hrm_text hunyuan-moe hy_v3 jais2 jina-bert-v3 llada-moe minimax-m2 "
              "minimax-m3 nemotron nomic-bert nomic-bert-moe olmoe openelm orion pangu-embedded "
              "phi2 plamo qwen qwen2 qwen2moe qwen3 qwen3moe rnd1 seed_oss stablelm starcoder2 "
              "talkie vllm-decision2 zaya1"},
    {.names = "exaone", .tensors = Tensors::freqs},
    {.names = "apertus", .tensors = Tensors::by_type},
    {.names = "phi3 phimoe", .tensors = Tensors::long_and_short},
    {.names = "falcon", .read = require_whole_head},
    {.names = "k2-horizon", .read = read_betas},
    {.names = "grok", .read = grok},
    {.names = "hunyuan-dense", .read = hunyuan},
    {.names = "cogvlm", .read = cogvlm},
    {.names = "deepseek2-ocr deepseekocr", .read = deepseek2_ocr},

    {.names = "chatglm command-r ernie4_5 ernie4_5-moe maincoder moshi neo-bert pockettts "
              "tiny-voca", .mode = normal},
    {.names = "arctic bailingmoe chameleon deepseek internlm2 llada olmo xverse", .mode = normal,
     .reordered = true},
    {.names = "arcee eagle3", .mode = normal, .reordered = true, .tensors = Tensors::freqs},
    {.names = "minicpm granitemoe", .mode = normal, .reordered = true, .tensors = Tensors::by_type},
    {.names = "llama llama-embed", .mode = normal, .reordered = true, .tensors = Tensors::by_type,
     .read = require_whole_head},
    {.names = "mistral3", .mode = normal, .reordered = true, .tensors = Tensors::by_type,
     .read = mistral3},
    {.names = "nanbeige", .mode = normal, .reordered = true, .tensors = Tensors::freqs,
     .read = nanbeige},
    {.names = "granite", .mode = normal, .reordered = true, .tensors = Tensors::by_type,
     .read = granite},
    {.names = "graniteswitch", .mode = normal, .reordered = true, .read = granite},
    {.names = "baichuan", .mode = normal, .reordered = true, .read = baichuan},
};
// clang-format on

// The sliding layers rotate differently.

inline void gemma3(Draft& draft) {
  separate_local_rope(draft);
  if (draft.ropes().empty() || draft.keys.has("rope.freq_base")) return;
  draft.keys.report.doubt(draft.keys.name_of("rope.freq_base") +
                          " is missing, and no Gemma 3 has llama.cpp's default of 10000; the "
                          "model's config.json has the base");
}

inline void gemma4(Draft& draft) {
  separate_local_rope(draft);
  require_rope_freqs(draft);
}

inline void modern_bert(Draft& draft) {
  skip_decision_layers(draft);
  separate_local_rope(draft);
}

// Its full layers rotate half of rope.dimension_count.
inline void step35(Draft& draft) {
  separate_local_rope(draft);
  if (Rope* const global = draft.rope_of(Layer::global)) {
    global->op.n_dims /= 2;
    global->tensors_may_be_longer = true;
  }
}

inline void mellum(Draft& draft) {
  drop_local_scale_and_gain(draft);
  read_local_base(draft);
}

inline void laguna(Draft& draft) {
  read_betas(draft);
  read_local_base(draft);
  drop_local_scale_and_gain(draft);
}

// clang-format off
inline constexpr Architecture sliding_architectures[] = {
    {.names = "gemma2 gpt-oss gptoss", .slides = cycle("LG"), .read = read_local_base_and_scale},
    {.names = "spark2_5", .slides = by_flags, .read = read_local_base_and_scale},
    {.names = "gemma3", .slides = if_window("LLLLLG"), .read = gemma3},
    {.names = "gemma3n", .slides = cycle("LLLLG"), .read = separate_local_rope},
    {.names = "gemma-embedding gemma-embedding2", .slides = cycle("LLLLLG"),
     .read = separate_local_rope},
    {.names = "gemma4", .slides = by_flags, .read = gemma4},
    {.names = "plamo3", .slides = if_window("LLLLLLLG"), .read = separate_local_rope},
    {.names = "mimo2", .slides = by_flags, .read = separate_local_rope},
    {.names = "modern-bert", .slides = if_window("GLL"), .read = modern_bert},
    {.names = "step35", .tensors = Tensors::by_type, .slides = by_flags, .read = step35},
    {.names = "olmo2 olmo3", .slides = if_window("LLLG"), .read = drop_local_scale_and_gain},
    {.names = "mellum", .slides = if_window("LLLG"), .read = mellum},
    {.names = "laguna", .slides = if_window("GLLL"), .read = laguna},
};
// clang-format on

// Only the sliding layers rotate.

// The full layers among its leading dense ones rotate too.
inline void cohere2moe(Draft& draft) {
  const int dense = draft.keys.count("leading_dense_block_count", 0, draft.layer_count());
  std::replace(draft.layers.begin() + dense, draft.layers.end(), Layer::global, Layer::none);
}

// llama.cpp gives a window only to the model with 64 layers. In the others, all layers rotate.
inline void exaone4(Draft& draft) {
  const bool slides =
      draft.layer_count() == 64 || (draft.keys.states(sliding_pattern_key) && draft.has_window());
  draft.slide_if(slides, "LLLG");
  if (slides) skip_full_layers(draft);
}

inline void muse(Draft& draft) {
  skip_full_layers(draft);
  read_local_base(draft);
  drop_local_scale(draft);
}

inline void kolibri1(Draft& draft) {
  skip_full_layers(draft);
  read_local_scale(draft);
}

inline void beam(Draft& draft) {
  kolibri1(draft);
  read_local_base(draft);
}

inline void ricursive(Draft& draft) {
  skip_full_layers(draft);
  read_local_base_and_scale(draft);
}

// clang-format off
inline constexpr Architecture sliding_only_architectures[] = {
    {.names = "cohere2 limite", .mode = normal, .slides = cycle("LLLG"), .read = skip_full_layers},
    {.names = "cohere2moe", .mode = normal, .slides = cycle("GLLL"), .read = cohere2moe},
    {.names = "exaone4", .tensors = Tensors::freqs, .read = exaone4},
    {.names = "exaone-moe", .tensors = Tensors::freqs, .slides = cycle("LLLG"),
     .read = skip_full_layers},
    {.names = "muse-glimmer", .mode = normal, .reordered = true, .slides = cycle("LLLG"),
     .read = muse},
    {.names = "muse-spark", .mode = normal, .reordered = true, .slides = by_flags, .read = muse},
    {.names = "kolibri1 maion-coder", .slides = by_flags, .read = kolibri1},
    {.names = "beam maple", .slides = by_flags, .read = beam},
    {.names = "ricursive", .slides = cycle("LLLLG"), .read = ricursive},
};
// clang-format on

// Another rule says which attention layers rotate.

inline void smollm3(Draft& draft) { draft.skip("GGG-"); }

inline void afmoe(Draft& draft) {
  draft.skip("GGG-");
  read_local_base_and_scale(draft);
}

// With a sliding_window of 0, no layer slides and all but the last rotate.
inline void llama4(Draft& draft) {
  const bool slides = draft.keys.count_or(window_key, 1) > 0;
  draft.slide_if(slides, "LLLG");
  draft.skip(with_period("GG-", slides ? 4 : draft.layers.size()));
  read_local_base_and_scale(draft);
}

// Without a window, or with just 4 layers, all rotate.
inline void smallthinker(Draft& draft) {
  if (draft.has_window() && draft.layer_count() != 4) draft.skip("-GGG");
  read_local_base_and_scale(draft);
}

inline void granite_swa(Draft& draft) { draft.skip_where_zero(rope_pattern_key); }

// Only Ollama runs it. The layers that attend to an image do not rotate.
inline void mllama(Draft& draft) {
  Keys& keys = draft.keys;
  const char* const key = "attention.cross_attention_layers";
  if (!keys.is_array(key)) return keys.refuse(key, "an array of layer numbers");
  for (const int layer : keys.list(key, keys.metadata.arrays.at(keys.name_of(key)).size())) {
    if (layer >= draft.layer_count()) return keys.refuse(key, "of numbers below block_count");
    draft.layers[static_cast<std::size_t>(layer)] = Layer::none;
  }
}

// clang-format off
inline constexpr Architecture skipping_architectures[] = {
    {.names = "smollm3", .mode = normal, .reordered = true, .read = smollm3},
    {.names = "afmoe", .slides = if_window("LLLG"), .read = afmoe},
    {.names = "llama4", .mode = normal, .tensors = Tensors::freqs, .read = llama4},
    {.names = "smallthinker", .slides = if_window("GLLL"), .read = smallthinker},
    {.names = "granite_swa", .mode = normal, .reordered = true, .tensors = Tensors::by_type,
     .slides = by_flags, .read = granite_swa},
    {.names = "mllama", .mode = normal, .reordered = true, .tensors = Tensors::freqs,
     .read = mllama},
    {.names = "domynedge flint", .slides = by_flags, .read = granite_swa},
    {.names = "arwkv7 bert bloom glm5-next gpt2 inkling2 inkling2_loop jais jamba jina-bert-v2 "
              "kimi-k3 kimi-k31 kimi-linear kokoro mamba mamba2 metis16 mpt nemotron_h "
              "nemotron_h_moe nemotron_h_omni refact rwkv6 rwkv6qwen2 rwkv7 starcoder t5 t5encoder "
              "wavtokenizer-dec", .read = skip_all_layers},
};
// clang-format on

// Some layers are not attention.

inline void lfm2(Draft& draft) {
  skip_layers_without_kv_heads(draft);
  skip_decision_layers(draft);
}

inline void lfm3(Draft& draft) {
  skip_layers_without_kv_heads(draft);
  separate_local_rope(draft);
  require_rope_freqs(draft);
}

inline void granitehybrid(Draft& draft) {
  granite(draft);
  skip_layers_without_kv_heads(draft);
}

inline void deci(Draft& draft) {
  skip_layers_without_kv_heads(draft);
  require_whole_head(draft);
}

inline void qwen3next(Draft& draft) { skip_recurrent_layers(draft, 4); }
inline void minimax_01(Draft& draft) { skip_recurrent_layers(draft, 8); }
inline void clover_moe(Draft& draft) { skip_recurrent_layers(draft, std::nullopt); }

// clang-format off
inline constexpr Architecture hybrid_architectures[] = {
    {.names = "lfm2moe plamo2", .read = skip_layers_without_kv_heads},
    {.names = "lfm2", .read = lfm2},
    {.names = "lfm3", .slides = by_flags, .read = lfm3},
    {.names = "granitehybrid", .mode = normal, .reordered = true, .tensors = Tensors::freqs,
     .read = granitehybrid},
    {.names = "deci", .mode = normal, .reordered = true, .tensors = Tensors::by_type, .read = deci},
    {.names = "qwen3next", .read = qwen3next},
    {.names = "minimax-01", .read = minimax_01},
    {.names = "clover_moe", .read = clover_moe},
    {.names = "zonos3", .mode = normal, .read = clover_moe},
};
// clang-format on

// Positions have several axes, which sections share out among the pairs.

// MROPE has half pairing, so with sections the converter reorders the adjacent pairs.
inline void glm4(Draft& draft) {
  read_optional_sections(draft);
  for (const Rope& rope : draft.ropes()) {
    if (rope.op.mode == mrope) draft.source_pairing = Pairing::adjacent;
  }
}

inline void hunyuan_vl(Draft& draft) {
  read_optional_sections(draft);
  hunyuan(draft);
}

inline constexpr Architecture sectioned_architectures[] = {
    {.names = "qwen2vl qwen25vl paddleocr", .mode = mrope},
    {.names = "qwen3vl qwen3vlmoe qwen3tts", .mode = imrope},
    {.names = "qwen35 qwen35moe qwen4exp clef", .mode = imrope, .read = qwen3next},
    {.names = "glm4 glmocr", .mode = normal, .read = glm4},
    {.names = "glm4moe", .read = read_optional_sections},
    {.names = "hunyuan_vl", .read = hunyuan_vl},
};

// Attention is latent: the last dims rotate, in a head of attention.key_length_mla.

inline void read_latent_head(Draft& draft) {
  for (Rope& rope : draft.ropes()) {
    GgmlRope& op = rope.op;
    op.head_dim = read_width(draft.keys, "attention.key_length_mla", op.head_dim);
    if (rope.kind == Layer::local) {
      op.head_dim = read_width(draft.keys, "attention.key_length_mla_swa", op.head_dim);
    }
    op.n_offs = max(op.head_dim - op.n_dims, 0);
  }
}

// DeepSeek's softmax scale takes the square of YaRN's gain.
inline void scale_softmax(Keys& keys, double multiplier, Rope& rope) {
  const GgmlRope& op = rope.op;
  const Real gain =
      op.attn_factor * ggml::yarn_gain(op.freq_scale) * ggml::yarn_gain(op.freq_scale, multiplier);
  rope.softmax_multiplier = (gain * gain).value;
  // With the gain in two places, no one number says what the config meant.
  keys.leave_unread({"rope.scaling.yarn_attn_factor"});
}

// DeepSeek's files hold a tenth of the multiplier.
inline double read_deepseek_multiplier(Keys& keys) {
  return (Real(read_log_multiplier(keys), true) / 0.1).value;
}

// With a multiplier, YaRN's gain goes to the softmax scale alone.
inline void deepseek2(Draft& draft) {
  read_latent_head(draft);
  for (Rope& rope : draft.ropes()) {
    const double multiplier = read_deepseek_multiplier(draft.keys);
    if (multiplier != 0) set_gain(draft.keys, 1, rope.op);
    scale_softmax(draft.keys, multiplier, rope);
  }
}

inline void deepseek32(Draft& draft) {
  read_latent_head(draft);
  for (Rope& rope : draft.ropes()) {
    const double multiplier = read_deepseek_multiplier(draft.keys);
    set_gain(draft.keys, usual_gain(rope.op, multiplier), rope.op);
    scale_softmax(draft.keys, multiplier, rope);
  }
}

inline void glm_dsa(Draft& draft) {
  read_latent_head(draft);
  for (Rope& rope : draft.ropes()) scale_softmax(draft.keys, /*multiplier=*/0, rope);
}

inline void mistral_large4(Draft& draft) {
  draft.skip_where_zero(rope_pattern_key);
  read_latent_head(draft);
  apply_log_multiplier(draft);
  require_rope_freqs(draft);
}

inline void bailingmoe3(Draft& draft) {
  skip_layers_without_kv_heads(draft);
  read_latent_head(draft);
  read_optional_sections(draft);
}

inline void dots3note(Draft& draft) {
  read_latent_head(draft);
  read_local_base(draft);
}

// Some files count a layer of multi-token prediction that is not among their blocks.
inline void count_deepseek4_layers(Draft& draft) {
  Keys& keys = draft.keys;
  const char* const key = "nextn_predict_layers";
  if (keys.count_or(key, 0) == 0) return;
  if (keys.has_tensor_under(message("blk.{}.nextn.eh_proj.", draft.layer_count()))) return;
  if (keys.metadata.tensor_names.empty()) {
    return keys.refuse(key, "0 unless GgufMetadata::tensor_names shows whether the file has them");
  }
  keys.erase(key);
  draft.layers.resize(read_layer_count(keys));
}

// Its compressed layers have a base of their own, and they alone take the scaling, without a gain.
inline void deepseek4(Draft& draft) {
  Keys& keys = draft.keys;
  count_deepseek4_layers(draft);
  const std::vector<int> ratios = keys.list(compress_ratios_key, draft.layers.size());
  for (std::size_t i = 0; i < ratios.size(); ++i) {
    draft.layers[i] = ratios[i] != 0 ? Layer::global : Layer::local;
  }
  const char* const base_key = "attention.compress_rope_freq_base";
  if (!keys.has(base_key)) keys.refuse(base_key, "the base of the compressed layers");
  const double compressed_base = keys.real(base_key, 1e4);
  read_latent_head(draft);
  drop_local_scale(draft);
  for (Rope& rope : draft.ropes()) {
    if (rope.kind == Layer::global) rope.op.freq_base = compressed_base;
    rope.op.attn_factor = (1 / ggml::built_in_gain(rope.op)).value;
  }
  keys.leave_unread({"rope.scaling.attn_factor"});
}

inline constexpr Architecture latent_architectures[] = {
    {.names = "hy_v4 plm", .mode = normal, .read = read_latent_head},
    {.names = "minicpm3", .tensors = Tensors::long_and_short, .read = read_latent_head},
    {.names = "deepseek2 glm4moelite", .mode = normal, .read = deepseek2},
    {.names = "deepseek32 mistral4 xing4_0", .mode = normal, .read = deepseek32},
    {.names = "deepseek4", .mode = normal, .read = deepseek4},
    {.names = "glm-dsa", .mode = normal, .read = glm_dsa},
    {.names = "mistral-large4", .mode = normal, .read = mistral_large4},
    {.names = "bailingmoe3", .mode = normal, .read = bailingmoe3},
    {.names = "dots3note", .mode = normal, .slides = by_flags, .read = dots3note},
};

// No plan can be given.

inline constexpr Architecture refused_architectures[] = {
    {.names = "deepseek41",
     .refusal = "its compressed layers have a base and a scaling of their own; read its config"},
    {.names = "dflash gemma4-assistant",
     .refusal = "this draft model's rules depend on the model that it serves; read its config"},
    {.names = "sensenova_u1", .refusal = "it gives three slices of a head a rotation each"},
    {.names = "gptj", .refusal = "llama.cpp has its name, but cannot run it; read its config"},
    {.names = "clip", .refusal = "it is a projector; give the text model's file"},
};

template <std::size_t... Sizes>
constexpr auto join_groups(const Architecture (&... groups)[Sizes]) {
  std::array<Architecture, (Sizes + ...)> rows{};
  auto next = rows.begin();
  ((next = std::copy_n(groups, Sizes, next)), ...);
  return rows;
}

inline constexpr auto architectures =
    join_groups(uniform_architectures, sliding_architectures, sliding_only_architectures,
                skipping_architectures, hybrid_architectures, sectioned_architectures,
                latent_architectures, refused_architectures);

}  // namespace ropekit::detail::gguf
