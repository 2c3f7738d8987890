// The keys are those that Ollama's converter writes, and the expected values those of each model's
// published config.
#include <cmath>
#include <vector>

#include "metadata.hpp"

namespace test {
namespace {

// Nothing in Ollama's files may need the lenient policy.
Model strictly(const GgufMetadata& file) { return model_of(file, quiet); }

std::vector<int> axes_of(const Plan& plan) { return {plan.axis, plan.axis + plan.rotary_dim / 2}; }

TEST_CASE("Ollama's Gemma 3 gets the bases and the scaling that its files lack") {
  const Numbers common{{"attention.sliding_window", 1024}, {"attention.key_length", 256}};
  const auto gemma = [&](Numbers numbers) {
    numbers.insert(common.begin(), common.end());
    return keys("gemma3", numbers);
  };
  for (const Numbers& large : {Numbers{{"context_length", 131072}, {"mm.tokens_per_image", 256}},
                               Numbers{{"block_count", 34}, {"vision.block_count", 27}}}) {
    const Model model = strictly(gemma(large));
    CHECK(turns_as(*model.plan(4), {256, 1e4, half}));
    CHECK(turns_as(*model.plan(5), {256, 1e6, half, Linear{8}}));
    CHECK(model.attention(5)->key_norm.epsilon == 1e-6);
  }
  const Model small =
      strictly(gemma({{"rope.global.freq_base", 2e6}, {"rope.local.freq_base", 3e4}}));
  CHECK(turns_as(*small.plan(4), {256, 3e4, half}));
  CHECK(turns_as(*small.plan(5), {256, 2e6, half}));

  const GgufMetadata from_llama_cpp = gemma({{"context_length", 131072},
                                             {"rope.freq_base", 1e6},
                                             {"attention.layer_norm_rms_epsilon", 1e-6}});
  CHECK(turns_as(*strictly(from_llama_cpp).plan(5), {256, 1e6, half}));

  CHECK_REFUSED(invalid_config, "gemma3.rope.local.freq_base is -1",
                parse_gguf(gemma({{"rope.local.freq_base", -1}}), "test"));
  CHECK_REFUSED(
      invalid_config, "gemma3.rope.global.freq_base is",
      parse_gguf(gemma({{"rope.freq_base", 1e6}, {"rope.global.freq_base", 2e6}}), "test"));
  const Model gemma3n =
      strictly(keys("gemma3n", {{"rope.freq_base_local", 3e4}, {"head_dim", 256}}));
  CHECK(turns_as(*gemma3n.plan(0), {256, 3e4, half}));
}

TEST_CASE("Ollama's gpt-oss has YaRN, though no key says so") {
  Numbers numbers{{"rope.freq_base", 1.5e5}, {"rope.scaling.factor", 32}};
  CHECK_REFUSED(invalid_config, "config.json", parse_gguf(keys("gptoss", numbers), "test"));
  numbers["rope.scaling.original_context_length"] = 4096;
  CHECK(turns_as(*strictly(keys("gptoss", numbers)).plan(0), {64, 1.5e5, half, Yarn{32, 4096}}));
}

TEST_CASE("Ollama's Mistral 3 has a config's names for YaRN, and zeros for what that lacked") {
  const auto ministral = [](double mscale, double mscale_all_dim) {
    return strictly(keys("mistral3",
                         {{"rope.scaling.factor", 16},
                          {"rope.scaling.original_context_length", 16384},
                          {"rope.scaling.beta_fast", 16},
                          {"rope.scaling.beta_slow", 2},
                          {"rope.scaling.mscale", mscale},
                          {"rope.scaling.mscale_all_dim", mscale_all_dim},
                          {"rope.scaling_beta", 0.125},
                          {"vision.rope.freq_base", 5e3}},
                         "yarn"));
  };
  const auto with_gain = [](double gain) {
    return Spec{64, 1e4, adjacent, Yarn{16, 16384, 16, 2, true, gain}};
  };
  const double step = 0.1 * std::log(16.0);
  CHECK(turns_as(*ministral(1, 1).plan(0), with_gain(1)));
  CHECK(turns_as(*ministral(2, 0.5).plan(0), with_gain((1 + 2 * step) / (1 + step / 2))));
  CHECK(turns_as(*ministral(2, 0).plan(0), with_gain(1 + step)));
  const QueryScale scale = ministral(1, 1).attention(0)->query_scale;
  CHECK((scale.beta == 0.125 && scale.period == 16384 && scale.offset == 0));

  for (const char* type : {"", "default"}) {
    const Model small = strictly(keys("mistral3",
                                      {{"attention.key_length", 0},
                                       {"rope.scaling.factor", 0},
                                       {"rope.scaling.beta_fast", 0},
                                       {"rope.scaling.beta_slow", 0}},
                                      type));
    CHECK(turns_as(*small.plan(0), {64, 1e4, adjacent}));
    CHECK(small.source_pairing == half);
  }
}

TEST_CASE("Ollama's OLMo 3 and Laguna take YaRN's gain once") {
  const auto olmo = [](double gain) {
    return keys("olmo3",
                {{"attention.sliding_window", 4096},
                 {"rope.scaling.factor", 8},
                 {"rope.scaling.original_context_length", 8192},
                 {"rope.scaling.attn_factor", gain}},
                "yarn");
  };
  CHECK(turns_as(*strictly(olmo(1.2079442)).plan(3), {64, 1e4, half, Yarn{8, 8192}}));
  CHECK(turns_as(*strictly(olmo(1.2079442)).plan(2), {64, 1e4, half}));
  CHECK_REFUSED(invalid_config, "attn_factor is 1.5", parse_gguf(olmo(1.5), "test"));

  GgufMetadata laguna = keys("laguna",
                             {{"attention.sliding_window", 512},
                              {"rope.freq_base", 5e5},
                              {"rope.dimension_count", 32},
                              {"rope.partial_rotary_factor", 0.5},
                              {"rope.scaling.factor", 32},
                              {"rope.scaling.original_context_length", 4096},
                              {"rope.scaling.beta_fast", 64},
                              {"rope.scaling.beta_slow", 1},
                              {"rope.scaling.attn_factor", 1.3465736},
                              {"rope.swa.freq_base", 1e4},
                              {"rope.swa.dimension_count", 64},
                              {"rope.swa.partial_rotary_factor", 1},
                              {"rope.swa.scaling.factor", 1}},
                             "yarn");
  laguna.strings["laguna.rope.swa.scaling.type"] = "default";
  laguna.arrays["laguna.attention.layer_types"] = {0, 1, 1, 0, 1, 1, 0, 1};
  CHECK(pattern_of(laguna, quiet) == "01101101");
  CHECK(turns_as(*strictly(laguna).plan(0), {64, 5e5, half, Yarn{32, 4096, 64}, {}, 32}));
  CHECK(turns_as(*strictly(laguna).plan(1), {64, 1e4, half}));
  for (const char* key : {"laguna.rope.swa.scaling.factor", "laguna.rope.partial_rotary_factor"}) {
    GgufMetadata contradicting = laguna;
    for (const double value : {0.25, -3e38}) {
      contradicting.numbers[key] = value;
      CHECK_REFUSED(invalid_config, key, parse_gguf(contradicting, "test"));
    }
  }
}

TEST_CASE("Ollama's sections have three counts, or are left to its engine") {
  const std::vector<int> in_runs{0, 0, 1, 1, 1, 2, 2, 2};
  GgufMetadata qwen =
      keys("qwen25vl", {{"attention.key_length", 16}, {"vision.rope.freq_base", 7}});
  qwen.arrays["qwen25vl.rope.mrope_section"] = {2, 3, 3};
  CHECK(axes_of(*strictly(qwen).plan(0)) == in_runs);

  GgufMetadata glm =
      keys("glmocr", {{"attention.key_length", 32}, {"rope.partial_rotary_factor", 0.5}});
  glm.arrays["glmocr.rope.mrope_section"] = {2, 3, 3};
  CHECK(axes_of(*strictly(glm).plan(0)) == in_runs);
  CHECK((strictly(glm).plan(0)->pairing == half && strictly(glm).source_pairing == adjacent));

  const std::vector<int> axes =
      axes_of(*strictly(keys("qwen3vlmoe", {{"attention.key_length", 128}})).plan(0));
  for (std::size_t pair = 0; pair <= 60; ++pair) CHECK(axes[pair] == static_cast<int>(pair % 3));
  CHECK_REFUSED(invalid_config, "dimension_sections is missing",
                parse_gguf(keys("qwen3vl"), "test"));

  const auto stored = load_gguf(ROPEKIT_SOURCE_DIR "/tests/read/gguf/files/ollama.gguf");
  REQUIRE_OK(stored);
  CHECK(axes_of(*stored->plan(0)) == std::vector{0, 1, 2, 0});

  GgufMetadata hybrid =
      keys("qwen35", {{"rope.dimension_count", 16}, {"rope.mrope_interleaved", 1}});
  for (const char* key : {"mrope_sections", "rope.mrope_section", "rope.dimension_sections"}) {
    hybrid.arrays[std::string("qwen35.") + key] = {3, 3, 2};
  }
  hybrid.arrays["qwen35.attention.head_count_kv"] = {0, 0, 2, 0, 0, 2, 0, 0};
  hybrid.tensor_names = {"mtp.fc.weight", "mtp.layers.0.attn_q.weight"};
  CHECK(pattern_of(hybrid, quiet) == "--0--0--");
  CHECK(axes_of(*strictly(hybrid).plan(mtp_layer(0))) == std::vector{0, 1, 2, 0, 1, 2, 0, 1});
  hybrid.arrays["qwen35.mrope_sections"] = {4, 2, 2};
  CHECK_REFUSED(invalid_config, "mrope_sections", parse_gguf(hybrid, "test"));
}

TEST_CASE("Ollama's other architectures") {
  const Model glm = strictly(keys("glm4moelite", {{"attention.key_length", 256},
                                                  {"attention.key_length_mla", 576},
                                                  {"rope.dimension_count", 64}}));
  CHECK(turns_as(*glm.plan(0), {256, 1e4, adjacent, {}, {}, 64, 192}));
  CHECK(glm.attention(0)->softmax_scale == 1.0 / 16);
  CHECK(turns_as(*strictly(keys("deepseekocr")).plan(0), {64, 1e4, half}));
  CHECK(pattern_of(keys("nemotron_h_omni", {{"rope.freq_base", 1e4}}), quiet) == "--------");

  GgufMetadata mllama = keys("mllama");
  CHECK_REFUSED(invalid_config, "cross_attention_layers is missing", parse_gguf(mllama, "test"));
  mllama.arrays["mllama.attention.cross_attention_layers"] = {3, 7};
  CHECK(pattern_of(mllama, quiet) == "000-000-");
  CHECK(turns_as(*strictly(mllama).plan(0), {64, 1e4, adjacent}));
  mllama.arrays["mllama.attention.cross_attention_layers"] = {8};
  CHECK_REFUSED(invalid_config, "below block_count", parse_gguf(mllama, "test"));
}

}  // namespace
}  // namespace test
