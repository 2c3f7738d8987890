// Models that transformers lacks. Expected values are from their own code, or from vLLM's or
// SGLang's, worked by hand.
#include "configs.hpp"
#include "support/checks.hpp"

using namespace configs;
using namespace ropekit;

namespace {

Model native(const std::string& keys) {
  auto model = parse(R"({"dim": 1024, "n_layers": 4, "n_heads": 8)" + keys + "}");
  REQUIRE_OK(model);
  return *std::move(model);
}

}  // namespace

TEST_CASE("models with their own code") {
  const struct {
    const char *type, *keys, *layers;
    int layer;
    const char* shape;
    double theta;
  } cases[] = {
      {"internlm2", R"("rope_theta": 1e6)", "00000000", 0, "half 0+128/128", 1e6},
      {"chatglm", R"("kv_channels": 128, "rope_ratio": 50)", "00000000", 0, "adjacent 0+64/128",
       5e5},
      {"chatglm", R"("original_rope": false)", "00000000", 0, "half 0+64/128", 1e4},
      {"qwen", R"("rotary_emb_base": 500, "rotary_pct": 0.5, "use_dynamic_ntk": false)", "00000000",
       0, "half 0+64/128", 500},
      {"stablelm_epoch", R"("rope_pct": 0.5)", "00000000", 0, "half 0+64/128", 1e4},
      {"phi3small", R"("rope_embedding_base": 300)", "00000000", 0, "half 0+128/128", 300},
      {"grok-1", R"("rope_rotate_half_dims": true)", "00000000", 0, "half 0+64/128", 1e4},
      {"bailing_moe", R"("rotary_dim": 32)", "00000000", 0, "half 0+32/128", 1e4},
      {"llada2_moe", R"("rotary_dim": 32)", "00000000", 0, "half 0+32/128", 1e4},
      {"minimax_m3", R"("rotary_dim": 64)", "00000000", 0, "half 0+64/128", 5e6},
      {"k3_dspark", "", "00000000", 0, "adjacent 128+64/192", 5e4},
      {"dbrx", R"("attn_config": {"rope_theta": 5e5})", "00000000", 0, "half 0+128/128", 5e5},
      {"step3_text", "", "00000000", 0, "half 0+256/256", 5e5},
      {"nemotron-nas", R"("num_hidden_layers": 2, "position_embedding_type": "mistral_yarn",
          "block_configs": [{"attention": {"no_op": true}}, {"attention": {}}])",
       "-0", 1, "adjacent 0+128/128", 1e4},
      {"domyn_edge", R"("num_hidden_layers": 2, "position_layers": ["nope", "rope"])", "-0", 1,
       "half 0+128/128", 1e4},
      {"ricursive", "", "0000-000", 0, "half 0+128/128", 1e4},
      {"smallthinker", R"("num_hidden_layers": 2, "rope_layout": [0, 1])", "-0", 1,
       "half 0+128/128", 1e4},
      {"plamo3", R"("sliding_window_pattern": 4, "rope_local_theta": 70)", "00010001", 0,
       "half 0+128/128", 70},
      {"mimo_v2", R"("num_hidden_layers": 2, "hybrid_layer_pattern": [0, 1], "rope_theta": 5e6,
          "swa_head_dim": 192, "swa_rope_theta": 70, "partial_rotary_factor": 0.334)",
       "01", 1, "half 0+64/192", 70},
      {"minimax_text_01", R"("num_hidden_layers": 2, "attn_type_list": [0, 1], "rotary_dim": 64)",
       "-0", 1, "half 0+64/128", 1e4},
      {"minicpm_sala", R"("num_hidden_layers": 2, "mixer_types": ["minicpm4", "lightning-attn"],
          "attn_use_rope": false, "lightning_head_dim": 64)",
       "-0", 1, "half 0+64/64", 1e4},
      {"iquest_q1", R"("num_hybrid_layers_block": 1, "swa_rope_theta": 70, "no_rope_layers": [7])",
       "0011100-", 2, "half 0+32/128", 70},
      {"pangu_ultra_moe", R"("attention_qk_dim": 96, "attention_qk_rope_dim": 32)", "00000000", 0,
       "adjacent 96+32/128", 1e4},
      {"dots3_note", "", "00111011", 2, "adjacent 192+64/256", 5e4},
      {"ernie5_5_moe", R"("num_hidden_layers": 2, "compress_ratios": [4, -2], "head_dim": 512,
          "qk_rope_head_dim": 64, "hybrid_mla_qk_rope_head_dim": 32)",
       "01", 0, "adjacent 448+64/512", 1.6e5},
      {"deepseek_v2", R"("use_mla": false)", "00000000", 0, "half 0+128/128", 1e4},
      {"kimi_vl", R"("text_config": {"num_hidden_layers": 1, "rope_theta": 8e5})", "0", 0,
       "adjacent 128+64/192", 8e5},
      {"moondream3", R"("config": {"text": {"n_layers": 1}})", "0", 0, "half 0+32/64", 1.5e6},

      // The class decides where the type is generic, shared or new.
      {"mixtral", R"("architectures": ["MiniMaxM2ForCausalLM"], "rotary_dim": 64)", "00000000", 0,
       "half 0+64/128", 5e6},
      {"custom", R"("architectures": ["DeepseekV3ForCausalLM"])", "00000000", 0,
       "adjacent 128+64/192", 1e4},

      // Drafts.
      {"speculators", R"("transformer_layer_config": {"num_hidden_layers": 1, "rope_theta": 70})",
       "0", 0, "half 0+128/128", 70},
      {"llama", R"("kv_lora_rank": 512, "qk_nope_head_dim": 64, "qk_rope_head_dim": 32)",
       "00000000", 0, "adjacent 64+32/96", 1e4},
      {"qwen3", R"("architectures": ["DFlash2DraftModel"], "no_rope_layers": [1])", "0-000000", 0,
       "half 0+128/128", 1e4},

      // Embedding models.
      {"nomic_bert", R"("rotary_emb_base": 70, "rotary_emb_fraction": 0.5,
          "rotary_emb_interleaved": true)",
       "00000000", 0, "adjacent 0+64/128", 70},
      {"xlm-roberta", R"("position_embedding_type": "rotary")", "00000000", 0, "half 0+128/128",
       2e4}};
  for (const auto& [type, keys, layers, layer, shape, theta] : cases) {
    INFO(type << ": " << keys);
    const Model model = load(type, keys);
    CHECK(pattern(model) == layers);
    CHECK(shape_of(*model.layer(layer)) == shape);
    CHECK(has_theta(*model.layer(layer), theta));
  }
  CHECK(pattern(load("baichuan", R"("hidden_size": 5120)")) == "--------");
  CHECK(plan("qwen3", R"("rope_parameters": {"mrope_section": [24, 20, 20]})").axis_count == 3);
  const Plan ling = plan("bailing_moe_v3_vl", R"("layer_group_size": 1,
      "rope_parameters": {"mrope_section": [12, 10, 10]})");
  CHECK((ling.axis[18] == 1 && ling.axis[19] == 2 && ling.axis[20] == 0));
}

