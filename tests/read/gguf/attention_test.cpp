// The expected values are from llama.cpp's graphs, and from the models' published configs.
#include <cmath>

#include "metadata.hpp"

namespace test {
namespace {

using Weights = Norm::Weights;
constexpr double epsilon = 0x1p-20;

GgufMetadata file_of(const std::string& name, Numbers numbers = {}, const char* type = nullptr) {
  numbers.insert({{"attention.head_count_kv", 2},
                  {"attention.layer_norm_rms_epsilon", epsilon},
                  {"rope.freq_base", 1e6}});
  return keys(name, numbers, type);
}

Attention layer_of(const GgufMetadata& file, int number = 0) {
  const Result<Attention> layer = model_of(file, quiet).attention(number);
  REQUIRE_OK(layer);
  return *layer;
}

// The load itself must succeed.
Result<Attention> refusal_of(const GgufMetadata& file) {
  return model_of(file, quiet).attention(0);
}

std::string kinds_of(const GgufMetadata& file) {
  std::string letters;
  for (int i = 0; i < 8; ++i) letters += "-FSL"[static_cast<int>(layer_of(file, i).kind)];
  return letters;
}

bool is_near(double value, double expected) { return std::abs(value / expected - 1) <= 2e-7; }

TEST_CASE("a plain layer has its heads, its scale and its plan's origin") {
  const Attention layer = layer_of(file_of("llama"));
  CHECK((layer.kind == LayerKind::full && layer.window == 0 && layer.softcap == 0));
  CHECK((layer.query_heads == 4 && layer.key_heads == 2 && layer.head_dim == 64));
  CHECK((layer.softmax_scale == 0.125 && layer.query_norm.kind == Norm::Kind::none));
  CHECK(layer.plan_origin == model_of(file_of("llama")).plan(0)->origin);
  CHECK(layer_of(keys("llama")).key_heads == 4);
  CHECK(layer_of(file_of("olmo", {{"attention.clamp_kqv", 8}})).clip == 8);

  GgufMetadata laguna = keys(
      "laguna", {{"attention.layer_norm_rms_epsilon", epsilon}, {"attention.head_count_kv", 2}});
  laguna.numbers.erase("laguna.attention.head_count");
  laguna.arrays["laguna.attention.head_count"] = {4, 6, 6, 6, 4, 6, 6, 6};
  CHECK((layer_of(laguna, 4).query_heads == 4 && layer_of(laguna, 5).query_heads == 6));
}

TEST_CASE("a GGUF file's norms never add 1 to their weights") {
  const auto has = [](const GgufMetadata& file, Weights weights, bool is_whole, bool is_after) {
    const auto matches = [&](const Norm& norm) {
      return norm.kind == Norm::Kind::rms && norm.epsilon == epsilon && norm.weights == weights &&
             norm.whole_projection == is_whole && norm.after_rotation == is_after && !norm.plus_one;
    };
    const Attention layer = layer_of(file);
    return matches(layer.query_norm) && matches(layer.key_norm);
  };
  CHECK(has(file_of("qwen3"), Weights::shared, false, false));
  CHECK(has(file_of("gemma3"), Weights::shared, false, false));
  CHECK(has(file_of("qwen3next", {{"full_attention_interval", 1}}), Weights::shared, false, false));
  CHECK(has(file_of("olmo2"), Weights::per_head, true, false));
  CHECK(has(file_of("hunyuan-dense"), Weights::shared, false, true));
  CHECK(has(file_of("llama4", {{"expert_count", 16}}), Weights::none, false, true));

  GgufMetadata glm = file_of("glm4moe");
  CHECK_REFUSED(unsupported, "names are missing", refusal_of(glm));
  glm.tensor_names = {"blk.0.attn_q_norm.weight"};
  for (int i = 0; i < 8; ++i)
    glm.tensor_names.insert("blk." + std::to_string(i) + ".attn_q.weight");
  CHECK(has(glm, Weights::shared, false, false));
  CHECK(layer_of(glm, 1).query_norm.kind == Norm::Kind::none);

  GgufMetadata stablelm = file_of("stablelm", {{"attention.layer_norm_epsilon", 0.5}});
  stablelm.tensor_names = glm.tensor_names;
  const Norm norm = layer_of(stablelm).key_norm;
  CHECK(
      (norm.kind == Norm::Kind::layer && norm.weights == Weights::per_head && norm.epsilon == 0.5));
}

TEST_CASE("a layer that does not rotate may still attend") {
  const Numbers window{{"attention.sliding_window", 512}};
  CHECK(kinds_of(file_of("cohere2", window)) == "SSSFSSSF");
  CHECK(kinds_of(file_of("smollm3")) == "FFFFFFFF");
  CHECK(kinds_of(file_of("qwen3next")) == "---F---F");
  CHECK(kinds_of(file_of("phi3", window)) == "SSSSSSSS");
  CHECK(kinds_of(file_of("phimoe", window)) == "SSSSSSSS");
  CHECK(layer_of(file_of("gpt-oss", window), 0).window == 512);
  CHECK(layer_of(file_of("gpt-oss", window), 1).window == 0);

  GgufMetadata mllama = file_of("mllama");
  mllama.arrays["mllama.attention.cross_attention_layers"] = {3, 7};
  CHECK(kinds_of(mllama) == "FFF-FFF-");
  CHECK(kinds_of(file_of("falcon-h1")) == "FFFFFFFF");
  CHECK(layer_of(file_of("starcoder2", window)).window == 512);
  CHECK(layer_of(file_of("starcoder2", {{"block_count", 30}}), 29).window == 4096);

  GgufMetadata nemotron = keys("nemotron_h");
  nemotron.arrays["nemotron_h.attention.head_count_kv"] = {0, 2, 2, 0, 0, 2, 0, 0};
  nemotron.arrays["nemotron_h.feed_forward_length"] = {0, 0, 99, 0, 99, 0, 0, 99};
  CHECK(kinds_of(nemotron) == "-F---F--");
  CHECK(layer_of(nemotron, 1).head_dim == 64);
}

TEST_CASE("the softmax scale is whole") {
  CHECK(layer_of(file_of("granite", {{"attention.scale", 0.0078125}})).softmax_scale == 0.0078125);
  // The converter has multiplied K's weights by key_multiplier.
  CHECK(layer_of(file_of("falcon-h1")).softmax_scale == 0.125);
  const auto gemma = [](const char* name, int layers, int embedding) {
    return file_of(name, {{"block_count", layers},
                          {"embedding_length", embedding},
                          {"attention.head_count", 32},
                          {"attention.key_length", 128}});
  };
  CHECK(is_near(layer_of(gemma("gemma2", 46, 4608)).softmax_scale, 1 / std::sqrt(144)));
  CHECK(is_near(layer_of(gemma("gemma3", 62, 5376)).softmax_scale, 1 / std::sqrt(168)));
  CHECK(is_near(layer_of(gemma("gemma3", 48, 3840)).softmax_scale, 1 / std::sqrt(128)));
  CHECK_REFUSED(unsupported, "27B", refusal_of(gemma("gemma3", 60, 5376)));
  CHECK(layer_of(gemma("gemma2", 46, 4608)).softcap == 50);

  const Attention latent = layer_of(file_of("deepseek2",
                                            {{"attention.head_count_kv", 1},
                                             {"attention.key_length", 576},
                                             {"attention.key_length_mla", 192},
                                             {"rope.dimension_count", 64},
                                             {"rope.scaling.factor", 40},
                                             {"rope.scaling.yarn_log_multiplier", 0.1F}},
                                            "yarn"));
  CHECK((latent.kind == LayerKind::latent && latent.head_dim == 192));
  CHECK(is_near(latent.softmax_scale, std::pow(1 + 0.1 * std::log(40), 2) / std::sqrt(192)));
}

TEST_CASE("Llama 4 attends in chunks, and scales Q where it does not rotate") {
  const GgufMetadata maverick = file_of("llama4", {{"expert_count", 128}});
  const Attention chunked = layer_of(maverick, 2);
  CHECK((chunked.is_chunked && chunked.window == 8192 && chunked.query_scale.beta == 0));
  CHECK(chunked.key_norm.kind == Norm::Kind::none);
  const QueryScale scale = layer_of(maverick, 3).query_scale;
  CHECK((scale.beta == 0.1 && scale.period == 8192 && scale.offset == 1));
  const Attention stated =
      layer_of(file_of("llama4", {{"use_qk_norm", 1}, {"attention.chunk_size", 64}}));
  CHECK((stated.window == 64 && stated.key_norm.kind == Norm::Kind::rms));
  const GgufMetadata windowed =
      file_of("llama4", {{"expert_count", 16}, {"attention.sliding_window", 512}});
  CHECK((layer_of(windowed).is_chunked && layer_of(windowed).window == 512));
}

TEST_CASE("Gemma 3n's last layers take the keys of the last layer of their kind") {
  const GgufMetadata file = file_of(
      "gemma3n",
      {{"block_count", 30}, {"attention.shared_kv_layers", 10}, {"attention.sliding_window", 512}});
  CHECK((layer_of(file, 19).key_layers_back == 0 && layer_of(file, 19).softmax_scale == 1));
  CHECK(layer_of(file, 20).key_layers_back == 2);
  CHECK(layer_of(file, 29).key_layers_back == 10);
  CHECK(layer_of(file, 29).key_norm.kind == Norm::Kind::none);
}

TEST_CASE("what the file does not settle fails the attention, and not the load") {
  CHECK_REFUSED(unsupported, "orion is not described", refusal_of(file_of("orion")));
  CHECK_REFUSED(unsupported, "no published StarCoder2", refusal_of(file_of("starcoder2")));
  CHECK_REFUSED(invalid_config, "from 0 to 2147483647", refusal_of(file_of("phi3")));
  CHECK_REFUSED(unsupported, "neither Scout nor Maverick", refusal_of(file_of("llama4")));
  CHECK_REFUSED(unsupported, "EmbeddingGemma",
                refusal_of(file_of("gemma3", {{"pooling_type", 1}})));
  CHECK_REFUSED(invalid_config, "rms_epsilon is missing", refusal_of(keys("qwen3")));
  CHECK_REFUSED(invalid_config, "sliding_window is missing", refusal_of(file_of("cohere2")));
  for (const auto& [key, value] : Numbers{{"attention.causal", 0},
                                          {"attention.head_count_kv", 3},
                                          {"attention.max_alibi_bias", 8},
                                          {"attention.scale", NAN},
                                          {"attention.sliding_window", 64},
                                          {"attention.temperature_scale", 0.1}}) {
    CHECK_REFUSED(invalid_config, key, refusal_of(file_of("llama", {{key, value}})));
  }
  GgufMetadata normed = file_of("llama");
  normed.tensor_names = {"blk.5.attn_q_norm.weight"};
  CHECK_REFUSED(unsupported, "attn_q_norm", refusal_of(normed));
}

TEST_CASE("Mistral 7B v0.1, whose window the converter drops, does not pass for full") {
  const auto mistral = [](Numbers changes) {
    changes.insert({{"block_count", 32},
                    {"context_length", 32768},
                    {"embedding_length", 4096},
                    {"attention.head_count", 32},
                    {"attention.head_count_kv", 8}});
    return keys("llama", changes);
  };
  CHECK_REFUSED(unsupported, "Mistral 7B v0.1", refusal_of(mistral({})));
  CHECK_REFUSED(unsupported, "Mistral 7B v0.1", refusal_of(mistral({{"rope.freq_base", 1e4}})));
  for (const auto& [key, value] : Numbers{{"rope.freq_base", 1e6},
                                          {"context_length", 4096},
                                          {"block_count", 48},
                                          {"attention.head_count_kv", 32},
                                          {"attention.sliding_window", 0}}) {
    CHECK(layer_of(mistral({{key, value}})).kind == LayerKind::full);
  }
}

TEST_CASE("each architecture whose attention is described is a known one") {
  for (const auto& row : detail::gguf::attention::rows) {
    for (const std::string_view name : detail::words_of(row.names)) {
      detail::Report report;
      REQUIRE_OK(detail::gguf::find_architecture(std::string(name), {}, report));
    }
  }
}

}  // namespace
}  // namespace test
