// What good configs mean. Expected values are formulas, or what transformers' models do.
#include <set>

#include "configs.hpp"

using namespace configs;
using namespace ropekit;

namespace {

const std::string linear8 = R"("rope_scaling": {"rope_type": "linear", "factor": 8})";

std::string yarn(const std::string& keys) {
  return R"("rope_scaling": {"rope_type": "yarn", )" + keys + "}";
}

std::string longrope(const std::string& type, const std::string& keys = "") {
  return R"("max_position_embeddings": 131072, "rope_scaling": {)" + keys + R"("type": ")" + type +
         R"(", "short_factor": )" + repeated("1", 64) + R"(, "long_factor": )" + repeated("4", 64) +
         "}";
}

// Whether the plan is YaRN with a ramp between these two pairs.
bool has_ramp(const Plan& plan, long double theta, long double factor, long double first,
              long double last) {
  for (int i = 0; i < plan.rotary_dim / 2; ++i) {
    const long double ramp = std::clamp((i - first) / (last - first), 0.0L, 1.0L);
    const long double unscaled = std::pow(theta, -2.0L * i / plan.rotary_dim);
    // The bounds are given to five digits.
    if (!near(plan.inv_freq[i], unscaled * (1 - ramp + ramp / factor), 1e-4L)) return false;
  }
  return true;
}

std::string axes_of(const Plan& plan) {
  std::string letters;
  for (int i = 0; i < plan.rotary_dim / 2; ++i) letters += "THW"[plan.axis[i]];
  return letters;
}

std::string times(int count, const std::string& part) {
  return count == 0 ? "" : part + times(count - 1, part);
}

}  // namespace

TEST_CASE("scaling reaches every layer, stage and wrapper") {
  const std::string keys = R"("head_dim": 64, "rope_theta": 5e5, "rope_scaling": {
      "rope_type": "llama3", "factor": 32, "low_freq_factor": 1, "high_freq_factor": 4,
      "original_max_position_embeddings": 8192})";
  for (const Model& model :
       {load("llama", keys), load("llava", R"("text_config": )" + text("llama", keys))}) {
    for (int i = 0; i < 8; ++i) CHECK(near(model.layer(i)->inv_freq[31], 9.4183e-8, 1e-5));
    CHECK(near(model.stage(4, 8)->layer(5)->inv_freq[31], 9.4183e-8, 1e-5));
  }
}

TEST_CASE("a wrapper may hold its tower's RoPE keys, and restate its text model's") {
  const std::string keys =
      R"("vision_rope_theta": 100, "rope_traditional": false, "text_config": )";
  CHECK(near(plan("llava", keys + text("llama", R"("rope_theta": 1e6)")).inv_freq[32], 0.001));
}

TEST_CASE("keys are found under each spelling and in each place") {
  const auto nested =
      parse(R"({"model_type": "llava", "text_config": {"rope_parameters": {"rope_theta": 1e6}}})");
  CHECK(near(nested->layer(0)->inv_freq[32], 0.001));
  for (const std::string type : {R"("type": "linear")", R"("rope_type": "LINEAR")",
                                 R"("type": "linear", "rope_type": "linear")"}) {
    for (const std::string block : {R"("rope_scaling": {)", R"("rope_parameters": {)"}) {
      CHECK(has_theta(plan("qwen3", block + type + R"(, "factor": 2})"), 1e4, 2));
    }
  }
  CHECK(
      plan("qwen2_vl", R"("rope_scaling": {"type": "mrope", "rope_type": "default"})").axis_count ==
      3);
  CHECK(has_theta(plan("llama", R"("rope_scaling": {}, "rope_parameters": {"rope_theta": 7})"), 7));
  for (const std::string key :
       {"thinker_config", "vlm_config", "decoder", "llm_config", "language_config"}) {
    CHECK(plan("wrapper", '"' + key + R"(": {"text_config": )" + text("cohere") + "}").pairing ==
          Pairing::adjacent);
  }
  CHECK(plan("qwen2_vl", R"("text_config": )" + text("qwen2")).axis_count == 3);
  CHECK(plan("glm46v", R"("text_config": )" + text("glm4v_moe_text")).pairing == Pairing::half);
  CHECK(plan("paligemma", R"("text_config": {})").head_dim == 256);
}

