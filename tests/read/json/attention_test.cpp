// Model::attention: against what record_attention.py saw transformers do, and what it refuses.
#include <cmath>
#include <fstream>
#include <set>
#include <string>

#include "configs.hpp"
#include "support/scratch.hpp"

namespace attention_test {

using configs::contains;
using Json = nlohmann::json;
using ropekit::Attention;
using ropekit::LayerKind;
using ropekit::Norm;

const Json& recording() {
  static const Json json =
      Json::parse(std::ifstream(ROPEKIT_SOURCE_DIR "/tests/read/json/attention.json"));
  return json;
}

// A norm is recorded as its kind, epsilon, number of weights, plus_one, has_bias, the width of its
// mean, and after_rotation.
void check_norm(const Norm& norm, const Json& seen, int heads, int head_dim) {
  if (seen.is_null()) {
    CHECK(norm.kind == Norm::Kind::none);
    return;
  }
  const int weights[] = {0, head_dim, heads * head_dim};
  CHECK(norm.kind == (seen[0] == "rms" ? Norm::Kind::rms : Norm::Kind::layer));
  CHECK(norm.epsilon == seen[1].get<double>());
  CHECK(weights[static_cast<int>(norm.weights)] == seen[2].get<int>());
  CHECK(norm.plus_one == seen[3].get<bool>());
  CHECK(norm.has_bias == seen[4].get<bool>());
  CHECK((norm.whole_projection ? heads : 1) * head_dim == seen[5].get<int>());
  CHECK(norm.after_rotation == seen[6].get<bool>());
}

// The scale is recorded to six digits: for each of seven tokens, or once if they agree.
void check_scale(const Attention& layer, const Json& seen) {
  const auto [beta, period, offset] = layer.query_scale;
  for (std::size_t token = 0; token < 7; ++token) {
    const auto position = recording()["first_position"].get<std::int64_t>() + std::int64_t(token);
    const std::int64_t steps = beta == 0 ? 0 : (position + offset) / period;
    const double scale = layer.softmax_scale * (1 + beta * std::log1p(static_cast<double>(steps)));
    INFO("token " << token << " has " << scale);
    CHECK(configs::near(scale, (seen.is_array() ? seen[token] : seen).get<double>(), 6e-6L));
  }
}

void check_layer(const Attention& layer, const Json& seen) {
  const LayerKind kind = seen.contains("window")      ? LayerKind::sliding
                         : seen.contains("is_latent") ? LayerKind::latent
                                                      : LayerKind::full;
  REQUIRE(layer.kind == kind);
  CHECK(layer.query_heads == seen["heads"][0].get<int>());
  CHECK(layer.key_heads == seen["heads"][1].get<int>());
  CHECK(layer.head_dim == seen["head_dim"].get<int>());
  CHECK(layer.window == seen.value("window", 0));
  CHECK(layer.is_chunked == seen.value("is_chunked", false));
  CHECK(layer.key_layers_back == seen.value("key_layers_back", 0));
  CHECK(layer.clip == seen.value("clip", 0.0));
  CHECK(layer.softcap == seen.value("softcap", 0.0));
  check_norm(layer.query_norm, seen.value("query_norm", Json()), layer.query_heads, layer.head_dim);
  check_norm(layer.key_norm, seen.value("key_norm", Json()), layer.key_heads, layer.head_dim);
  check_scale(layer, seen["scale"]);
}

void check_model(const ropekit::Result<ropekit::Model>& model, const Json& layers) {
  INFO((model ? model->attentions.error().message : model.error().message));
  const bool is_described = model && model->attentions;
  CHECK(is_described);
  if (!is_described) return;
  REQUIRE(model->layer_count() == static_cast<int>(layers.size()));
  for (std::size_t i = 0; i < layers.size(); ++i) {
    INFO("layer " << i);
    const Attention layer = *model->attention(static_cast<int>(i));
    if (layers[i] == -1) {
      CHECK(layer.kind == LayerKind::none);
      CHECK(layer.query_heads == 0);
    } else {
      check_layer(layer, recording()["layers"][layers[i].get<std::size_t>()]);
    }
  }
}

// A change is an object of keys, or a list with the name of a variant and then those of its keys.
Json changed(const Json& type, const Json& change) {
  Json config = type["config"];
  config["model_type"] = type["type"];
  if (change.is_object()) config.update(change);
  for (std::size_t i = 1; change.is_array() && i < change.size(); ++i) {
    const auto key = change[i].get<std::string>();
    config[key] = recording()["variants"][change[0].get<std::string>()][key];
  }
  return config;
}

std::string refusal(const std::string& config, const ropekit::LoadOptions& options = {}) {
  const auto model = configs::parse(config, options);
  INFO(config << ": " << model.error().message);
  REQUIRE(model);
  REQUIRE(model->layer(0));
  const auto layer = model->attention(0);
  return layer ? "" : layer.error().message;
}

std::string text(const std::string& model_type, const std::string& keys = "") {
  return configs::text(model_type,
                       R"("num_key_value_heads": 2)" + (keys.empty() ? "" : "," + keys));
}

TEST_CASE("each layer's attention is what transformers was seen to do") {
  // The first two do what no Attention can say, and the others have a key that they do not obey.
  const Json refused_keys{{"olmoe", "clip_qkv"},
                          {"minimax", "sliding_window"},
                          {"nemotron_h", "sliding_window"},
                          {"qwen3_omni_moe_text", "sliding_window"}};
  for (const Json& type : recording()["types"]) {
    for (const Json& seen : type["cases"]) {
      const Json config = changed(type, seen[0]);
      INFO(config.dump());
      const auto model = configs::parse(config.dump());
      const std::string key = refused_keys.value(config["model_type"].get<std::string>(), "");
      if (!config.value(key, Json()).is_null()) {
        CHECK(contains(refusal(config.dump()), key));
      } else {
        check_model(model, seen[1]);
      }
    }
    // The config has transformers' default, so leaving it out changes nothing.
    const Json& first = type["cases"].at(0);
    Json config = changed(type, first[0]);
    config.erase("num_attention_heads");
    INFO(config.dump());
    if (const auto model = configs::parse(config.dump())) check_model(model, first[1]);
  }
}

TEST_CASE("each type that is described has been observed") {
  namespace config = ropekit::detail::config;
  std::set<std::string> observed;
  for (const Json& type : recording()["types"]) {
    if (!type["cases"].empty()) observed.insert(type["type"].get<std::string>());
  }
  for (const config::AttentionFamily& row : config::attention::families) {
    for (const std::string_view word : ropekit::detail::words_of(row.names)) {
      const std::string name(word);
      INFO(name);
      CHECK(ropekit::detail::find_row(config::attention::families, name) == &row);
      if (!row.refusal.empty()) continue;
      const std::string text_type = recording()["wrappers"].value(name, name);
      CHECK(observed.contains(text_type));
      CHECK(ropekit::detail::find_row(config::attention::families, text_type) == &row);
    }
  }
}

TEST_CASE("a wrapper has the attention of its text config, named or not, nested or flat") {
  for (const Json& type : recording()["types"]) {
    for (const auto& [wrapper, text_type] : recording()["wrappers"].items()) {
      if (text_type != type["type"]) continue;
      INFO(wrapper);
      const Json& first = type["cases"].at(0);
      Json inner = changed(type, first[0]);
      Json config{{"model_type", wrapper}, {"text_config", inner}};
      check_model(configs::parse(config.dump()), first[1]);
      config["text_config"].erase("model_type");
      check_model(configs::parse(config.dump()), first[1]);
      inner["model_type"] = "unheard_of";
      check_model(configs::parse(inner.dump(), {.like = wrapper}), first[1]);
    }
  }
  const auto flat = configs::load("qwen2_vl", R"("num_key_value_heads": 2)");
  CHECK(flat.attention(7)->key_heads == 2);
}

TEST_CASE("a type that was not observed never gets Llama's attention") {
  CHECK(contains(refusal(text("internlm2")), R"("internlm2" has not been observed)"));
  CHECK(refusal(text("internlm2"), {.like = "llama"}).empty());
  CHECK(contains(
      refusal(text("unheard_of", R"("rope_theta": 1e4)"), {.policy = ropekit::Policy::lenient}),
      "has not been observed"));
  CHECK(contains(refusal(text("unheard_of", R"("architectures": ["LlamaForCausalLM"])")),
                 "has not been observed"));
  CHECK(contains(refusal(text("", R"("architectures": ["Olmo2ForCausalLM"])")), "no model_type"));
  CHECK(contains(refusal(text("llama", R"("architectures": ["LlamaForCausalLMEagle3"])")),
                 "LlamaForCausalLMEagle3"));
  CHECK(contains(refusal(text("qwen3", R"("kv_lora_rank": 512)")), "latent"));
  CHECK(contains(refusal(text("deepseek_v2", R"("use_mla": false)")), "latent"));
  CHECK(contains(refusal(text("doge")), "learned bias"));
  CHECK(contains(refusal(text("falcon", R"("alibi": true)")), "alibi"));
}

TEST_CASE("a key that bears on the attention and is not obeyed is named, until it is ignored") {
  const struct {
    const char *type, *key, *value;
  } cases[] = {
      {"llama", "use_qk_norm", "true"},
      {"llama", "qk_layernorm", "true"},
      {"llama", "attention_multiplier", "0.01"},
      {"llama", "query_pre_attn_scalar", "144"},
      {"llama", "attn_logit_softcapping", "50"},
      {"llama", "clip_qkv", "8"},
      {"llama", "sliding_window", "4096"},
      {"llama", "use_sliding_window", "true"},
      {"llama", "num_kv_heads", "4"},
      {"llama", "scale_attn_weights", "false"},
      {"llama", "is_causal", "false"},
      {"llama", "llama_4_scaling", R"({"beta": 0.1})"},
      {"llama", "layer_types", R"(["sliding_attention", "full_attention"])"},
      {"llama", "attn_logit_softcap", "30"},
      {"llama", "mup_attn_multiplier", "1"},
      {"llama", "n_head_kv", "4"},
      {"llama", "causal", "false"},
      {"mistral", "interleaved_sliding_window", "[null, 4096]"},
      {"mistral", "sliding_window_pattern", "4"},
      {"gemma2", "attention_softcap", "30"},
      {"gemma2", "use_bidirectional_attention", "true"},
      {"qwen3", "use_qk_norm", "false"},
      {"qwen3", "qk_norm_eps", "1e-3"},
      {"qwen3", "layer_norm_eps", "1e-3"},
      {"qwen3", "rms_norm_esp", "1e-3"},
      {"granite", "attention_multipler", "0.01"},
      {"hunyuan_v1_moe", "use_cla", "true"},
      {"gemma3_text", "attn_logit_softcapping", "50"},
      {"gemma3_text", "use_bidirectional_attention", "true"},
      // These are malformed.
      {"qwen3", "rms_norm_eps", R"("small")"},
      {"qwen3", "rms_norm_eps", "-1"},
      {"granite", "attention_multiplier", "0"},
      {"gemma2", "query_pre_attn_scalar", "[]"},
      {"gemma2", "sliding_window", "0.5"},
      {"glm4_moe", "use_qk_norm", R"("maybe")"},
      {"llama4_text", "floor_scale", "0"},
  };
  for (const auto& [type, key, value] : cases) {
    const std::string config = text(type, '"' + std::string(key) + "\": " + value);
    INFO(config);
    CHECK(contains(refusal(config), key));
    CHECK(contains(refusal(config, {.policy = ropekit::Policy::lenient}), key));
    CHECK(refusal(config, {.ignore = {key}}).empty());
  }

  const std::string wrapped = R"({"model_type": "gemma3", "query_pre_attn_scalar": 168,
      "text_config": {"model_type": "gemma3_text"}})";
  CHECK(contains(refusal(wrapped), "query_pre_attn_scalar is 168"));
  const std::string in_block = text("mistral", R"("rope_parameters": {"llama_4_scaling_beta": 1})");
  CHECK(contains(refusal(in_block), "--ignore rope_parameters.llama_4_scaling_beta"));
  CHECK(refusal(in_block, {.ignore = {"llama_4_scaling_beta"}}).empty());
  CHECK(contains(refusal(text("llama", R"("per_layer_config": {"1": {"sliding_window": 8}})")),
                 "per_layer_config.1.sliding_window"));
}

