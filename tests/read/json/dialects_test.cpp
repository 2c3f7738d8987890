// Configs in the forms of other programs. Expected values are from those programs' source.
#include <filesystem>
#include <fstream>

#include "configs.hpp"
#include "support/checks.hpp"
#include "support/scratch.hpp"

using namespace configs;
using namespace ropekit;

namespace {

Result<Model> executorch_params(const std::string& keys, const LoadOptions& options = {}) {
  return parse(R"({"dim": 1024, "n_layers": 4, "n_heads": 8, )" + keys + "}", options);
}

Result<Model> tensorrt_config(const std::string& keys) {
  auto json = nlohmann::json::parse(text("", R"("architecture": "LlamaForCausalLM",
      "position_embedding_type": "rope_gpt_neox", )" +
                                                 keys));
  json.erase("model_type");
  return parse(json.dump());
}

}  // namespace

TEST_CASE("ExecuTorch's params") {
  const std::string hf = R"("use_hf_rope": true, "use_scaled_rope": false, )";
  const std::string types = R"(, "layer_types":
      ["sliding_attention", "conv", "full_attention", "skip_attention", "conv"])";
  const std::string entries = hf + R"("rope_theta": 70, "partial_rotary_factor": 0.5,
      "rope_parameters": {"sliding_attention": {},
      "full_attention": {"rope_theta": 5e6, "partial_rotary_factor": 0.25}})" +
                              types;
  const std::string gemma4 = hf + R"("global_head_dim": 256, "partial_rotary_factor": 0.25,
      "rope_theta": 1e6, "rope_local_base_freq": 70)" +
                             types;
  const struct {
    std::string keys;
    const char* layers;
    int layer;
    const char* shape;
    double theta;
  } cases[] = {
      {R"("use_hf_rope": false, "rope_scale_factor": 8)", "0000", 0, "adjacent 0+128/128", 1e4},
      {R"("rope_theta": null, "rope_freq_base": 70)", "0000", 0, "adjacent 0+128/128", 70},
      {R"("rope_theta": 80, "rope_freq_base": 1e4)", "0000", 0, "adjacent 0+128/128", 80},
      {hf + R"("qk_norm_before_rope": true, "head_dim": 64)", "0000", 0, "half 0+64/64", 1e4},
      {hf + R"("partial_rotary_factor": 0.75)", "0000", 0, "half 0+96/128", 1e4},
      {hf + R"("no_rope_layer_interval": 2)", "0-0-", 0, "half 0+128/128", 1e4},
      {hf + R"("local_rope_theta": 70)" + types, "0-1-", 0, "half 0+128/128", 70},
      {hf + R"("rope_local_base_freq": 1e4, "layer_types": ["local", "global", "local", "global"])",
       "0000", 0, "half 0+128/128", 1e4},
      {entries, "0-1-", 0, "half 0+64/128", 70},
      {entries, "0-1-", 2, "half 0+32/128", 5e6},
      {gemma4, "0-1-", 0, "half 0+128/128", 70}};
  for (const auto& [keys, layers, layer, shape, theta] : cases) {
    INFO(keys);
    const auto model = executorch_params(keys);
    REQUIRE_OK(model);
    CHECK(pattern(*model) == layers);
    CHECK(shape_of(*model->layer(layer)) == shape);
    CHECK(has_theta(*model->layer(layer), theta));
  }
  const Plan wide = executorch_params(gemma4)->plan(2).value();
  CHECK((wide.head_dim == 256 && near(wide.inv_freq[31], std::pow(1e6L, -62.0L / 256))));
  CHECK(wide.inv_freq[32] == 0);

  const auto scaled = executorch_params(R"("use_scaled_rope": true, "rope_scale_factor": 16,
      "high_freq_factor": 2)");
  CHECK(fingerprint(scaled.value().plan(0).value()) ==
        fingerprint(*make_plan({128, 1e4, Pairing::adjacent, Llama3{16, 1, 2, 8192}})));

  const auto phi = executorch_params(hf + R"("original_max_position_embeddings": 4096,
      "max_position_embeddings": 65536, "rope_scaling_short_factor": )" +
                                     repeated("2", 64) + R"(, "rope_scaling_long_factor": )" +
                                     repeated("3", 64));
  REQUIRE_OK(phi);
  CHECK((has_theta(*phi->plan(0, 4096), 1e4, 2) && has_theta(*phi->plan(0, 4097), 1e4, 3)));
  CHECK(near(phi->layer(0)->gain, std::sqrt(4.0L / 3)));
}