TEST_CASE("numbers may be integers, floats or strings, and null is absent") {
  for (const std::string factor : {"8", "8.0", "\"8\"", "\" 0.8e1 \""}) {
    CHECK(has_theta(
        plan("llama", R"("rope_scaling": {"type": "linear", "factor": )" + factor + "}"), 1e4, 8));
  }
  CHECK(has_theta(plan("llama", R"("rope_scaling": null, "head_dim": null)"), 1e4));
  CHECK(fingerprint(
            plan("llama", yarn(R"("factor": 4, "original_max_position_embeddings": 8192.0)"))) ==
        fingerprint(plan("llama", yarn(R"("factor": null, "original_max_position_embeddings": 8192,
                                         "beta_fast": 0, "beta_slow": null)"))));
}

TEST_CASE("the YaRN ramp") {
  const auto ramp = [](const std::string& theta, const std::string& keys) {
    return plan("llama", R"("head_dim": 64, "rope_theta": )" + theta + "," +
                             yarn(R"("factor": 2, )" + keys));
  };
  const std::string original = R"("original_max_position_embeddings": )";
  CHECK(has_ramp(ramp("150000", original + "4096"), 150000, 2, 8, 18));
  CHECK(has_ramp(ramp("150000", original + R"(4096, "truncate": false)"), 150000, 2, 8.0928,
                 17.3980));
  CHECK(has_ramp(ramp("1e4", original + "131072"), 1e4, 2, 22, 35));
}

TEST_CASE("the YaRN gain is apart from the softmax multiplier") {
  const std::string both = yarn(R"("factor": 40, "mscale": 1, "mscale_all_dim": 1)");
  CHECK(plan("deepseek_v3", both).gain == 1);
  CHECK(near(plan("deepseek_v3", both).softmax_multiplier, 1.87385, 1e-5));
  CHECK(plan("llama", both).softmax_multiplier == 1);
  CHECK(near(plan("deepseek_v3", yarn(R"("factor": 40)")).gain, 1.36889, 1e-5));
  CHECK(plan("deepseek_v3", yarn(R"("factor": 40)")).softmax_multiplier == 1);
  CHECK(plan("llama", yarn(R"("factor": 40, "attention_factor": 1.25)")).gain == 1.25);
}

TEST_CASE("LongRoPE switches after the original length") {
  for (const std::string type : {"longrope", "su", "yarn"}) {
    const Model model = load("phi3", longrope(type));
    CHECK(model.max_length() == 4096);
    CHECK(has_theta(*model.at_length(4096)->layer(0), 1e4));
    CHECK(has_theta(*model.at_length(4097)->layer(0), 1e4, 4));
    CHECK(near(model.layer(0)->gain, 1.19024, 1e-5));
    CHECK(near(model.at_length(4097)->layer(0)->gain, 1.19024, 1e-5));
  }
  CHECK(has_theta(plan("phi3", longrope("su"), {.sequence_length = 5000}), 1e4, 4));
  const Model moe = load("phimoe", longrope("longrope", R"("short_mscale": 1.1, "long_mscale": 1.3,
      "original_max_position_embeddings": 4096, )"));
  CHECK(moe.layer(0)->gain == 1.1);
  CHECK(moe.at_length(4097)->layer(0)->gain == 1.3);
  CHECK(has_theta(*moe.at_length(4097)->layer(0), 1e6, 4));
}

TEST_CASE("dynamic NTK keeps no state, and alpha is fixed") {
  const Model model = load("llama", R"("max_position_embeddings": 4096,
      "rope_scaling": {"type": "dynamic", "factor": 2})");
  CHECK(near(std::pow(model.at_length(8192)->layer(0)->inv_freq[32], -2), 30527.74, 1e-6));
  CHECK(has_theta(*model.at_length(1024)->layer(0), 1e4));
  const Model hunyuan = load("hunyuan_v1_dense", R"("rope_scaling": {"type": "dynamic",
      "alpha": 1000, "factor": 1, "beta_fast": 32, "mscale": 1})");
  CHECK(near(std::pow(hunyuan.at_length(1 << 20)->layer(0)->inv_freq[32], -2), 11158840, 1e-7));
}

TEST_CASE("the window") {
  for (const Plan& partial : {plan("minimax_m2", R"("rotary_dim": 64, "rope_theta": 1e4)"),
                              plan("phi3", R"("partial_rotary_factor": 0.5)"),
                              plan("gpt_neox", R"("rotary_pct": 0.5)"), plan("glm4_moe")}) {
    CHECK((partial.head_dim == 128 && partial.rotary_dim == 64 && partial.rotary_offset == 0));
    CHECK(partial.pairing == Pairing::half);
    CHECK(has_theta(partial, 1e4));
  }
  const Plan proportional = plan(
      "llama", R"("rope_parameters": {"rope_type": "proportional", "partial_rotary_factor": 0.5})");
  CHECK(proportional.rotary_dim == 128);
  CHECK(near(proportional.inv_freq[31], std::pow(1e4L, -62.0L / 128)));
  CHECK(proportional.inv_freq[32] == 0);

  const Plan latent = plan("deepseek_v3", R"("head_dim": 64)");
  CHECK((latent.head_dim == 192 && latent.rotary_offset == 128 && latent.rotary_dim == 64));
  const Plan back = plan("deepseek_v4");
  CHECK((back.head_dim == 512 && back.rotary_offset == 448 && back.rotary_dim == 64));
  CHECK(plan("zamba2", R"("use_mem_rope": true, "layers_block_type": ["hybrid"])").head_dim == 256);
  CHECK(plan("jetmoe", R"("kv_channels": 32)").head_dim == 32);
}

TEST_CASE("pairing and direction follow the family") {
  CHECK(plan("llama").pairing == Pairing::half);
  CHECK(plan("gptj").pairing == Pairing::adjacent);
  CHECK(plan("llama", "", {.pairing = Pairing::adjacent}).pairing == Pairing::adjacent);
  CHECK(plan("deepseek_v3").pairing == Pairing::adjacent);
  CHECK(plan("deepseek_v3", R"("rope_interleave": false)").pairing == Pairing::half);
  CHECK(plan("hy_v4").pairing == Pairing::adjacent);
  CHECK(plan("qwen3", R"("is_neox_style": false)").pairing == Pairing::adjacent);
  CHECK(has_theta(plan("nanochat"), 1e4, -1));
}

TEST_CASE("local and global layers") {
  const Model gemma =
      load("gemma3_text", R"("rope_theta": 1e6, "rope_local_base_freq": 1e4, )" + linear8);
  CHECK(pattern(gemma) == "00000100");
  CHECK(has_theta(*gemma.layer(5), 1e6, 8));
  CHECK(has_theta(*gemma.layer(0), 1e4));

  const Model olmo = load("olmo3", R"("rope_theta": 2e5, )" + linear8);
  CHECK(has_theta(*olmo.layer(3), 2e5, 8));
  CHECK(has_theta(*olmo.layer(2), 2e5));
  CHECK(load("olmo3").plans().size() == 1);

  const Model bert = load("modernbert", R"("local_rope_theta": 50, )" + linear8);
  CHECK(has_theta(*bert.layer(3), 1.6e5, 8));
  CHECK(has_theta(*bert.layer(4), 50, 8));

  const Model step = load("step3p5", R"("num_hidden_layers": 2, "rope_theta": [30, 40, 50],
      "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
      "partial_rotary_factors": [1, 0.5, 1], )" +
                                         linear8);
  CHECK(has_theta(*step.layer(0), 30));
  CHECK(has_theta(*step.layer(1), 40, 8));
  CHECK(step.layer(1)->rotary_dim == 64);

  const Model alike = load("step3p5", R"("num_hidden_layers": 4, "rope_theta": [30, 30, 40, 40],
      "partial_rotary_factors": [1, 1, 1, 0.5])");
  CHECK(pattern(alike) == "0012");
  CHECK(has_theta(*alike.layer(2), 40));
  CHECK(alike.layer(3)->rotary_dim == 64);

  const Model ling = load("bailing_hybrid", R"("architectures": ["BailingMoeV2_5ForCausalLM"],
      "layer_group_size": 4, "partial_rotary_factor": 0.5, "rope_theta": 50)");
  CHECK(pattern(ling) == "00010001");
  const Plan linear = *ling.plan(0);
  CHECK((linear.head_dim == 128 && linear.rotary_offset == 0 && linear.rotary_dim == 64));
  CHECK((linear.pairing == Pairing::half && has_theta(linear, 50)));
  CHECK((ling.layer(3)->rotary_offset == 128 && ling.layer(3)->pairing == Pairing::adjacent));

  const Model v4 = load("deepseek_v4", R"("num_hidden_layers": 2, "compress_ratios": [0, 4, 0], )" +
                                           yarn(R"("factor": 16)"));
  CHECK(has_theta(*v4.layer(0), 1e4));
  CHECK(near(v4.layer(1)->inv_freq[31], std::pow(1.6e5L, -62.0L / 64) / 16));
  CHECK(v4.layer(1)->gain == 1);

  CHECK(load("gemma4_text").layer(7)->head_dim == 512);
  const Model own = load("gemma4_text", R"("per_layer_config": {"05": {"head_dim": 64}})");
  CHECK((own.layer(5)->head_dim == 64 && own.layer(7)->head_dim == 256));
}

TEST_CASE("which layers rotate") {
  const char* const cases[][3] = {
      {"smollm3", R"("num_hidden_layers": 4, "no_rope_layers": [1, 1, 1, 0])", "000-"},
      {"smollm3", R"("no_rope_layer_interval": 3)", "00-00-00"},
      {"llama4_text", R"("no_rope_layers": [])", "000-000-"},
      {"llama4_text", R"("nope_layer_interval": 2)", "0-0-0-0-"},
      {"wav2vec2-bert", R"("rotary_embedding_base": 1e4)", "--------"},
      {"mistral_large4", R"("num_hidden_layers": 3, "nope_layer_flags": [true, false, false])",
       "-00"},
      {"bailing_hybrid", R"("layer_group_size": 4, "short_conv_kernel_size": 4)", "---0---0"},
      {"bailing_hybrid", R"("layer_group_size": 4, "linear_rope": false)", "---0---0"},
      {"bailing_hybrid", R"("use_mla_nope": true)", "--------"},
      {"muse_glimmer_text", R"("num_hidden_layers": 6)", "0-000-"},
      {"granite_swa", R"("num_hidden_layers": 4, "layer_rope_theta": [10, 0, 20, 10])", "0-10"},
      {"mllama_text_model", R"("cross_attention_layers": [1, 6])", "0-0000-0"},
      {"exaone4", R"("sliding_window_pattern": "LLG")", "00-00-00"},
      {"exaone4", R"("sliding_window": null)", "00000000"},
      {"cohere2_moe", R"("first_k_dense_replace": 2)", "00000-00"},
      {"cohere2_moe", R"("first_k_dense_replace": 2, "prefix_dense_sliding_window_pattern": 2)",
       "0-000-00"},
      {"modernbert", R"("global_attn_every_n_layers": 2)", "01010101"},
      {"mimo_v2_flash", "", "01111011"},
      {"neomme", "", "00000101"},
      {"minimax", "", "0-0-0-0-"},
      {"lfm2", R"("full_attn_idxs": [2, 5])", "--0--0--"},
      {"bamba", R"("attn_layer_indices": [7])", "-------0"},
      {"recurrent_gemma", R"("block_types": ["attention", "recurrent"])", "0-0-0-0-"},
      {"qwen3_next", R"("full_attention_interval": 2)", "-0-0-0-0"},
      {"olmo_hybrid", R"("num_hidden_layers": 3)", "--0"},
      {"olmo_hybrid", R"("rope_parameters": {"rope_theta": null})", "--------"},
      {"falcon", R"("alibi": true)", "--------"},
      {"esm", "", "--------"},
      {"esm", R"("position_embedding_type": "rotary")", "00000000"},
      {"granitemoehybrid", R"("num_hidden_layers": 2, "position_embedding_type": "rope",
          "layer_types": ["mamba", "attention"])",
       "-0"},
      {"zamba2", R"("use_mem_rope": true)", "------0-"},
      {"jamba", R"("rope_theta": 1e4)", "--------"},
      {"kimi_linear", R"("qk_rope_head_dim": 64, "mla_use_nope": true)", "--------"},
      {"nemotron_h", R"("hybrid_override_pattern": "M*M")", "---"}};
  for (const auto& [type, keys, expected] : cases) {
    INFO(type << ": " << keys);
    CHECK(pattern(load(type, keys)) == expected);
  }
  CHECK(load("smollm3").layer(3)->rotary_dim == 0);
}

TEST_CASE("a layer that does not rotate has the model's head_dim, and its old fingerprint") {
  const Model model = load("smollm3");
  CHECK((model.plan(3)->head_dim == 128 && model.plan(3, 9000)->head_dim == 128));
  CHECK(model.at_length(9000)->layer(3)->head_dim == 128);
  CHECK(fingerprint(*model.layer(3)) == fingerprint(no_rope));
  // Here the global layers have another width than those that rotate.
  const Model wider = load("gemma4_text", R"("rope_parameters":
      {"sliding_attention": {"rope_theta": 1e4}, "full_attention": null})");
  CHECK(wider.layer(5)->head_dim == no_rope.head_dim);
}

TEST_CASE("dual chunks end the plan, and no longer one exists") {
  const std::string chunks = R"("dual_chunk_attention_config":
      {"chunk_size": 262144, "local_size": 8192, "original_max_position_embeddings": 262144})";
  const Model model = load("qwen2", chunks);
  CHECK((model.max_length() == 262144 && has_theta(*model.plan(0, 262144), 1e4)));
  CHECK(contains(model.plan(0, 262145).error().message, "no plan serves more than 262144"));
  CHECK_FALSE(model.at_length(262145));
  CHECK(load("qwen2", chunks, {.ignore = {"dual_chunk_attention_config"}}).at_length(1 << 20));
}