TEST_CASE("a key that says what the type does anyway is no error") {
  CHECK(refusal(text("llama", R"("use_qk_norm": false, "clip_qkv": null, "num_kv_heads": 2,
      "query_pre_attn_scalar": 128, "sliding_window": 32768, "layer_norm_eps": 1)"))
            .empty());
  CHECK(refusal(text("llama", R"("sliding_window": 8, "use_sliding_window": false)")).empty());
  CHECK(refusal(text("qwen3_moe", R"("use_qk_norm": true, "sliding_window": 8)")).empty());
  CHECK(refusal(text("minimax_m2", R"("use_qk_norm": true, "qk_norm_type": "per_layer")")).empty());
  CHECK(refusal(text("gemma2", R"("sliding_window_pattern": 2, "attention_softcap": 50,
      "interleaved_sliding_window": 4096, "n_head_kv": 2)"))
            .empty());
  CHECK(refusal(text("starcoder2", R"("scale_attention_softmax_in_fp32": true)")).empty());
  const auto gemma3n =
      configs::load("gemma3n_text", R"("query_pre_attn_scalar": 256, "num_kv_shared_layers": 0)");
  CHECK(gemma3n.attention(0).value().softmax_scale == 1);
}

TEST_CASE("the heads of K are never silently another count than the config's") {
  CHECK(contains(
      refusal(configs::text("falcon", R"("n_head_kv": 2, "new_decoder_architecture": true)")),
      "n_head_kv is 2"));
  const std::string step = R"("num_hidden_layers": 2, "num_attention_groups": 2, "head_dim": 128,
      "sliding_window": 8, "layer_types": ["full_attention", "sliding_attention"],
      "attention_other_setting": {"num_attention_groups": 4, "head_dim": )";
  const auto model = configs::load("step3p5", step + "128}");
  CHECK(model.attention(0).value().key_heads == 2);
  CHECK(model.attention(1).value().key_heads == 4);
  CHECK(contains(refusal(configs::text("step3p5", step + "64}")), "other_setting.head_dim is 64"));
}

// The expected values are from the sanitize() of each model in mlx-lm 0.32 and mlx-vlm 0.8.
TEST_CASE("plus_one is clear where MLX's converters have added the 1") {
  const std::string mlx = R"("quantization": {"group_size": 64, "bits": 4})";
  const auto adds_one = [](const std::string& config) {
    const auto layer = configs::parse(config).value().attention(7).value();
    REQUIRE(layer.query_norm.kind == ropekit::Norm::Kind::rms);
    CHECK(layer.query_norm.plus_one == layer.key_norm.plus_one);
    return layer.query_norm.plus_one;
  };
  for (const char* type : {"qwen3_5_text", "qwen3_5_moe_text", "qwen3_next", "step3p5"}) {
    INFO(type);
    CHECK(!adds_one(text(type, mlx)));
    CHECK(!adds_one("{" + mlx + R"(, "text_config": )" + text(type) + "}"));
    CHECK(adds_one(text(type, R"("quantization_config": {"group_size": 64, "bits": 4})")));
  }
  for (const char* type : {"gemma3_text", "minimax_m3_vl_text", "qwen4_text"}) {
    CHECK(adds_one(text(type, mlx)));
  }
  CHECK(contains(refusal(text("qwen4_exp_text", mlx)), "--ignore quantization"));
  CHECK(refusal(text("qwen4_exp_text", mlx), {.ignore = {"quantization"}}).empty());
}

// mlx-lm 0.32 saves a Qwen3-Next whose norms were 0 with norms of 1, and with such a header.
TEST_CASE("an unquantised MLX copy is known by the weights beside its config") {
  const auto load = [](const std::string& config, const char* file, const std::string& format,
                       const ropekit::LoadOptions& options = {}) {
    const test::Scratch folder;
    const std::string header = R"({"__metadata__":{"format":")" + format + R"("}})";
    std::ofstream(folder.path / "config.json") << config;
    std::ofstream(folder.path / file, std::ios::binary)
        << static_cast<char>(header.size()) << std::string(7, '\0') << header;
    return ropekit::load_config(folder.path, options).value().attention(7);
  };
  for (const char* file : {"model.safetensors", "model-00001-of-00002.safetensors"}) {
    for (const char* type : {"qwen3_5_text", "qwen3_5_moe_text", "qwen3_next", "step3p5"}) {
      INFO(type << " with " << file);
      CHECK(!load(text(type), file, "mlx").value().query_norm.plus_one);
      CHECK(!load(text(type), file, "mlx").value().key_norm.plus_one);
      CHECK(load(text(type), file, "pt").value().query_norm.plus_one);
    }
  }
  const char* const file = "model.safetensors";
  CHECK(load(text("qwen3_next"), "adapters.safetensors", "mlx").value().query_norm.plus_one);
  CHECK(load(text("gemma3_text"), file, "mlx").value().query_norm.plus_one);
  CHECK(load(text("qwen4_exp_text"), file, "pt"));
  CHECK(contains(load(text("qwen4_exp_text"), file, "mlx").error().message, "another folder"));
  CHECK(load(text("qwen4_exp_text", R"("quantization": {"group_size": 64, "bits": 4})"), file,
             "mlx", {.ignore = {"quantization"}}));
}

TEST_CASE("a model whose tokens see ahead is refused, unless only its prefix does") {
  for (const std::string name :
       {"DFlashDraftModel", "Qwen3DSparkModel", "Qwen3BidirectionalModel", "Qwen3EncoderModel"}) {
    CHECK(contains(refusal(text("qwen3", R"("architectures": [")" + name + "\"]")), name));
  }
  CHECK(contains(refusal(text("qwen3", R"("dflash_config": {"causal": false})")),
                 "dflash_config.causal is false"));
  CHECK(refusal(text("phi3", R"("auto_map": {"AutoModel": "modeling_phi3.Phi3Model"})")).empty());
  for (const char* type : {"gemma", "gemma2"}) {
    const std::string inner = text(type, R"("use_bidirectional_attention": true)");
    const std::string paligemma = R"({"model_type": "paligemma", "text_config": )" + inner + "}";
    CHECK(contains(refusal(inner), "only causal"));
    CHECK(refusal(paligemma).empty());
    CHECK(refusal(R"({"model_type": "colpali", "vlm_config": )" + paligemma + "}").empty());
    CHECK(refusal(R"({"model_type": "colpali", "text_config": )" + inner + "}").empty());
  }
}

TEST_CASE("no advice changes the rotation unawares") {
  CHECK(contains(refusal(text("internlm2")), "--like replaces the rotation too"));
  for (const char* native : {R"({"dim": 1024, "n_layers": 4, "n_heads": 8})",
                             R"({"dim": 1024, "n_layers": 4, "n_heads": 8, "use_hf_rope": true})",
                             R"({"num_hidden_layers": 4, "initial_context_length": 4096})",
                             R"({"architecture": "LlamaForCausalLM", "num_hidden_layers": 4,
                                 "head_size": 64, "position_embedding_type": "rope_gptj"})"}) {
    CHECK(contains(refusal(native), "config.json"));
    CHECK(!contains(refusal(native), "--like"));
  }
}

