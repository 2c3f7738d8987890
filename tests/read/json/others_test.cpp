// Indexers and multi-token-prediction layers. indexers.json holds what transformers' indexers did.
// The MTP layers' values are from the source of transformers, vLLM and SGLang, worked by hand.
#include <fstream>

#include "configs.hpp"
#include "support/checks.hpp"

using namespace configs;
using namespace ropekit;

namespace {

// Some models write adjacent pairs as halves, in Q and K alike, which changes no score.
bool rotates_as_recorded(const Plan& plan, const nlohmann::json& seen, bool writes_halves) {
  const std::vector<double> x = seen["x"];
  const std::vector<double> y = seen["y"];
  std::vector<double> want = x;
  const auto dims_of = [&](int pair, bool is_half) {
    const int dim = plan.rotary_offset + (is_half ? pair : 2 * pair);
    const auto first = static_cast<std::size_t>(dim);
    return std::pair(first, first + static_cast<std::size_t>(is_half ? plan.rotary_dim / 2 : 1));
  };
  for (int i = 0; i < plan.rotary_dim / 2; ++i) {
    const double position = seen["positions"][static_cast<std::size_t>(plan.axis[i])];
    const double angle = position * plan.inv_freq[i];
    const auto [a, b] = dims_of(i, plan.pairing == Pairing::half);
    const auto [to_a, to_b] = dims_of(i, plan.pairing == Pairing::half || writes_halves);
    want.at(to_a) = plan.gain * (x.at(a) * std::cos(angle) - x.at(b) * std::sin(angle));
    want.at(to_b) = plan.gain * (x.at(a) * std::sin(angle) + x.at(b) * std::cos(angle));
  }
  // The model's angles are float32, at positions up to 701, and its values are below 4.
  return std::equal(want.begin(), want.end(), y.begin(), y.end(),
                    [](double p, double q) { return std::abs(p - q) <= 2e-4; });
}

}  // namespace

TEST_CASE("each indexer rotates as transformers' does") {
  const auto cases =
      nlohmann::json::parse(std::ifstream(ROPEKIT_SOURCE_DIR "/tests/read/json/indexers.json"));
  REQUIRE(cases.size() == 12);
  for (const auto& seen : cases) {
    INFO(seen["config"].dump());
    const auto model = parse(seen["config"].dump());
    REQUIRE_OK(model);
    const auto plan = model->plan(indexer_layer);
    REQUIRE_OK(plan);
    CHECK((plan->head_dim == 20 && plan->softmax_multiplier == 1));
    CHECK((rotates_as_recorded(*plan, seen, false) || rotates_as_recorded(*plan, seen, true)));
  }
}

TEST_CASE("an indexer's own keys are obeyed") {
  const char* const cases[][3] = {
      {"deepseek_v32", "", "half 0+64/128"},
      {"deepseek_v32", R"("indexer_rope_interleave": true)", "adjacent 0+64/128"},
      {"deepseek_v3", R"("index_topk": 2048, "index_rope_dim": 64)", "half 0+64/128"},
      {"glm_moe_dsa", "", "adjacent 0+64/128"},
      {"glm_moe_dsa", R"("indexer_rope_interleave": false)", "half 0+64/128"},
      {"deepseek_v4", "", "adjacent 64+64/128"},
      {"minimax_m3_vl_text", R"("partial_rotary_factor": 0.5, "sparse_attention_config":
          {"sparse_attention_freq": [0, 1], "sparse_index_dim": 96})",
       "half 0+64/96"}};
  for (const auto& [type, keys, shape] : cases) {
    INFO(type << ": " << keys);
    CHECK(shape_of(load(type, keys).plan(indexer_layer).value()) == shape);
  }
  const auto mistral = parse(R"({"dim": 1024, "n_layers": 4, "n_heads": 8, "qk_nope_head_dim": 64,
      "dsa": {"head_dim": 96, "rope_head_dim": -1}})");
  CHECK(shape_of(mistral.value().plan(indexer_layer).value()) == "adjacent 0+64/96");
  CHECK(has_theta(load("deepseek_v32", "", {.theta = 70}).plan(indexer_layer).value(), 70));
}

