// Every GGUF architecture that ropekit knows, as llama.cpp runs it on the CPU. architecture.hpp
// explains the columns.
#pragma once

#include "ropekit/read/gguf/architecture.hpp"

namespace ropekit::detail::gguf {

using ggml::imrope, ggml::mrope, ggml::normal;

constexpr Sliding only_sliding_rotates(std::string_view cycle, Sliding::Base base,
                                       Sliding::Scale scale) {
  return {.cycle = cycle, .base = base, .scale = scale, .full_rotates = false};
}
constexpr Sliding like_gemma3(std::string_view cycle, bool needs_window) {
  return {cycle, Sliding::own_or_1e4, Sliding::no_scale, needs_window, /*takes_tensors=*/false};
}

// clang-format off
inline constexpr Architecture architectures[] = {
    // All layers alike, with half pairing.
    {.names = "bailingmoe2 bitnet codeshell dbrx dots1 dream eurobert falcon-h1 gemma gptneox "
              "grovemoe hrm_text hunyuan-moe hy_v3 jais2 jina-bert-v3 llada-moe minimax-m2 "
              "minimax-m3 nemotron nomic-bert nomic-bert-moe olmoe openelm orion pangu-embedded "
              "phi2 plamo qwen qwen2 qwen2moe qwen3 qwen3moe rnd1 seed_oss stablelm starcoder2 "
              "talkie vllm-decision2 zaya1"},
    {.names = "falcon", .quirks = {Quirk::whole_head}},
    {.names = "exaone", .tensors = Tensors::freqs},
    {.names = "apertus", .tensors = Tensors::by_type},
    {.names = "phi3 phimoe", .tensors = Tensors::long_and_short},
    {.names = "k2-horizon", .quirks = {Quirk::betas}},
    {.names = "grok", .quirks = {Quirk::betas, Quirk::own_yarn_switch}},
    {.names = "hunyuan-dense", .quirks = {Quirk::alpha}},
    {.names = "cogvlm", .quirks = {Quirk::fixed_base}},
    {.names = "deepseek2-ocr", .quirks = {Quirk::unscaled_whole_head}},

    // All layers alike, with adjacent pairing.
    {.names = "chatglm command-r ernie4_5 ernie4_5-moe maincoder moshi neo-bert pockettts "
              "tiny-voca", .mode = normal},
    {.names = "arctic bailingmoe chameleon deepseek internlm2 llada olmo xverse", .mode = normal,
     .reordered = true},
    {.names = "llama llama-embed", .mode = normal, .reordered = true, .tensors = Tensors::by_type,
     .quirks = {Quirk::whole_head}},
    {.names = "minicpm granitemoe", .mode = normal, .reordered = true, .tensors = Tensors::by_type},
    {.names = "arcee eagle3", .mode = normal, .reordered = true, .tensors = Tensors::freqs},
    {.names = "mistral3", .mode = normal, .reordered = true, .tensors = Tensors::by_type,
     .quirks = {Quirk::betas, Quirk::log_multiplier}},
    {.names = "nanbeige", .mode = normal, .reordered = true, .tensors = Tensors::freqs,
     .quirks = {Quirk::loops}},
    {.names = "granite", .mode = normal, .reordered = true, .tensors = Tensors::by_type,
     .quirks = {Quirk::finetuned_switch}},
    {.names = "graniteswitch", .mode = normal, .reordered = true,
     .quirks = {Quirk::finetuned_switch}},
    {.names = "baichuan", .mode = normal, .reordered = true, .quirks = {Quirk::rotates_if_32}},

    // Sections.
    {.names = "qwen2vl paddleocr", .mode = mrope},
    {.names = "qwen3vl qwen3vlmoe qwen3tts", .mode = imrope},
    {.names = "qwen35 qwen35moe qwen4exp clef", .mode = imrope, .skips = Skips::recurrent,
     .interval = 4},
    {.names = "glm4", .mode = normal, .may_have_sections = true, .reordered = true},
    {.names = "glm4moe", .may_have_sections = true},
    {.names = "hunyuan_vl", .may_have_sections = true, .quirks = {Quirk::alpha}},

    // Sliding layers rotate differently.
    {.names = "gemma2 gpt-oss", .sliding = {"LG", Sliding::own_or_same, Sliding::stored_scale}},
    {.names = "spark2_5", .sliding = {"?", Sliding::own_or_same, Sliding::stored_scale}},
    {.names = "gemma3", .sliding = like_gemma3("LLLLLG", true)},
    {.names = "gemma3n", .sliding = like_gemma3("LLLLG", false)},
    {.names = "gemma-embedding gemma-embedding2", .sliding = like_gemma3("LLLLLG", false)},
    {.names = "gemma4", .tensors = Tensors::required_freqs, .sliding = like_gemma3("?", false)},
    {.names = "plamo3", .sliding = like_gemma3("LLLLLLLG", true)},
    {.names = "mimo2", .sliding = like_gemma3("?", false)},
    {.names = "modern-bert", .sliding = like_gemma3("GLL", true),
     .quirks = {Quirk::decision_layers}},
    {.names = "step35", .tensors = Tensors::by_type, .sliding = like_gemma3("?", false),
     .quirks = {Quirk::halved_full_window}},
    {.names = "lfm3", .tensors = Tensors::required_freqs, .sliding = like_gemma3("?", false),
     .skips = Skips::without_kv_heads},
    {.names = "olmo2", .sliding = {"LLLG", Sliding::same_base, Sliding::plain, true}},
    {.names = "mellum", .sliding = {"LLLG", Sliding::own_or_same, Sliding::plain, true}},
    {.names = "laguna", .sliding = {"GLLL", Sliding::own_or_same, Sliding::plain, true},
     .quirks = {Quirk::betas}},

    // Only sliding layers rotate.
    {.names = "cohere2 limite", .mode = normal,
     .sliding = {.cycle = "LLLG", .full_rotates = false}},
    {.names = "cohere2moe", .mode = normal, .sliding = {.cycle = "GLLL", .full_rotates = false},
     .quirks = {Quirk::dense_lead_rotates}},
    {.names = "exaone4", .tensors = Tensors::freqs,
     .sliding = {.cycle = "LLLG", .full_rotates = false}, .quirks = {Quirk::slides_if_64}},
    {.names = "exaone-moe", .tensors = Tensors::freqs,
     .sliding = {.cycle = "LLLG", .full_rotates = false}},
    {.names = "muse-glimmer", .mode = normal, .reordered = true,
     .sliding = only_sliding_rotates("LLLG", Sliding::own_or_same, Sliding::no_scale)},
    {.names = "muse-spark", .mode = normal, .reordered = true,
     .sliding = only_sliding_rotates("?", Sliding::own_or_same, Sliding::no_scale)},
    {.names = "beam maple",
     .sliding = only_sliding_rotates("?", Sliding::own_or_same, Sliding::stored_scale)},
    {.names = "kolibri1 maion-coder",
     .sliding = only_sliding_rotates("?", Sliding::same_base, Sliding::stored_scale)},
    {.names = "ricursive",
     .sliding = only_sliding_rotates("LLLLG", Sliding::own_or_same, Sliding::stored_scale)},

    // Another rule says which layers rotate.
    {.names = "smollm3", .mode = normal, .reordered = true, .rotating = "GGG-"},
    {.names = "afmoe", .sliding = {"LLLG", Sliding::own_or_same, Sliding::stored_scale, true},
     .rotating = "GGG-"},
    {.names = "llama4", .mode = normal, .tensors = Tensors::freqs,
     .sliding = {"LLLG", Sliding::own_or_same, Sliding::stored_scale}, .rotating = "GGG-",
     .quirks = {Quirk::zero_window_is_off}},
    {.names = "smallthinker",
     .sliding = {"GLLL", Sliding::own_or_same, Sliding::stored_scale, true}, .rotating = "-GGG",
     .quirks = {Quirk::cycle_needs_window}},
    {.names = "granite_swa", .mode = normal, .reordered = true, .tensors = Tensors::by_type,
     .sliding = {"?"}, .skips = Skips::by_rope_pattern},
    {.names = "domynedge flint", .sliding = {"?"}, .skips = Skips::by_rope_pattern},

    // Some layers are not attention.
    {.names = "lfm2moe plamo2", .skips = Skips::without_kv_heads},
    {.names = "lfm2", .skips = Skips::without_kv_heads, .quirks = {Quirk::decision_layers}},
    {.names = "granitehybrid", .mode = normal, .reordered = true, .tensors = Tensors::freqs,
     .skips = Skips::without_kv_heads, .quirks = {Quirk::finetuned_switch}},
    {.names = "deci", .mode = normal, .reordered = true, .tensors = Tensors::by_type,
     .skips = Skips::without_kv_heads, .quirks = {Quirk::whole_head}},
    {.names = "qwen3next", .skips = Skips::recurrent, .interval = 4},
    {.names = "minimax-01", .skips = Skips::recurrent, .interval = 8},
    {.names = "clover_moe", .skips = Skips::recurrent},
    {.names = "zonos3", .mode = normal, .skips = Skips::recurrent},

    // Latent attention.
    {.names = "deepseek2", .mode = normal,
     .quirks = {Quirk::latent, Quirk::log_multiplier, Quirk::tenth_multiplier, Quirk::softmax_gain,
                Quirk::no_yarn_gain}},
    {.names = "deepseek32 mistral4 xing4_0", .mode = normal,
     .quirks = {Quirk::latent, Quirk::log_multiplier, Quirk::tenth_multiplier,
                Quirk::softmax_gain}},
    {.names = "glm-dsa", .mode = normal, .quirks = {Quirk::latent, Quirk::softmax_gain}},
    {.names = "hy_v4 plm", .mode = normal, .quirks = {Quirk::latent}},
    {.names = "minicpm3", .tensors = Tensors::long_and_short, .quirks = {Quirk::latent}},
    {.names = "mistral-large4", .mode = normal, .tensors = Tensors::required_freqs,
     .skips = Skips::by_rope_pattern, .quirks = {Quirk::latent, Quirk::log_multiplier}},
    {.names = "bailingmoe3", .mode = normal, .may_have_sections = true,
     .skips = Skips::without_kv_heads, .quirks = {Quirk::latent}},
    {.names = "dots3note", .mode = normal, .sliding = {"?", Sliding::own_or_same},
     .quirks = {Quirk::latent}},

    // No layer rotates.
    {.names = "arwkv7 bert bloom glm5-next gpt2 inkling2 inkling2_loop jais jamba jina-bert-v2 "
              "kimi-k3 kimi-k31 kimi-linear kokoro mamba mamba2 metis16 mpt nemotron_h "
              "nemotron_h_moe refact rwkv6 rwkv6qwen2 rwkv7 starcoder t5 t5encoder "
              "wavtokenizer-dec", .rotating = "-"},

    {.names = "deepseek4 deepseek41",
     .refusal = "its compressed layers have a base and a scaling of their own; read its config"},
    {.names = "dflash gemma4-assistant",
     .refusal = "this draft model's rules depend on the model that it serves; read its config"},
    {.names = "sensenova_u1", .refusal = "it gives three slices of a head a rotation each"},
    {.names = "gptj", .refusal = "llama.cpp has its name, but cannot run it; read its config"},
    {.names = "clip", .refusal = "it is a projector; give the text model's file"},
};
// clang-format on

}  // namespace ropekit::detail::gguf