TEST_CASE("a config that cannot run has no attention") {
  CHECK(contains(refusal(configs::text("llama", R"("num_key_value_heads": 3)")), "do not divide"));
  CHECK(contains(refusal(configs::text("qwen3")), "num_key_value_heads is missing"));
  CHECK(contains(refusal(text("gemma2", R"("sliding_window": null)")), "no window"));
  CHECK(contains(refusal(text("gemma4_text", R"("num_kv_shared_layers": 4)")), "no layer makes"));
  const std::string sliding = configs::repeated(R"("sliding_attention")", 8);
  CHECK(contains(refusal(text("lfm2", R"("sliding_window": 8, "layer_types": )" + sliding)),
                 "no window"));
  CHECK(contains(refusal(text("gpt_neox")), "num_key_value_heads is 2"));
}

TEST_CASE("the softmax scale follows a scaling that the caller gives") {
  const ropekit::Yarn yarn{
      .factor = 40, .original_max_position_embeddings = 4096, .mscale_all_dim = 1};
  const long double gain = 1 + 0.1L * std::log(40.0L);
  const auto model = configs::load("deepseek_v3", "", {.scaling = yarn});
  CHECK(configs::near(model.attention(0)->softmax_scale, gain * gain / std::sqrt(192.0L)));
}

}  // namespace attention_test