TEST_CASE("what ExecuTorch would not do, or does in two ways, is refused") {
  const char* const cases[][2] = {
      {R"("use_hf_rope": true, "use_scaled_rope": true)", "use_scaled_rope"},
      {R"("use_hf_rope": false, "use_scaled_rope": true)", "only a guess"},
      {R"("use_hf_rope": false, "partial_rotary_factor": 0.5)", "partial_rotary_factor"},
      {R"("use_hf_rope": false, "rope_scaling_long_factor": [1])", "rope_scaling_long_factor"},
      {R"("use_hf_rope": true, "local_rope_theta": 70)", "layer_types is missing"},
      {R"("use_hf_rope": true, "rope_scaling": {"type": "linear", "factor": 2})", "rope_scaling"},
      {R"("no_rope_layer_interval": 4)", "Qualcomm"},
      {R"("use_hf_rope": true, "model_architecture": "GlmForCausalLM")", "GLM's weights"}};
  for (const auto& [keys, words] : cases) {
    CHECK_REFUSED(invalid_config, words, executorch_params(keys));
  }
  CHECK(pattern(executorch_params(cases[6][0], {.pairing = Pairing::half}).value()) == "000-");
  const Model glm = executorch_params(cases[7][0], {.pairing = Pairing::adjacent}).value();
  CHECK(shape_of(*glm.layer(0)) == "adjacent 0+128/128");
}

TEST_CASE("TensorRT-LLM's config") {
  const auto llama = tensorrt_config(R"("head_size": 64, "rotary_base": 70,
      "rotary_scaling": {"type": "linear", "factor": 4})");
  REQUIRE_OK(llama);
  CHECK((shape_of(*llama->layer(0)) == "half 0+64/64" && has_theta(*llama->layer(0), 70, 4)));
  const auto engine = parse(R"({"build_config": {}, "pretrained_config": {"hidden_size": 512,
      "architecture": "GPTJForCausalLM", "num_attention_heads": 4, "num_hidden_layers": 2,
      "position_embedding_type": "rope_gptj", "rotary_dim": 32, "rotary_scaling": null}})");
  REQUIRE_OK(engine);
  CHECK(shape_of(*engine->layer(0)) == "adjacent 0+32/128");
  CHECK_REFUSED(unsupported, "TensorRT", tensorrt_config(R"("architecture": "Gemma3ForCausalLM")"));
  CHECK_REFUSED(unsupported, "TensorRT", tensorrt_config(R"("position_embedding_type": "alibi")"));
  CHECK_REFUSED(invalid_config, "original_max_position_embeddings",
                tensorrt_config(R"("rotary_scaling": {"type": "yarn", "factor": 4})"));
}

TEST_CASE("rope_traditional counts where mlx-lm obeys it") {
  for (const char* type : {"llama", "mistral", "qwen2", "gemma2", "phi3", "gemma4_text"}) {
    const Model model = load(type, R"("rope_traditional": true)");
    for (const Spec& spec : model.specs()) CHECK(spec.pairing == Pairing::adjacent);
  }
  for (const char* type : {"glm4", "youtu_llm"}) {
    CHECK(plan(type, R"("rope_traditional": false)").pairing == Pairing::half);
  }
  for (const char* type : {"qwen3", "nemotron", "minicpm3"}) {
    CHECK_REFUSED(invalid_config, "rope_traditional",
                  parse(text(type, R"("rope_traditional": true)")));
  }
  const std::string ones = repeated("1", 64);
  CHECK_REFUSED(invalid_config, "rope_traditional",
                parse(text("phi3", R"("rope_traditional": true, "rope_scaling": {"type": "su",
                    "short_factor": )" +
                                       ones + R"(, "long_factor": )" + ones + "}")));
}