TEST_CASE("scalings with keys of their own") {
  // Qwen 1's alpha goes 1, 3, 7 as the length doubles.
  const Model qwen = load("qwen", R"("seq_length": 2048)");
  CHECK(has_theta(*qwen.plan(0, 2048), 1e4));
  CHECK(has_theta(*qwen.plan(0, 2049), 1e4 * std::pow(3.0L, 128.0L / 126)));
  CHECK(has_theta(*qwen.plan(0, 8192), 1e4 * std::pow(7.0L, 128.0L / 126)));

  CHECK(has_theta(plan("new", R"("rope_scaling": {"type": "ntk", "factor": 8})"), 8e4,
                  std::pow(8.0L, 2.0L / 128)));
  CHECK(has_theta(*load("nomic_bert", R"("rotary_scaling_factor": 2)").plan(0, 4096),
                  1e3 * std::pow(3.0L, 128.0L / 126)));

  const Model molmo = load("molmo2_text", R"("rope_scaling_layers": [1],
      "rope_scaling": {"rope_type": "linear", "factor": 2})");
  CHECK((has_theta(*molmo.layer(0), 1e4) && has_theta(*molmo.layer(1), 1e4, 2)));

  CHECK(has_theta(plan("chatglm", R"("hidden_size": 4096, "num_layers": 28, "kv_channels": 128,
      "rope_ratio": 16)"),
                  1e4, 16));

  const Plan horizon = plan("k2_horizon", R"("rope_head_dim": 64)");
  CHECK(horizon.rotary_dim == 128);
  CHECK((near(horizon.inv_freq[16], 0.01) && horizon.inv_freq[32] == 0));
}

