// Families whose layers all rotate alike, on one axis.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "ropekit/read/json/families/formats.hpp"

namespace ropekit::detail::config {

inline void rotary_dim_key(Draft& d) { d.width.keys = {"rotary_dim"}; }

inline void dbrx(Draft& d) {
  d.finish = [](const SpecSource& source, Spec& spec) {
    if (source.states_theta()) return;
    spec.theta = source.draft["attn_config"]["rope_theta"].positive_or(spec.theta);
  };
}

inline void phi3(Draft& d) {
  d.schemes = "default longrope";
  d.rename_scheme = [](const Block& /*block*/, const std::string& name) {
    return name == "yarn" ? "longrope" : name;
  };
  d.original_length = 4096;
}

// LongRoPE with one gain for short sequences and one for long ones.
inline void read_two_gains(const SpecSource& source, Spec& spec) {
  if (!spec.scaling.holds<LongRope>()) return;
  if (const Field gain = source.block["attention_factor"]) {
    gain.doubt("but the gains are short_mscale and long_mscale");
  }
  auto scheme = read_scheme<LongRope>(source, spec);
  scheme.attention_factor = source.block["short_mscale"].positive();
  scheme.long_mscale = source.block["long_mscale"].positive();
  spec.scaling = scheme;
}

inline void phimoe(Draft& d) {
  d.schemes = "default longrope";
  d.scale = read_two_gains;
}

inline void phi3small(Draft& d) {
  d.theta.keys = {"rope_embedding_base"};
  d.idle({"rope_position_scale"});
  d.schemes = "default longrope";
  d.scale = [](const SpecSource& source, Spec& spec) {
    if (!spec.scaling.holds<Unscaled>()) return read_two_gains(source, spec);
    const double factor = source.draft["rope_position_scale"].positive_or(1);
    if (factor != 1) spec.scaling = Linear{factor};
  };
}

// The pairs span the head, and the first of them take the frequencies of rope_head_dim.
inline void k2_horizon(Draft& d) {
  d.finish = [](const SpecSource& source, Spec& spec) {
    const Field width = source.draft["rope_head_dim"];
    spec.rotary_dim = width.integer_or(spec.head_dim, 2, spec.head_dim);
    if (spec.rotary_dim == spec.head_dim) return;
    const Result<Plan> narrow = make_plan(spec);
    if (!narrow || narrow->max_length < max_sequence_length) {
      return width.refuse("even, and with this scheme the head's width", ErrorCode::unsupported);
    }
    Frequencies listed{.attention_factor = narrow->gain};
    for (int i = 0; i < spec.head_dim / 2; ++i) listed.inv_freq.push_back(narrow->inv_freq[i]);
    spec.scaling = listed;
    spec.rotary_dim = spec.head_dim;
  };
}

inline void grok(Draft& d) {
  d.read_no_block();
  d.idle({"beta_fast", "beta_slow"});
  d.scale = [](const SpecSource& source, Spec& spec) {
    const Field& config = source.draft.config;
    const Field type = config["rope_type"];
    if (!type || type.name() == "original") return;
    if (!is_among(type.name(), "yarn yarn_linear")) {
      return type.refuse("original or yarn", ErrorCode::unsupported);
    }
    spec.scaling = Yarn{
        .factor = config["scaling_factor"].positive(),
        .original_max_position_embeddings = config["original_max_position_embeddings"].length_or(0),
        .beta_fast = config["beta_fast"].positive_or(32),
        .beta_slow = config["beta_slow"].positive_or(1),
        .attention_factor = 1};
  };
  d.finish = [](const SpecSource& source, Spec& spec) {
    if (source.draft["rope_rotate_half_dims"].flag_or(false)) spec.rotary_dim = spec.head_dim / 2;
  };
}

inline void gpt_neox(Draft& d) {
  d.theta.keys = {"rotary_emb_base"};
  d.fraction.keys = {"rotary_pct"};
}

inline void qwen1(Draft& d) {
  d.hidden_size_keys = {"hidden_size", "n_embd"};
  d.head_dim.keys = {"kv_channels"};
  d.theta.keys = {"rotary_emb_base", "rope_theta"};
  d.fraction.keys = {"rotary_pct"};
  d.scale = [](const SpecSource& source, Spec& spec) {
    if (!spec.scaling.holds<Unscaled>() || !source.draft["use_dynamic_ntk"].flag_or(true)) return;
    spec.scaling = DynamicNtk{2, source.draft["seq_length"].length_or(0), /*doubling=*/true};
  };
}

inline void moondream3(Draft& d) {
  d.read_no_block();
  d.hidden_size_keys = {"dim"};
  d.length_keys = {"max_context"};
  d.fraction.keys = {};
  d.width = {32};
}

inline void gptj(Draft& d) {
  d.read_no_block();
  d.head_dim.keys = d.theta.keys = d.fraction.keys = {};
  d.width = {64, {"rotary_dim"}};
}

inline void chatglm(Draft& d) {
  if (d.is_on("position_encoding_2d") == true) {
    d.refuse("with position_encoding_2d, each half of a head has pairs of its own");
  }
  d.read_no_block();
  d.adjacent_flag = {"original_rope"};
  d.layer_count_keys = {"num_layers", "num_hidden_layers"};
  d.length_keys = {"seq_length"};
  d.head_dim.keys = {"kv_channels"};
  d.theta.keys = d.fraction.keys = {};

  // ChatGLM2's code divides the positions by rope_ratio, and later code multiplies theta by it.
  // Only one published model has the first kind, and no key names it.
  const auto has = [&](const char* key, double value) {
    return d[key] && number_in(d[key].json()) == value;
  };
  const double ratio = d["rope_ratio"].positive_or(1);
  if (ratio == 16 && has("hidden_size", 4096) && has("num_layers", 28)) {
    d.scale = [](const SpecSource& /*source*/, Spec& spec) { spec.scaling = Linear{16}; };
    return;
  }
  d.theta.otherwise = (Real(d.theta.otherwise) * ratio).value;
  // These are the ratios of ChatGLM3 and GLM-4. Only GLM-4 has 40 layers.
  if (ratio == 1 || ratio == 50 || ratio == 500 || ratio == 1e4 || has("num_layers", 40)) return;
  d["rope_ratio"].doubt(
      "which no published model of this size has. It multiplies theta in ChatGLM3 and divides the "
      "positions in ChatGLM2, so ignore it, and give --theta or --scaling");
}

// Its own YaRN has 0.07 for 0.1 in the gain, and takes the factor from the two lengths.
inline void telechat3(Draft& d) {
  d.rename_scheme = [](const Block& /*block*/, const std::string& name) {
    return name == "telechat3-yarn" ? "yarn" : name;
  };
  d.scale = [](const SpecSource& source, Spec& spec) {
    if (!source.block.type().is_named("telechat3-yarn")) return;
    auto yarn = read_scheme<Yarn>(source, spec);
    if (source.block["original_max_position_embeddings"]) {
      const Real length = static_cast<double>(source.draft.length());
      const Real ratio = length / static_cast<double>(yarn.original_max_position_embeddings);
      if (std::exchange(yarn.factor, ratio.value) != ratio.value) {
        source.block["factor"].doubt(
            message("but TeleChat3 takes the ratio of the two lengths, {}", ratio.value),
            Override::scaling);
      }
    }
    const auto gain = [&](double mscale) {
      return Scheme<Yarn>::magnitude(yarn.factor, Real(mscale) * 0.7);
    };
    if (yarn.attention_factor == 0) {
      const bool has_both = yarn.mscale > 0 && yarn.mscale_all_dim > 0;
      yarn.attention_factor =
          (has_both ? gain(yarn.mscale) / gain(yarn.mscale_all_dim) : gain(1)).value;
    }
    spec.scaling = yarn;
  };
}

// Only its sparse layers have an indexer. Older configs describe them in an object.
inline void minimax_m3_vl(Draft& d) {
  d.accept_number({"rotary_dim"}, 64);
  const Field sparse = d.config.peek("sparse_attention_config");
  const Field types = d["layer_types"];
  const Json indexed = "indexed_attention";
  if (types.is_list() ? std::count(types.json().begin(), types.json().end(), indexed) > 0
                      : static_cast<bool>(sparse.peek("sparse_attention_freq"))) {
    d.indexer = {sparse.peek("sparse_index_dim") | d.config.peek("index_head_dim")};
  }
}

inline constexpr std::string_view gpt_oss_block =
    R"({"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 4096,
        "truncate": false})";