TEST_CASE("configs as transformers 5.0 saved them") {
  const Model olmo = load("olmo3", R"("rope_parameters":
      {"rope_type": "linear", "factor": 8, "rope_theta": 70})");
  CHECK(pattern(olmo) == "00010001");
  CHECK((has_theta(*olmo.layer(0), 70) && has_theta(*olmo.layer(3), 70, 8)));

  const Model gemma = load("gemma3_text", R"("rope_parameters": {
      "full_attention": {"rope_type": "default", "type": "linear", "factor": 8, "rope_theta": 1e6},
      "sliding_attention": {"rope_type": "default", "rope_theta": 1e4}})");
  CHECK((has_theta(*gemma.layer(0), 1e4) && has_theta(*gemma.layer(5), 1e6, 8)));
}

TEST_CASE("drafts with keys of their own") {
  const std::string dflash = R"("architectures": ["DFlashDraftModel"], )";
  CHECK(shape_of(plan("qwen3", dflash + R"("partial_rotary_factor": 0.5)")) == "half 0+64/128");
  CHECK(shape_of(plan("qwen3", dflash + R"("rope_parameters": {"rope_dim": 32})")) ==
        "half 0+32/128");
  const Plan cohere = plan("cohere_dspark", R"("rope_theta": 70, "rope_style": "interleave")");
  CHECK((shape_of(cohere) == "adjacent 0+128/128" && has_theta(cohere, 70)));
  CHECK_REFUSED(invalid_config, "rope_theta is missing", parse(text("cohere_dspark")));
  CHECK_REFUSED(invalid_config, "rope_style",
                parse(text("cohere_dspark", R"("rope_theta": 70, "rope_style": "half")")));
}

TEST_CASE("TeleChat3's YaRN has a gain of its own") {
  const auto with = [](const std::string& keys) {
    return R"("rope_scaling": {"original_max_position_embeddings": 8192, )" + keys + "}";
  };
  const Plan own = plan("telechat3", with(R"("type": "telechat3-yarn", "factor": 4)"));
  CHECK(near(own.gain, 1 + 0.07L * std::log(4.0L)));
  CHECK(near(own.inv_freq[63], std::pow(1e4L, -126.0L / 128) / 4));
  CHECK(near(plan("telechat3", with(R"("type": "yarn", "factor": 4)")).gain,
             1 + 0.1L * std::log(4.0L)));
  CHECK_REFUSED(invalid_config, "ratio of the two lengths",
                parse(text("telechat3", with(R"("type": "telechat3-yarn", "factor": 8)"))));
}

TEST_CASE("a format that is not read is refused under its own name") {
  const char* const texts[][2] = {
      {R"({"model": {"decoder": {"head_size": 64}, "type": "llama"}, "search": {}})", "GenAI"},
      {R"({"model_type": "llama", "model_config": {}, "conv_template": {}})", "MLC"},
      {R"({"unk_token": "<unk>", "layer_norm_epsilon": null})", "CTranslate2"},
      {R"({"peft_type": "LORA"})", "base_model_name_or_path"},
      {R"({"schemaVersion": 2, "layers": []})", "Ollama manifest"}};
  for (const auto& [config, name] : texts) CHECK_REFUSED(unsupported, name, parse(config));
  CHECK(plan("llama", R"("peft_type": "LORA")").head_dim == 128);

  const char* const files[][2] = {{"a.pte", "ExecuTorch"}, {"a.ONNX", "ONNX"}, {"a.yaml", "YAML"}};
  for (const auto& [file, name] : files) {
    const test::Scratch scratch;
    const std::filesystem::path& folder = scratch.path;
    std::ofstream(folder / file) << "name: x";
    CHECK_REFUSED(unsupported, name, load_config(folder / file));
    CHECK_REFUSED(io, name, load_config(folder));
    std::ofstream(folder / file) << text("llama");
    CHECK(load_config(folder / file));
  }
}