TEST_CASE("MTP layers rotate as the kind of layer that they are") {
  const std::string step = R"("num_hidden_layers": 2, "num_nextn_predict_layers": 2,
      "layer_types": ["full_attention", "sliding_attention", "sliding_attention", "full_attention"],
      "rope_theta": [10, 20, 30, 40], "partial_rotary_factors": [0.5, 1, 0.25, 0.75],
      "rope_scaling": {"rope_type": "linear", "factor": 2})";
  const std::string v4 = R"("num_hidden_layers": 2, "num_nextn_predict_layers": 1,
      "rope_scaling": {"rope_type": "linear", "factor": 2}, "compress_ratios": )";
  const std::string one = R"("num_nextn_predict_layers": 1)";
  const struct {
    std::string type, keys;
    int number;
    const char* shape;
    double theta, factor = 1;
  } cases[] = {
      {"step3p5", step, 0, "half 0+32/128", 30},
      {"step3p5", step, 1, "half 0+96/128", 40, 2},
      {"deepseek_v4", v4 + "[128, 4, 0]", 0, "adjacent 448+64/512", 1e4},
      {"deepseek_v4", v4 + "[128, 4]", 0, "adjacent 448+64/512", 1e4},
      {"deepseek_v4", v4 + "[0, 0, 4]", 0, "adjacent 448+64/512", 1.6e5, 2},
      {"deepseek_v3", one, 0, "adjacent 128+64/192", 1e4},
      {"glm4_moe", R"("num_mtp_layers": 2)", 1, "half 0+64/128", 1e4},
      {"glm4v_moe_text", one, 0, "half 0+64/128", 1e4},
      {"qwen3_next", "", 0, "half 0+64/256", 1e4},
      {"qwen3_5_text", R"("mtp_num_hidden_layers": 1)", 0, "half 0+64/256", 1e4},
      {"mimo", one, 0, "half 0+128/128", 1e4},
      {"mimo_v2", R"("rope_theta": 5e6, "swa_rope_theta": 70)", 0, "half 0+128/128", 70},
      {"mellum", one, 0, "half 0+128/128", 1e4},
      {"mellum", one + R"(, "mtp_layer_types": ["full_attention"])", 0, "half 0+128/128", 5e5},
      {"dots3_note", one, 0, "adjacent 192+64/256", 5e4}};
  for (const auto& [type, keys, number, shape, theta, factor] : cases) {
    INFO(type << ": " << keys);
    const auto plan = load(type, keys).plan(mtp_layer(number));
    REQUIRE_OK(plan);
    CHECK(shape_of(*plan) == shape);
    CHECK(has_theta(*plan, theta, factor));
  }
  const Model switched =
      load("step3p5", step + R"(, "use_rope_layers": [true, true, false, true])");
  CHECK(switched.plan(mtp_layer(0)).value().rotary_dim == 0);
  CHECK(switched.plan(mtp_layer(1)).value().rotary_dim == 96);
  CHECK(load("nemotron_h", one).plan(mtp_layer(0)).value().rotary_dim == 0);
}

TEST_CASE("a rotation that is not settled is left out, and the layers still load") {
  const char* const cases[][2] = {
      {"llama", R"("index_topk": 8, "num_nextn_predict_layers": 1)"},
      {"deepseek_v3", R"("num_nextn_predict_layers": 0)"},
      {"deepseek_v3", R"("num_nextn_predict_layers": "many")"},
      {"deepseek_v3", R"("num_nextn_predict_layers": 1, "num_mtp_layers": 2)"},
      {"deepseek_v32", R"("index_head_dim": 32)"},
      {"deepseek_v32", R"("index_rope_dim": 32)"},
      {"deepseek_v32", R"("indexer_rope_interleave": "maybe")"},
      {"minimax_m3_vl_text", ""},
      {"qwen4_exp_text", ""},
      {"step3p5", R"("num_hidden_layers": 1, "num_nextn_predict_layers": 1, "rope_theta": [10])"},
      {"step3p5", R"("num_hidden_layers": 1, "num_nextn_predict_layers": 1,
          "layer_types": ["full_attention"])"},
      {"mellum", R"("num_mtp_layers": 1, "mtp_per_layer_config": {"0": {"head_dim": 64}})"},
      {"mellum", R"("num_mtp_layers": 1, "rope_parameters": {"full_attention": {"rope_theta": 5},
          "sliding_attention": {"rope_theta": 6, "factor": 2}})"}};
  for (const auto& [type, keys] : cases) {
    INFO(type << ": " << keys);
    CHECK(load(type, keys).other_layers().empty());
  }
}