// clang-format off
inline constexpr Family uniform_families[] = {
    // Llama's conventions.
    {.names = "llama llava llava_next llava_next_video vipllava video_llava llava_llama",
     .wrappers = "idefics3 smolvlm glmasr voxtral omniasr openvla ultravox multi_modality "
                 "sarashina2_vision speculators",
     .sizes = {4096, 32, 32, 2048}, .axes = mrope_if_given, .read = may_be_draft},
    {.names = "mistral ministral llava_mistral", .wrappers = "mistral3 idefics2",
     .sizes = {4096, 32, 32, 131072}},
    {.names = "qwen2 llava_qwen dots_ocr",
     .wrappers = "llava_onevision internvl qwen2_audio audioflamingo3 vibevoice_asr bagel "
                 "locateanything nvila nvila_lite pointsv1.5_chat",
     .sizes = {4096, 32, 32, 32768}, .axes = mrope_if_given, .read = may_be_draft},
    {.names = "mimo", .sizes = {4096, 32, 32, 32768}, .axes = mrope_if_given, .read = may_be_draft,
     .mtp = global_mtp},
    {.names = "granite granitemoe granitemoeshared",
     .wrappers = "granite_speech granite_speech_plus", .sizes = {4096, 32, 32, 2048}},
    {.names = "arcee aria aria_text chameleon cohere_asr_v2_encoder deepseek deepseek_ocr2 "
              "deepseek_ocr2_encoder deepseek_ocr2_text diffllama doge dots1 esmc eurobert "
              "falcon_h1 gradium_phonon_tts granite4_vision_text granite_docling_text hyperclovax "
              "idefics internlm internlm2 iquestloopcoder jais2 kyutai_speech_to_text "
              "lasr_encoder llama_bidirec mimi mimi_decoder mimi_encoder minicpm minicpmo "
              "minicpmv molmo moshi neucodec olmo olmo2 olmoe orion panguembedded pocket_tts "
              "pocket_tts_audio_tokenizer pocket_tts_audio_tokenizer_decoder "
              "pocket_tts_audio_tokenizer_encoder qwen2_moe sdar sdar_moe solar starcoder2 "
              "teleflm unlimited_ocr_text voxtral_realtime_text xcodec2 xverse"},
    {.names = "qwen3_moe", .axes = mrope_if_given, .read = may_be_draft},
    {.names = "qwen3 qwen3_asr_text",
     .wrappers = "lighton_ocr qianfan_ocr moss_transcribe_diarize qwen3_asr moss_audio",
     .sizes = {4096, 32, 32, 32768}, .head_dim = 128, .axes = mrope_if_given,
     .read = may_be_draft},
    {.names = "seed_oss cohere_asr_v2_decoder dia_decoder dia_encoder hrm_text internlm3 "
              "iquestcoder qwen3_omni_moe_talker_code_predictor",
     .head_dim = 128},
    {.names = "voxtral_realtime_encoder", .head_dim = 64},
    {.names = "timesfm2_5", .head_dim = 80},
    {.names = "jetmoe", .head_dim = 128,
     .read = [](Draft& d) { d.head_dim.keys = {"kv_channels", "head_dim"}; }},
    {.names = "gemma", .wrappers = "paligemma", .sizes = {3072, 16, 28, 8192}, .head_dim = 256},
    {.names = "gemma2 vaultgemma t5gemma t5_gemma_module", .sizes = {2304, 8, 26, 8192},
     .head_dim = 256},
    {.names = "bitnet csm csm_depth_decoder_model exaone evolla evollamodel flex_olmo",
     .theta = 5e5},
    {.names = "mixtral", .sizes = {4096, 32, 32, 131072}, .theta = 1e6},
    {.names = "emu3 emu3_text_model", .theta = 1e6},
    {.names = "hy_v3", .head_dim = 128, .theta = 11158840, .mtp = global_mtp},
    {.names = "muse_glimmer_assistant", .head_dim = 128, .theta = 5e5},
    {.names = "minicpm5_moe molmo3_text", .head_dim = 128, .theta = 5e6},
    {.names = "dbrx", .read = dbrx},
    {.names = "nanochat", .read = [](Draft& d) {
       // It rotates by the negative angle.
       d.finish = [](const SpecSource& /*source*/, Spec& spec) { spec.reversed = true; };
     }},
    {.names = "hunyuan_v1_dense hunyuan_v1_moe hunyuan", .read = [](Draft& d) {
       d.head_dim.keys = {"head_dim", "attention_head_dim"};
       hunyuan_scaling(d);
     }},
    {.names = "phimoe", .theta = 1e6, .read = phimoe},
    {.names = "nanbeige", .theta = 5e4},
    {.names = "nemotron_labs_diffusion", .sizes = {3072, 32, 26}, .head_dim = 128, .theta = 1e6},
    {.names = "step3_text", .wrappers = "step3_vl", .sizes = {7168, 64, 61}, .head_dim = 256,
     .theta = 5e5, .read = [](Draft& d) {
       d.length_keys = {"max_position_embedding", "max_position_embeddings"};
     }},
    {.names = "k2_horizon xllm", .read = k2_horizon},
    {.names = "telechat3", .sizes = {6144, 48, 64, 32768}, .head_dim = 128, .read = telechat3},
    {.names = "phi3small", .theta = 1e6, .read = phi3small},
    {.names = "grok-1", .classes = "Grok1ForCausalLM Grok1ModelForCausalLM", .head_dim = 128,
     .read = grok},

    // Scaled unless the config has a block.
    {.names = "gpt_oss", .head_dim = 64, .theta = 1.5e5, .block = gpt_oss_block},
    {.names = "openai_privacy_filter", .pairing = adjacent, .head_dim = 64, .theta = 1.5e5,
     .block = gpt_oss_block},
    {.names = "apertus apertus1p5_text", .theta = 1.2e7,
     .block = R"({"rope_type": "llama3", "rope_theta": 1.2e7, "factor": 8,
         "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192})"},
    {.names = "cwm", .head_dim = 128, .theta = 1e6,
     .block = R"({"rope_type": "llama3", "rope_theta": 1e6, "factor": 16,
         "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192})"},
    {.names = "higgs_audio_v2", .head_dim = 128,
     .block = R"({"rope_type": "llama3", "rope_theta": 5e5, "factor": 32,
         "low_freq_factor": 0.125, "high_freq_factor": 0.5,
         "original_max_position_embeddings": 1024})"},
    {.names = "ministral3", .head_dim = 128,
     .block = R"({"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
         "mscale_all_dim": 1, "original_max_position_embeddings": 16384})"},

    // Part of the head rotates.
    {.names = "phi3 phi3_v phi4mm phi4_multimodal", .sizes = {3072, 32, 32}, .dims = front(1),
     .read = phi3},
    {.names = "solar_open", .head_dim = 128, .theta = 1e6, .dims = front(1)},
    {.names = "stablelm stablelm_epoch", .dims = front(0.25),
     .read = [](Draft& d) { d.fraction.keys = {"partial_rotary_factor", "rope_pct"}; }},
    {.names = "param2moe", .head_dim = 64, .theta = 5e5, .dims = front(1), .mtp = global_mtp},
    {.names = "sarvam_moe", .head_dim = 64, .theta = 8e6, .dims = front(1), .mtp = global_mtp},
    {.names = "phi persimmon nemotron glmasr_encoder dots3_note_audio_encoder", .dims = front(0.5)},
    {.names = "glm4_moe", .dims = front(0.5), .mtp = global_mtp},
    {.names = "gpt_neox", .dims = front(0.25), .read = gpt_neox},
    {.names = "gpt_neox_japanese", .dims = front(1), .read = gpt_neox},
    {.names = "minimax_m2 minimax_m3", .classes = "MiniMaxM2ForCausalLM", .head_dim = 128,
     .theta = 5e6, .dims = front(1), .read = rotary_dim_key},
    {.names = "minimax_m3_vl minimax_m3_vl_text minimax_m3_text minimax_m3_mtp", .head_dim = 128,
     .theta = 5e6, .dims = front(1), .read = minimax_m3_vl},
    {.names = "bailing_moe bailing_moe_v2", .dims = front(1), .read = rotary_dim_key,
     .mtp = global_mtp},
    {.names = "llada2_moe llada2_moe_veomni", .dims = front(0.5), .read = rotary_dim_key},
    {.names = "nemotron3_5_transcribe_asr_audio", .dims = front(0.5),
     .block = R"({"rope_theta": 1e4, "partial_rotary_factor": 0.5})"},
    {.names = "nemotron3_5_transcribe_word_timestamp", .dims = front(1),
     .block = R"({"rope_theta": 1e4, "partial_rotary_factor": 0.5})"},
    {.names = "nemotron3_diarization_audio", .dims = front(1)},
    {.names = "qwen", .dims = front(1), .read = qwen1},
    {.names = "moondream3", .sizes = {2048, 32, 24, 4096}, .theta = 1.5e6, .dims = front(1),
     .read = moondream3},

    // Adjacent pairs.
    {.names = "cohere", .pairing = adjacent, .sizes = {8192, 64, 40, 8192}, .theta = 5e5},
    {.names = "ernie4_5", .pairing = adjacent, .head_dim = 128, .theta = 5e5},
    {.names = "ernie4_5_moe", .pairing = adjacent, .theta = 5e5, .mtp = global_mtp},
    {.names = "blt_global_transformer blt_local_decoder blt_local_encoder",
     .pairing = adjacent, .theta = 5e5},
    {.names = "blt_patcher", .pairing = adjacent},
    {.names = "helium", .pairing = adjacent, .head_dim = 128, .theta = 1e5},
    {.names = "pe_audio_encoder pe_audio_video_encoder pe_video_encoder",
     .pairing = adjacent, .head_dim = 128, .theta = 2e4},
    {.names = "glm glm4", .pairing = adjacent, .head_dim = 128, .dims = front(0.5)},
    {.names = "moonshine", .pairing = adjacent, .dims = front(0.9), .read = [](Draft& d) {
       d.layer_count_keys = {"decoder_num_hidden_layers", "num_hidden_layers"};
     }},
    {.names = "moonshine_streaming", .pairing = adjacent, .dims = front(1),
     .block = R"({"rope_theta": 1e4, "partial_rotary_factor": 0.8})"},
    {.names = "gptj codegen", .pairing = adjacent, .dims = front(1), .read = gptj},
    {.names = "chatglm", .pairing = adjacent, .dims = front(0.5), .read = chatglm},

    // No plan can describe these.
    {.names = "falcon_perception", .refusal = "half of each head has learned frequencies"},
    {.names = "interns1_pro interns1_pro_text",
     .refusal = "its FoPE mixes cos and sin with learned weights for each head"},
    {.names = "pangupromoe", .classes = "PanguProMoEV2ForCausalLM",
     .refusal = "vLLM runs it with a theta that its config contradicts; write a Spec"},
    {.names = "blt", .refusal = "it is four models; give the config of one, such as global_config"},
    {.names = "qwen2_5_omni_dit", .refusal = "only its first head rotates"},
};
// clang-format on

}  // namespace ropekit::detail::config