TEST_CASE("axis layouts") {
  const std::string sections = yarn(R"("factor": 4, "mrope_section": [24, 20, 20])");
  CHECK(axes_of(plan("qwen3_vl", sections)) == times(20, "THW") + "TTTT");
  CHECK(axes_of(plan("qwen2_vl", sections)) == times(24, "T") + times(20, "H") + times(20, "W"));
  CHECK(near(plan("qwen3_vl", sections).gain, 1 + 0.1L * std::log(4.0L)));
  CHECK(axes_of(plan("qwen3_vl", R"("rope_scaling": {"mrope_section": [1, 2, 1]})")) ==
        "THWTH" + times(59, "T"));
  CHECK(axes_of(plan("ernie4_5_vl_moe")) == times(22, "HW") + times(20, "T"));
  CHECK(has_theta(plan("ernie4_5_vl_moe"), 5e5));
  CHECK(axes_of(plan("neomme")) == times(16, "TH"));

  const auto compass = parse(text("cohere_compass", R"("num_hidden_layers": 2,
      "layer_types": ["sliding_attention", "full_attention"],
      "rope_parameters": {"sliding_attention": {"rope_theta": 1e4}, "full_attention": null})"));
  CHECK(pattern(*compass) == "0-");
  CHECK(axes_of(*compass->layer(0)) == times(20, "THW") + "TTTT");
  CHECK(has_theta(*compass->layer(0), 1e4));
}

TEST_CASE("vision-language models bring their rules and their tower") {
  const Model qwen2 = load("qwen2_vl", R"("vision_config": {"hidden_size": 3584})");
  CHECK(qwen2.multimodal->video_time == VideoTime::frame_index);
  CHECK((qwen2.multimodal->image_token_id == 151655 && qwen2.multimodal->video_token_id == 151656));
  CHECK(qwen2.vision->head_dim == 80);
  const Plan tower = *make_plan(*qwen2.vision);
  CHECK((tower.axis[19] == 0 && tower.axis[20] == 1 &&
         near(tower.inv_freq[21], std::pow(1e4L, -0.05L))));

  const Model timed = load("qwen2_5_vl", R"("image_token_id": 4, "vision_config":
      {"hidden_size": 1280, "tokens_per_second": 2, "spatial_merge_size": 1})");
  CHECK((timed.multimodal->tokens_per_second == 2 && timed.multimodal->spatial_merge_size == 1));
  CHECK(timed.multimodal->image_token_id == 4);
  CHECK(load("qwen3_vl_moe").multimodal->video_time == VideoTime::separate_frames);
  CHECK(!load("llama").multimodal);
}

TEST_CASE("overrides") {
  CHECK(has_theta(plan("llama", linear8, {.scaling = Linear{2}, .theta = 77}), 77, 2));
  CHECK(has_theta(
      plan("llama", R"("rope_scaling": {"type": "new", "x": 1})", {.scaling = Unscaled{}}), 1e4));
  const Model gemma = load("gemma3_text", "", {.scaling = Linear{2}, .theta = 77});
  CHECK(has_theta(*gemma.layer(5), 77, 2));
  CHECK(has_theta(*gemma.layer(0), 1e4));
  CHECK(plan("llama", "", {.numerics = Numerics::transformers}).numerics == Numerics::transformers);
  CHECK(!parse(text("gemma4_text"), {.scaling = Linear{2}}));
  CHECK(!parse(text("llama"), {.theta = 0}));
  CHECK(!parse(text("llama"), {.policy = Policy::lenient, .scaling = Linear{-1}}));
}

TEST_CASE("a config without a model_type takes its class's type, and not the first of that row") {
  const std::string olmo = R"("architectures": ["Olmo2ForCausalLM"], )";
  const auto model = parse(R"({"architectures": ["Olmo2ForCausalLM"], "hidden_size": 1024,
      "num_attention_heads": 8, "num_hidden_layers": 8})");
  REQUIRE(model);
  CHECK(model->model_type == "olmo2");
  CHECK(plan("", olmo + R"("rope_traditional": true)").pairing == Pairing::adjacent);
}

