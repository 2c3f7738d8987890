// From a GGUF file to the Attention of each layer. Keys hold little of it: the rest is from
// llama.cpp's graph for each architecture, so only those whose graph was read are listed. Both
// converters add the 1 to the weights of these layers' norms where needed, so `plus_one` is never
// set.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/read/gguf/generic_reader.hpp"

namespace ropekit::detail::gguf::attention {

inline constexpr const char* softcap_key = "attn_logit_softcapping";

// One layer with what the standard keys say of it, for an architecture's function to change.
struct Block : Attention {
  Keys& keys;
  const Draft& draft;
  int number;
  bool rotates;

  void set_norms(const Norm& norm) { query_norm = key_norm = norm; }
  bool has_tensor(const char* start) const {
    return keys.has_tensor_under(message("blk.{}.{}", number, start));
  }
  void refuse(const std::string& reason) const {
    keys.report.fail(ErrorCode::unsupported, reason + "; load the model's config.json instead");
  }
};

inline double read_required(Keys& keys, const char* key) {
  if (!keys.has(key)) keys.refuse(key, "a positive number");
  return keys.real(key, 1);
}

// The norms.

inline Norm rms(Block& block, Norm::Weights weights) {
  return {Norm::Kind::rms, read_required(block.keys, rms_epsilon_key), weights};
}

inline void head_norms(Block& block) { block.set_norms(rms(block, Norm::Weights::shared)); }

inline void projection_norms(Block& block) {
  block.set_norms(rms(block, Norm::Weights::per_head));
  block.query_norm.whole_projection = block.key_norm.whole_projection = true;
}

inline void head_norms_after_rotation(Block& block) {
  head_norms(block);
  block.query_norm.after_rotation = block.key_norm.after_rotation = true;
}

inline bool has_optional_norms(Block& block) {
  if (!block.has_tensor("attn_")) {
    block.refuse("only its tensors tell whether Q and K have norms, and their names are missing");
  }
  return block.has_tensor("attn_q_norm.");
}

inline void optional_head_norms(Block& block) {
  if (has_optional_norms(block)) head_norms(block);
}

inline void optional_layer_norms(Block& block) {
  if (!has_optional_norms(block)) return;
  block.set_norms({Norm::Kind::layer, read_required(block.keys, "attention.layer_norm_epsilon"),
                   Norm::Weights::per_head});
}

// The kinds of layer.

// llama.cpp drops the window. A file without the key is older than it, and its model may have one.
inline void phi3(Block& block) {
  if (block.keys.count(window_key, 0, max_position) > 0) block.kind = LayerKind::sliding;
}

// The converter drops the window, which is 4096 in each of the three published models.
inline void starcoder2(Block& block) {
  const int layers = block.draft.layer_count();
  if (!block.keys.has(window_key) && layers != 30 && layers != 32 && layers != 40) {
    block.refuse("it has the layers of no published StarCoder2, so its window is not known");
  }
  block.window = block.keys.count_or(window_key, 4096);
  if (block.window > 0) block.kind = LayerKind::sliding;
}

// The converter drops the window of Mistral 7B v0.1, which only some of its descendants keep. Later
// Mistrals and Llama 3 have a larger theta, and Llama 2 has a shorter context.
inline void llama(Block& block) {
  Keys& keys = block.keys;
  const bool has_first_theta = !keys.has("rope.freq_base") || keys.holds("rope.freq_base", 1e4);
  if (block.draft.layer_count() == 32 && block.key_heads == 8 && has_first_theta &&
      keys.holds("context_length", 32768) && !keys.has(window_key)) {
    block.refuse("it is shaped as Mistral 7B v0.1, whose sliding window the file does not state");
  }
}

// The layers that do not rotate attend to an image.
inline void mllama(Block& block) {
  if (!block.rotates) block.kind = LayerKind::none;
}

inline void lfm2(Block& block) {
  head_norms(block);
  if (block.keys.count_or(window_key, 0) > 0) block.kind = LayerKind::sliding;
}

inline void qwen3next(Block& block) {
  head_norms(block);
  if (!block.rotates) block.kind = LayerKind::none;
}

// A layer is one of Mamba, attention and an MLP.
inline void nemotron_h(Block& block) {
  const auto index = static_cast<std::size_t>(block.number);
  if (block.keys.list("feed_forward_length", index + 1)[index] != 0) block.kind = LayerKind::none;
}

// The scales.

// The 27B scales by the embedding's share of a head, which no key says. llama.cpp knows it by its
// layers, so it mistakes a model that was pruned or stacked.
inline void scale_as_gemma(Block& block, int layers_of_27b, int embedding_of_27b) {
  const int embedding = block.keys.count("embedding_length", 1, 1 << 24);
  const bool is_27b = block.draft.layer_count() == layers_of_27b;
  if (is_27b != (embedding == embedding_of_27b)) {
    block.refuse("it is only partly shaped as the 27B, so its softmax scale is not known");
  }
  if (is_27b)
    block.softmax_scale = inverse_root(static_cast<double>(embedding) / block.query_heads);
}

inline void gemma2(Block& block) {
  scale_as_gemma(block, 46, 4608);
  block.softcap = block.keys.real(softcap_key, 50, 0);
  block.window = block.keys.count_or(window_key, 4096, 1);
}

inline void gemma3(Block& block) {
  head_norms(block);
  scale_as_gemma(block, 62, 5376);
  if (block.keys.has("pooling_type") || block.keys.has_tensor_under("dense.0.")) {
    block.refuse("it is Ollama's EmbeddingGemma, whose tokens see those after them too");
  }
}

// Its last layers take the keys of the last layer of their kind that makes any.
inline void gemma4(Block& block) {
  head_norms(block);
  block.softmax_scale = 1;
  const char* const key = "attention.shared_kv_layers";
  const Layers& kinds = block.draft.windows;
  int source = block.draft.layer_count() - block.keys.list(key, 1)[0] - 1;
  if (block.number <= source) return;
  const Layer kind = kinds[static_cast<std::size_t>(block.number)];
  while (source >= 0 && kinds[static_cast<std::size_t>(source)] != kind) --source;
  if (source < 0) block.keys.refuse(key, "so few that a layer of each kind makes keys");
  block.key_layers_back = block.number - source;
  block.key_norm = {};
}

inline void ministral(Block& block) {
  const double beta = block.keys.real(temperature_key, 0, 0);
  if (beta != 0) block.query_scale = {beta, read_original_length(block.keys)};
}

// Its head_count_kv is 1 where the file is laid out for the compressed key.
inline void latent(Block& block) {
  block.kind = LayerKind::latent;
  block.key_heads = block.query_heads;
  if (!block.rotates) block.refuse("a latent layer that does not rotate has no known width");
  const double beta = block.keys.real(temperature_key, 0, 0);
  if (beta == 0) return;
  block.query_scale = {beta, block.keys.count("attention.temperature_length", 1, max_position)};
}

// Only Ollama writes use_qk_norm and the chunks' size. Scout has the norm and Maverick does not.
inline void llama4(Block& block) {
  Keys& keys = block.keys;
  const int experts = keys.count_or("expert_count", 0);
  if (keys.holds(window_key, 0) || (!keys.has("use_qk_norm") && experts != 16 && experts != 128)) {
    block.refuse("it is neither Scout nor Maverick, so its norms and Q's scale are not known");
  }
  block.window = keys.count_or("attention.chunk_size", keys.count_or(window_key, 8192), 1);
  block.is_chunked = block.kind == LayerKind::sliding;
  if (!block.rotates) {
    block.query_scale = {.beta = 0.1, .period = 8192, .offset = 1};
  } else if (keys.flag("use_qk_norm", experts == 16)) {
    block.set_norms(rms(block, Norm::Weights::none));
    block.query_norm.after_rotation = block.key_norm.after_rotation = true;
  }
}

struct Row {
  std::string_view names{};
  void (*read)(Block&) = nullptr;
};

// clang-format off
inline constexpr Row rows[] = {
    {"arcee bitnet chatglm cohere2 cohere2moe dbrx deci deepseek deepseek2-ocr deepseekocr "
     "ernie4_5 ernie4_5-moe exaone falcon falcon-h1 gemma glm4 glmocr gpt-oss gptneox gptoss "
     "granite granite_swa granitehybrid granitemoe internlm2 jamba mimo2 nemotron olmo phi2 "
     "qwen2 qwen25vl qwen2moe qwen2vl seed_oss smollm3"},
    {"afmoe apertus bailingmoe2 dots1 exaone-moe exaone4 hy_v3 laguna mellum qwen3 qwen3moe "
     "qwen3vl qwen3vlmoe", head_norms},
    {"minimax-m2 olmo2 olmo3 olmoe", projection_norms},
    {"hunyuan-dense hunyuan-moe hunyuan_vl", head_norms_after_rotation},
    {"glm4moe step35", optional_head_norms},
    {"command-r stablelm", optional_layer_norms},
    {"phi3 phimoe", phi3},
    {"starcoder2", starcoder2},
    {"llama", llama},
    {"mllama", mllama},
    {"lfm2 lfm2moe", lfm2},
    {"qwen35 qwen35moe qwen3next", qwen3next},
    {"nemotron_h nemotron_h_moe nemotron_h_omni", nemotron_h},
    {"gemma2", gemma2},
    {"gemma3", gemma3},
    {"gemma3n gemma4", gemma4},
    {"mistral3", ministral},
    {"deepseek2 deepseek32 glm-dsa glm4moelite minicpm3", latent},
    {"llama4", llama4},
};
// clang-format on

// What the file states is obeyed, also in an architecture for which llama.cpp drops it.
inline void obey_stated_keys(Block& block) {
  Keys& keys = block.keys;
  const double scale = keys.real("attention.scale", 0, 0);
  if (scale != 0) block.softmax_scale = scale;
  block.clip = keys.real("attention.clamp_kqv", 0, 0);
  block.softcap = keys.real(softcap_key, block.softcap, 0);
  if (block.kind != LayerKind::sliding) {
    block.window = 0;
  } else if (block.window == 0) {
    block.window = keys.count(window_key, 1, max_position);
  }
  if (block.has_tensor("attn_q_norm.") && block.query_norm.weights == Norm::Weights::none) {
    block.refuse("it has a tensor attn_q_norm, which this architecture does not");
  }
}

inline void refuse_other_keys(Keys& keys, bool gave_out_windows) {
  const auto refuse_unless = [&](bool is_idle, const char* key, const char* allowed) {
    if (!is_idle) keys.refuse(key, message("{}; try the model's config.json", allowed));
  };
  const auto is_unused = [&](const char* key) { return !keys.has(key) || keys.holds(key, 0); };
  refuse_unless(keys.flag("attention.causal", true), "attention.causal",
                "true, since only causal attention is described");
  refuse_unless(is_unused("attention.max_alibi_bias"), "attention.max_alibi_bias",
                "0 or absent, since ALiBi is not described");
  refuse_unless(is_unused(temperature_key) || keys.was_read(temperature_key), temperature_key,
                "0 or absent, since this architecture is not known to scale Q by its position");
  refuse_unless(is_unused(window_key) || gave_out_windows, window_key,
                "0 or absent, since no layer of this architecture is known to slide");
}

// It runs once the plans are made. Its error is that of Model::attention, and never fails a load.
inline Result<std::vector<Attention>> read(const Draft& draft, const std::string& architecture,
                                           const Model& model) {
  const Row* const row = find_row(rows, architecture);
  if (row == nullptr) {
    return make_error(ErrorCode::unsupported,
                      "the attention of the GGUF architecture {} is not described; try the model's "
                      "config.json",
                      architecture.c_str());
  }
  Report report;
  Keys keys(draft.keys, report);
  const char* const heads_key = "attention.head_count";
  const std::size_t count = draft.layers.size();
  const std::vector<int> query_heads = keys.list(heads_key, count);
  const std::vector<int> key_heads =
      keys.list(keys.has(key_heads_key) ? key_heads_key : heads_key, count);
  std::vector<Attention> layers(count);
  bool gave_out_windows = !draft.windows.empty();
  for (std::size_t i = 0; i < count && report.status(); ++i) {
    if (query_heads[i] == 0 || key_heads[i] == 0) continue;
    Block block{{}, keys, draft, static_cast<int>(i), draft.layers[i] != Layer::none};
    const Plan& plan = *model.layer(block.number);
    const bool slides = !draft.windows.empty() && draft.windows[i] == Layer::local;
    block.kind = slides ? LayerKind::sliding : LayerKind::full;
    block.query_heads = query_heads[i];
    block.key_heads = key_heads[i];
    block.head_dim = block.rotates ? plan.head_dim : read_head_dim(keys);
    if (!block.rotates && slides) {
      block.head_dim = read_width(keys, "attention.key_length_swa", block.head_dim);
    }
    if (block.head_dim == 0) keys.refuse("embedding_length", "at least the count of heads");
    block.softmax_scale = inverse_root(max(block.head_dim, 1));
    if (row->read != nullptr) row->read(block);
    if (block.kind == LayerKind::none) continue;
    obey_stated_keys(block);
    block.softmax_scale *= plan.softmax_multiplier;
    if (block.query_heads % block.key_heads != 0)
      keys.refuse(key_heads_key, "a divisor of head_count");
    gave_out_windows = gave_out_windows || block.kind == LayerKind::sliding;
    layers[i] = static_cast<const Attention&>(block);
  }
  refuse_other_keys(keys, gave_out_windows);
  ROPEKIT_TRY(report.status());
  return layers;
}

}  // namespace ropekit::detail::gguf::attention