TEST_CASE("native formats") {
  const std::string yarn = R"(, "rope_theta": 1e6,
      "yarn": {"factor": 16, "original_max_position_embeddings": 16384, "alpha": 1, "beta": 32)";
  const Plan mistral = *native(yarn + "}").layer(0);
  CHECK(shape_of(mistral) == "adjacent 0+128/128");
  CHECK(near(mistral.inv_freq[63], std::pow(1e6L, -126.0L / 128) / 16));
  CHECK(near(mistral.gain, 1 + 0.1L * std::log(16.0L)));
  CHECK(native(yarn + R"(, "apply_scale": false})").layer(0)->gain == 1);
  const Plan latent = *native(yarn + R"(}, "qk_nope_head_dim": 128)").layer(0);
  CHECK((latent.gain == 1 && near(latent.softmax_multiplier, mistral.gain * mistral.gain)));

  CHECK(pattern(native(R"(, "nope_layer_interval": 2)")) == "0-0-");
  const auto refusal = [](const std::string& keys) {
    return parse(R"({"dim": 1024, "n_layers": 4, "n_heads": 8, )" + keys + "}");
  };
  CHECK_REFUSED(invalid_config, "Mixtral", refusal(R"("moe": {"num_experts": 8})"));
  CHECK_REFUSED(invalid_config, "DeepSeek",
                refusal(R"("qk_nope_head_dim": 128, "n_routed_experts": 8)"));

  const auto original = parse(R"({"num_hidden_layers": 8, "head_dim": 64, "rope_theta": 150000,
      "initial_context_length": 4096, "rope_scaling_factor": 32, "rope_ntk_alpha": 1,
      "rope_ntk_beta": 32})");
  REQUIRE_OK(original);
  CHECK(original->warnings.empty());
  CHECK(fingerprint(*original->layer(0)) == fingerprint(plan("gpt_oss")));
}

TEST_CASE("the size of Meta's model tells its factor") {
  const auto meta = [](int dim, int layers, const LoadOptions& options = {}) {
    const nlohmann::json params{{"dim", dim},
                                {"n_layers", layers},
                                {"n_heads", dim / 128},
                                {"rope_theta", 5e5},
                                {"use_scaled_rope", true}};
    return parse(params.dump(), options);
  };
  const auto is_slowed = [](const Result<Model>& model, long double factor) {
    return near(model->layer(0)->inv_freq[63], std::pow(5e5L, -126.0L / 128) / factor);
  };
  CHECK((is_slowed(meta(2048, 16), 32) && is_slowed(meta(3072, 28), 32)));
  CHECK((is_slowed(meta(4096, 32), 8) && is_slowed(meta(8192, 80), 8)));
  CHECK(is_slowed(meta(16384, 126), 8));
  CHECK_REFUSED(invalid_config, "use_scaled_rope", meta(2048, 32));
  CHECK(is_slowed(meta(2048, 32, {.scaling = Llama3{.factor = 4}}), 4));
  CHECK(is_slowed(meta(2048, 32, {.policy = Policy::lenient}), 8));
}

TEST_CASE(
    "Mistral Large 4 as transformers saves it must say that its frequencies are not learned") {
  const std::string saved =
      R"({"model_type": "mistral_large4", "num_hidden_layers": 1, "no_rope_layers": [1])";
  CHECK_REFUSED(invalid_config, "rotary_emb.alpha", parse(saved + "}"));
  CHECK(parse(saved + R"(, "lerope": false})"));
}

TEST_CASE("what no plan can describe is refused with its reason") {
  const char* const cases[][3] = {
      {"chatglm", R"("position_encoding_2d": true)", "each half"},
      {"nomic_bert", R"("rotary_emb_scale_base": 512)", "xPos"},
      {"mistral_large4", R"("lerope": true)", "weights"},
      {"wav2vec2-bert", R"("position_embeddings_type": "rotary")", "projections"},
      {"xlm-roberta", "", "no RoPE"}};
  for (const auto& [type, keys, words] : cases) {
    CHECK_REFUSED(unsupported, words, parse(text(type, keys)));
  }
  CHECK_REFUSED(unsupported, "class of diffusers",
                parse(R"({"_class_name": "NewDiT", "rope_theta": 1e4, "num_layers": 2})"));
  CHECK_REFUSED(unsupported, "needs its _class_name",
                parse(R"({"axes_dims_rope": [16, 56, 56], "head_dim": 128, "num_layers": 2})"));
}

TEST_CASE("Pixtral's tower gives rows the even frequencies, and columns the odd") {
  const Model model = load("llava", R"("text_config": {"model_type": "mistral"},
      "vision_config": {"model_type": "pixtral", "head_dim": 64})");
  const Plan tower = *make_plan(model.vision.value());
  for (int i = 0; i < 16; ++i) {
    CHECK((tower.axis[i] == 0 && near(tower.inv_freq[i], std::pow(1e4L, -4.0L * i / 64))));
    CHECK((tower.axis[16 + i] == 1 &&
           near(tower.inv_freq[16 + i], std::pow(1e4L, -(4.0L * i + 2) / 64))));
  }
}
