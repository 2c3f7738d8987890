// Families whose layers all rotate alike, on one axis.
#pragma once

#include "ropekit/read/json/families/drafts_and_formats.hpp"
#include "ropekit/read/json/families/own_specs.hpp"

namespace ropekit::detail::config {

// clang-format off
inline constexpr std::string_view gpt_oss_block =
    R"({"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 4096,
        "truncate": false})";

inline constexpr Family chatglm_1{
    .refusal = "with position_encoding_2d, each half of a head has pairs of its own"};

inline constexpr Family uniform_families[] = {
    // Llama's conventions.
    {.names = "llama llava llava_next llava_next_video vipllava video_llava llava_llama",
     .wrappers = "idefics3 smolvlm glmasr voxtral omniasr openvla ultravox multi_modality "
                 "sarashina2_vision speculators",
     .sizes = {4096, 32, 32, 2048}, .axes = mrope_if_given, .variant = as_latent_draft},
    {.names = "mistral ministral llava_mistral", .wrappers = "mistral3 idefics2",
     .sizes = {4096, 32, 32, 131072}},
    {.names = "qwen2 llava_qwen dots_ocr mimo",
     .wrappers = "llava_onevision internvl qwen2_audio audioflamingo3 vibevoice_asr bagel "
                 "locateanything nvila nvila_lite pointsv1.5_chat",
     .sizes = {4096, 32, 32, 32768}, .axes = mrope_if_given, .variant = as_latent_draft},
    {.names = "granite granitemoe granitemoeshared",
     .wrappers = "granite_speech granite_speech_plus", .sizes = {4096, 32, 32, 2048}},
    {.names = "arcee aria aria_text chameleon deepseek_ocr2 deepseek_ocr2_text diffllama doge "
              "dots1 esmc eurobert falcon_h1 hyperclovax jais2 kyutai_speech_to_text moshi olmo "
              "olmo2 olmoe qwen2_moe starcoder2"},
    {.names = "qwen3_moe", .axes = mrope_if_given, .variant = as_latent_draft},
    {.names = "deepseek_ocr2_encoder granite4_vision_text granite_docling_text idefics "
              "lasr_encoder mimi mimi_decoder mimi_encoder unlimited_ocr_text "
              "voxtral_realtime_text"},
    {.names = "qwen3 qwen3_asr_text",
     .wrappers = "lighton_ocr qianfan_ocr moss_transcribe_diarize qwen3_asr moss_audio",
     .sizes = {4096, 32, 32, 32768}, .head_dim = 128, .axes = mrope_if_given,
     .variant = as_latent_draft},
    {.names = "seed_oss cohere_asr_v2_decoder dia_decoder dia_encoder hrm_text internlm3 "
              "iquestcoder qwen3_omni_moe_talker_code_predictor",
     .head_dim = 128},
    {.names = "voxtral_realtime_encoder", .head_dim = 64},
    {.names = "timesfm2_5", .head_dim = 80},
    {.names = "jetmoe", .head_dim = 128, .head_dim_key = "kv_channels head_dim"},
    {.names = "gemma", .wrappers = "paligemma", .sizes = {3072, 16, 28, 8192}, .head_dim = 256},
    {.names = "gemma2 vaultgemma t5gemma t5_gemma_module", .sizes = {2304, 8, 26, 8192},
     .head_dim = 256},
    {.names = "bitnet csm csm_depth_decoder_model exaone evolla evollamodel flex_olmo",
     .theta = {5e5}},
    {.names = "mixtral", .sizes = {4096, 32, 32, 131072}, .theta = {1e6}},
    {.names = "emu3 emu3_text_model", .theta = {1e6}},
    {.names = "hy_v3", .head_dim = 128, .theta = {11158840}},
    {.names = "muse_glimmer_assistant", .head_dim = 128, .theta = {5e5}},
    {.names = "minicpm5_moe molmo3_text", .head_dim = 128, .theta = {5e6}},
    {.names = "dbrx", .quirks = {Quirk::attention_theta}},
    {.names = "nanochat", .quirks = {Quirk::reversed}},
    {.names = "hunyuan_v1_dense hunyuan_v1_moe hunyuan",
     .head_dim_key = "head_dim attention_head_dim", .quirks = {Quirk::ntk_alpha}},
    {.names = "phimoe", .theta = {1e6}, .quirks = {Quirk::two_gains}},
    {.names = "deepseek internlm internlm2 iquestloopcoder llama_bidirec minicpm minicpmo minicpmv "
              "molmo orion panguembedded sdar sdar_moe solar teleflm xverse"},
    {.names = "cohere_asr_v2_encoder gradium_phonon_tts neucodec pocket_tts "
              "pocket_tts_audio_tokenizer pocket_tts_audio_tokenizer_decoder "
              "pocket_tts_audio_tokenizer_encoder xcodec2"},
    {.names = "nanbeige", .theta = {5e4}},
    {.names = "nemotron_labs_diffusion", .sizes = {3072, 32, 26}, .head_dim = 128, .theta = {1e6}},
    {.names = "step3_text", .wrappers = "step3_vl", .sizes = {7168, 64, 61},
     .length_key = "max_position_embedding max_position_embeddings", .head_dim = 256,
     .theta = {5e5}},
    {.names = "k2_horizon xllm", .adjust = apply_rope_head_dim},
    {.names = "phi3small", .theta = {1e6, "rope_embedding_base"},
     .own_scaling = phi3_small_scaling, .quirks = {Quirk::two_gains},
     .harmless_keys = "rope_position_scale"},
    {.names = "grok-1", .architectures = "Grok1ForCausalLM Grok1ModelForCausalLM", .head_dim = 128,
     .blocks = Blocks::none, .own_scaling = grok_scaling, .adjust = apply_half_dims,
     .harmless_keys = "beta_fast beta_slow"},

    // Scaled unless the config has a block.
    {.names = "gpt_oss", .head_dim = 64, .theta = {1.5e5}, .default_block = gpt_oss_block},
    {.names = "openai_privacy_filter", .pairing = adjacent, .head_dim = 64, .theta = {1.5e5},
     .default_block = gpt_oss_block},
    {.names = "apertus apertus1p5_text", .theta = {1.2e7},
     .default_block = R"({"rope_type": "llama3", "rope_theta": 1.2e7, "factor": 8,
         "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192})"},
    {.names = "cwm", .head_dim = 128, .theta = {1e6},
     .default_block = R"({"rope_type": "llama3", "rope_theta": 1e6, "factor": 16,
         "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192})"},
    {.names = "higgs_audio_v2", .head_dim = 128,
     .default_block = R"({"rope_type": "llama3", "rope_theta": 5e5, "factor": 32,
         "low_freq_factor": 0.125, "high_freq_factor": 0.5,
         "original_max_position_embeddings": 1024})"},
    {.names = "ministral3", .head_dim = 128,
     .default_block = R"({"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
         "mscale_all_dim": 1, "original_max_position_embeddings": 16384})"},

    // Part of the head turns.
    {.names = "phi3 phi3_v phi4mm phi4_multimodal", .sizes = {3072, 32, 32}, .window = front(1),
     .quirks = {Quirk::longrope_only}},
    {.names = "solar_open", .head_dim = 128, .theta = {1e6}, .window = front(1)},
    {.names = "stablelm stablelm_epoch",
     .window = {.place = Window::front, .fraction = 0.25,
                .fraction_key = "partial_rotary_factor rope_pct"}},
    {.names = "param2moe", .head_dim = 64, .theta = {5e5}, .window = front(1)},
    {.names = "sarvam_moe", .head_dim = 64, .theta = {8e6}, .window = front(1)},
    {.names = "phi persimmon nemotron glm4_moe glmasr_encoder", .window = front(0.5)},
    {.names = "gpt_neox", .theta = {1e4, "rotary_emb_base"},
     .window = {.place = Window::front, .fraction = 0.25, .fraction_key = "rotary_pct"}},
    {.names = "gpt_neox_japanese", .theta = {1e4, "rotary_emb_base"},
     .window = {.place = Window::front, .fraction_key = "rotary_pct"}},
    {.names = "minimax_m2", .architectures = "MiniMaxM2ForCausalLM", .head_dim = 128,
     .theta = {5e6}, .window = front_by_width("rotary_dim")},
    {.names = "minimax_m3_vl minimax_m3_vl_text minimax_m3_text", .head_dim = 128, .theta = {5e6},
     .window = front(1), .harmless_keys = "rotary_dim=64"},
    {.names = "minimax_m3", .head_dim = 128, .theta = {5e6},
     .window = front_by_width("rotary_dim")},
    {.names = "bailing_moe bailing_moe_v2", .window = front_by_width("rotary_dim")},
    {.names = "llada2_moe llada2_moe_veomni",
     .window = {.place = Window::front, .fraction = 0.5, .width_key = "rotary_dim"}},
    {.names = "dots3_note_audio_encoder", .window = front(0.5)},
    {.names = "nemotron3_5_transcribe_asr_audio", .window = front(0.5),
     .default_block = R"({"rope_theta": 1e4, "partial_rotary_factor": 0.5})"},
    {.names = "nemotron3_5_transcribe_word_timestamp", .window = front(1),
     .default_block = R"({"rope_theta": 1e4, "partial_rotary_factor": 0.5})"},
    {.names = "nemotron3_diarization_audio", .window = front(1)},
    {.names = "qwen", .hidden_key = "hidden_size n_embd", .head_dim_key = "kv_channels",
     .theta = {1e4, "rotary_emb_base rope_theta"},
     .window = {.place = Window::front, .fraction_key = "rotary_pct"},
     .own_scaling = qwen1_scaling},
    {.names = "moondream3", .inner_key = "config text", .sizes = {2048, 32, 24, 4096},
     .hidden_key = "dim", .length_key = "max_context", .theta = {1.5e6},
     .window = {.place = Window::front, .fraction_key = "", .width = 32}, .blocks = Blocks::none},

    // Adjacent pairs.
    {.names = "cohere", .pairing = adjacent, .sizes = {8192, 64, 40, 8192}, .theta = {5e5}},
    {.names = "ernie4_5", .pairing = adjacent, .head_dim = 128, .theta = {5e5}},
    {.names = "ernie4_5_moe blt_global_transformer blt_local_decoder blt_local_encoder",
     .pairing = adjacent, .theta = {5e5}},
    {.names = "blt_patcher", .pairing = adjacent},
    {.names = "helium", .pairing = adjacent, .head_dim = 128, .theta = {1e5}},
    {.names = "pe_audio_encoder pe_audio_video_encoder pe_video_encoder",
     .pairing = adjacent, .head_dim = 128, .theta = {2e4}},
    {.names = "glm glm4", .pairing = adjacent, .head_dim = 128, .window = front(0.5)},
    {.names = "moonshine", .pairing = adjacent,
     .layers_key = "decoder_num_hidden_layers num_hidden_layers", .window = front(0.9)},
    {.names = "moonshine_streaming", .pairing = adjacent, .window = front(1),
     .default_block = R"({"rope_theta": 1e4, "partial_rotary_factor": 0.8})"},
    {.names = "gptj codegen", .pairing = adjacent, .head_dim_key = "", .theta = {1e4, ""},
     .window = {.place = Window::front, .fraction_key = "", .width_key = "rotary_dim", .width = 64},
     .blocks = Blocks::none},
    {.names = "chatglm", .pairing = adjacent, .adjacent_key = "original_rope",
     .layers_key = "num_layers num_hidden_layers", .length_key = "seq_length",
     .head_dim_key = "kv_channels", .theta = {1e4, ""}, .window = fixed_front(0.5),
     .blocks = Blocks::none, .own_scaling = chatglm_scaling, .adjust = apply_rope_ratio,
     .variant = {.key = "position_encoding_2d", .family = &chatglm_1}},
};
// clang-format on

}  // namespace ropekit::detail::config