TEST_CASE("no name is twice in the family table") {
  std::set<std::string_view> seen;
  for (const detail::config::Family& family : all_families()) {
    for (const std::string_view names : {family.names, family.wrappers, family.classes}) {
      for (const std::string_view name : detail::words_of(names)) {
        INFO(name);
        CHECK(seen.insert(name).second);
      }
    }
  }
}

TEST_CASE("a family's function may be written in any order, but only with known letters") {
  using namespace detail::config;
  const auto read = [](void (*function)(Draft&)) {
    const Json config = Json::parse(text("new_lm", R"("width": 32)"));
    Reading reading;
    Draft draft({Field(&config, "", reading)}, {.read = function});
    const std::vector<Spec> specs = read_layer_specs(draft, {}).specs;
    return std::pair(specs, reading.report.status());
  };
  const auto [specs, status] = read([](Draft& d) {
    d.unscaled_local_layers({70});
    d.head_dim.keys = {"width"};
    d.cycle("LG");
  });
  REQUIRE((status && specs.size() == 2));
  CHECK((specs[0].theta == 1e4 && specs[1].theta == 70 && specs[1].head_dim == 32));
  CHECK(read([](Draft& d) { d.unscaled_local_layers({70}); }).first.size() == 1);
  CHECK(contains(read([](Draft& d) { d.cycle("SSF"); }).second.error().message, "G, L or -"));
  CHECK(detail::with_period("LG", 4) == "LLLG");
}

TEST_CASE("Hunyuan's alpha counts in a layer type's entry too") {
  const Plan entry = plan("hunyuan_v1_dense", R"("rope_parameters": {"full_attention":
      {"rope_type": "dynamic", "alpha": 1000, "factor": 1, "rope_theta": 1e4}})");
  CHECK(has_theta(entry, 1e4 * std::pow(1000.0L, 128.0L / 126)));
}
