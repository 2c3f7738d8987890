// The expected values are from llama.cpp's graphs for indexers and multi-token prediction.
#include <tuple>

#include "metadata.hpp"

namespace test {
namespace {

const Numbers sparse{{"attention.key_length_mla", 192},
                     {"attention.indexer.key_length", 128},
                     {"rope.dimension_count", 64},
                     {"nextn_predict_layers", 1}};

TEST_CASE("an indexer has its own width, pairing and place in the head") {
  for (const auto& [name, pairing, offset] :
       {std::tuple{"deepseek32", half, 0}, {"glm-dsa", adjacent, 0}, {"hy_v4", adjacent, 64}}) {
    INFO(name);
    const Model model = model_of(keys(name, sparse), quiet);
    CHECK(turns_as(*model.plan(indexer_layer), {128, 1e4, pairing, {}, {}, 64, offset}));
    CHECK(turns_as(*model.plan(6), {192, 1e4, adjacent, {}, {}, 64, 128}));
    CHECK((model.layer_count() == 7 && model.plans().size() == 1));
  }
  Numbers scaled = sparse;
  scaled.insert({{"rope.scaling.factor", 40}, {"rope.scaling.yarn_log_multiplier", 0.1F}});
  const Model model = model_of(keys("deepseek32", scaled, "yarn"), quiet);
  CHECK(turns_as(*model.plan(indexer_layer),
                 {128, 1e4, half, Yarn{40, 4096, 32, 1, true, 1}, {}, 64}));
  CHECK(model.plan(indexer_layer)->softmax_multiplier == 1);
  CHECK(fingerprint(*model.plan(mtp_layer(0))) == fingerprint(*model.plan(0)));
  CHECK_REFUSED(invalid_argument, "prediction layer 1", model.plan(mtp_layer(1)));
  CHECK_REFUSED(invalid_argument, "no indexer",
                model_of(keys("deepseek2", sparse)).plan(indexer_layer));
}

TEST_CASE("Step 3.5's layers of multi-token prediction follow their own flags") {
  GgufMetadata file = keys("step35", {{"nextn_predict_layers", 2}, {"rope.freq_base", 5e6}});
  file.arrays["step35.attention.sliding_window_pattern"] = {0, 1, 1, 1, 0, 1, 1, 0};
  const Model model = model_of(file, quiet);
  CHECK(model.layer_count() == 6);
  CHECK(turns_as(*model.plan(mtp_layer(0)), {64, 1e4, half}));
  CHECK(turns_as(*model.plan(mtp_layer(1)), {64, 5e6, half, {}, {}, 32}));
}

TEST_CASE("DeepSeek V4 scales only its compressed layers and its indexer") {
  GgufMetadata file = keys("deepseek4",
                           {{"attention.key_length", 512},
                            {"attention.indexer.key_length", 128},
                            {"attention.compress_rope_freq_base", 1.6e5},
                            {"rope.dimension_count", 64},
                            {"rope.scaling.factor", 16},
                            {"nextn_predict_layers", 1}},
                           "yarn");
  file.arrays["deepseek4.attention.compress_ratios"] = {0, 0, 4, 128, 4, 128, 4, 0};
  CHECK_REFUSED(invalid_config, "tensor_names", parse_gguf(file, "test"));
  file.tensor_names = {"token_embd.weight"};
  CHECK(pattern_of(file, quiet) == "00111110");
  CHECK_FALSE(model_of(file, quiet).plan(mtp_layer(0)));

  file.tensor_names.insert("blk.7.nextn.eh_proj.weight");
  const Model model = model_of(file, quiet);
  const Yarn without_gain{16, 4096, 32, 1, true, 1};
  CHECK(pattern_of(file, quiet) == "0011111");
  CHECK(turns_as(*model.plan(2), {512, 1.6e5, adjacent, without_gain, {}, 64, 448}));
  CHECK(turns_as(*model.plan(indexer_layer), {128, 1.6e5, adjacent, without_gain, {}, 64, 64}));
  CHECK(turns_as(*model.plan(mtp_layer(0)), {512, 1e4, adjacent, {}, {}, 64, 448}));
}

}  // namespace
}  // namespace test
