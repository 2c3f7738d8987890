// The tables against what transformers and diffusers did; see the record_*.py beside this.
#include <fstream>
#include <map>
#include <set>

#include "configs.hpp"
#include "ropekit/multimodal/prompt.hpp"
#include "support/checks.hpp"

using namespace configs;
using namespace ropekit;
using nlohmann::json;

namespace {

json recorded(const std::string& file) {
  return json::parse(std::ifstream(ROPEKIT_SOURCE_DIR "/tests/read/json/" + file));
}

const json& observed() {
  static const json all = recorded("observed.json");
  return all;
}

// Writes out the lists that are kept as a cycle and a size.
json expanded(json value) {
  if (!value.is_object()) return value;
  if (!value.contains("cycle")) {
    for (json& member : value) member = expanded(member);
    return value;
  }
  json list = json::array();
  const json& cycle = value["cycle"];
  for (std::size_t i = 0; i < value["size"]; ++i) list.push_back(cycle[i % cycle.size()]);
  return list;
}

// Turns the recorder's probe by the plan's numbers, and compares how far its sum moves.
bool rotates_as_seen(const Plan& plan, const json& seen) {
  const int head_dim = seen[0];
  const int width = seen[1];  // some models pass only the window
  if ((head_dim != 0 && head_dim != plan.head_dim) || seen[2] != plan.axis_count ||
      (width != plan.head_dim && width != plan.rotary_dim)) {
    return false;
  }
  const int start = width == plan.head_dim ? plan.rotary_offset : 0;
  const auto probe = [&](int dim) { return 0.5 + (start + dim) * 37 % 101 / 64.0; };
  const int pairs = plan.rotary_dim / 2;
  const bool half = plan.pairing == Pairing::half;
  test::WorstError worst;
  for (std::size_t token = 0; token < seen[3].size(); ++token) {
    double moved = 0;
    for (int i = 0; i < pairs; ++i) {
      const double a = probe(half ? i : 2 * i);
      const double b = probe(half ? i + pairs : 2 * i + 1);
      const double position =
          observed()["positions"][static_cast<std::size_t>(plan.axis[i])][token];
      const double angle = position * plan.inv_freq[i];
      moved += plan.gain * ((a + b) * std::cos(angle) + (a - b) * std::sin(angle)) - a - b;
    }
    worst.add(moved - seen[3][token].get<double>());
  }
  return worst.value() <= 1e-3;  // float32 angles of up to 700 radians, in some 100 dims
}

bool is_as_seen(const Model& model, const json& entry) {
  const json layers = expanded(entry.value("layers", json::array()));
  if (std::ssize(layers) > model.layer_count()) return false;
  std::set<std::pair<int, int>> pairings;
  for (std::size_t n = 0; n < model.layers().size(); ++n) {
    pairings.emplace(model.layers()[n],
                     entry.value("every_layer", n < layers.size() ? layers[n].get<int>() : -1));
  }
  return std::all_of(pairings.begin(), pairings.end(), [&](std::pair<int, int> indices) {
    const auto [ours, theirs] = indices;
    if (ours < 0 || theirs < 0) return ours == theirs;
    return rotates_as_seen(model.plans()[static_cast<std::size_t>(ours)],
                           observed()["rotations"][static_cast<std::size_t>(theirs)]);
  });
}

json config_of(const json& entry) {
  if (entry.contains("config")) return expanded(entry["config"]);
  json config = observed()["variants"][entry["variant"].get<std::string>()];
  config["model_type"] = entry["type"];
  return config;
}

// A plan that differs from transformers' on purpose must be what docs/configs.md says instead.
bool departs_as_documented(const std::string& type, const Model& model) {
  if (model.plans().size() != 1) return false;
  const Plan& plan = model.plans()[0];
  if (type == "olmo3") return has_theta(plan, 12345);
  return type == "mistral4" && plan.rotary_offset == 64 && plan.rotary_dim == 64 &&
         near(plan.inv_freq[1], std::pow(1e4L, -2.0L / 64)) &&
         near(plan.inv_freq[31], std::pow(1e4L, -62.0L / 64) / 4);
}

// The three rows of a prompt's positions, then its delta.
std::vector<double> positions_of(MultimodalRules rules, const json& request) {
  const auto grids = [&](const char* key, const char* sizes_key) {
    std::vector<Grid> all;
    for (const json& g : request.value(key, json::array())) all.push_back({g[0], g[1], g[2]});
    for (const json& g : request.value(sizes_key, json::array())) all.push_back({1, g[0], g[1]});
    return all;
  };
  using Ids = std::vector<std::int64_t>;
  if (request.value("downsample_mode", "") == "4x") rules.spatial_merge_size = 2;
  const auto got = prompt_positions(
      rules,
      {request["input_ids"].get<Ids>(), request.value("attention_mask", Ids()),
       grids("image_grid_thw", "target_sizes"), grids("video_grid_thw", "target_sizes_videos"),
       request.value("second_per_grid_ts", std::vector<double>()),
       request.value("audio_seqlens", Ids())});
  REQUIRE_OK(got);
  std::vector<double> all(got->ids.begin(), got->ids.end());
  all.insert(all.end(), got->fractional_ids.begin(), got->fractional_ids.end());
  all.push_back(static_cast<double>(got->delta) + got->delta_fraction);
  return all;
}

}  // namespace

TEST_CASE("every model type rotates as it did in transformers") {
  REQUIRE(observed()["cases"].size() > 340);
  for (const json& entry : observed()["cases"]) {
    // transformers ignores some of the variants' keys, as only the lenient policy does.
    const Policy policy = entry.contains("variant") ? Policy::lenient : Policy::strict;
    const auto model = parse(config_of(entry).dump(), {.policy = policy});
    const std::string outcome = entry.value("outcome", "right");
    INFO(entry["type"] << ", " << entry.value("variant", "default") << ": " << outcome << ' '
                       << model.error().message);
    CHECK(static_cast<bool>(model) == (outcome != "refused"));
    if (model) CHECK(is_as_seen(*model, entry) == (outcome != "different on purpose"));
    if (outcome == "different on purpose") CHECK(departs_as_documented(entry["type"], *model));
    const auto strict = parse(config_of(entry).dump());
    CHECK(static_cast<bool>(strict) == (model && model->warnings.empty()));
    if (strict) CHECK(fingerprint(*strict) == fingerprint(*model));
  }
}

TEST_CASE("the record tells a plan from its near misses") {
  const json& cases = observed()["cases"];
  const json entry = *std::find_if(cases.begin(), cases.end(), [](const json& candidate) {
    return candidate["type"] == "llama" && candidate.value("variant", "") == "yarn";
  });
  const auto passes = [&](const LoadOptions& options) {
    return is_as_seen(*parse(config_of(entry).dump(), options), entry);
  };
  CHECK(passes({}));
  CHECK_FALSE(passes({.theta = 10001}));
  CHECK_FALSE(passes({.pairing = Pairing::adjacent}));
  CHECK_FALSE(passes({.scaling = Yarn{.factor = 4, .original_max_position_embeddings = 2048}}));
}

TEST_CASE("prompts get the positions that transformers gave them") {
  const json prompts = recorded("prompts.json");
  std::set<const detail::config::PromptFamily*> covered;
  for (const json& prompt : prompts["cases"]) {
    const std::string type = prompt["type"];
    INFO(type << ' ' << prompt["request"]);
    json config = prompts["ids"];
    config["model_type"] = type;
    const bool is_narrow = detail::is_among(type, "glm4v glm46v glm_ocr");
    config["text_config"] = json::parse(text("llama", is_narrow ? R"("hidden_size": 512)" : ""));
    const auto model = parse(config.dump());
    REQUIRE_OK(model);
    std::vector<double> want = prompt["positions"];
    want.push_back(prompt["delta"]);
    CHECK(positions_of(model->multimodal.value(), prompt["request"]) == want);
    covered.insert(detail::find_row(detail::config::prompt_families, type));
  }
  CHECK(covered.size() == std::size(detail::config::prompt_families));
}

TEST_CASE("diffusion transformers turn as their modules in diffusers did") {
  int compared = 0;
  const json record = recorded("diffusers.json");
  for (const json& entry : record["cases"]) {
    const std::string name = entry["class"];
    json config = entry["config"];
    config["_class_name"] = name;
    const auto model = parse(config.dump());
    INFO(name << ": " << model.error().message);
    const detail::config::Family* const row = detail::config::find_family(name);
    REQUIRE(row != nullptr);
    // HiDream's defaults turn half of its head, which its own attention cannot run.
    const bool loads = row->refusal.empty() && !name.starts_with("HiDream");
    REQUIRE(static_cast<bool>(model) == loads);
    if (!loads) continue;
    CHECK(model->warnings.empty());
    CHECK(fingerprint(*model) == fingerprint(*parse(json{{"_class_name", name}}.dump())));
    if (!entry.contains("inv_freq") || model->plans().empty()) continue;
    const Plan& plan = model->plans()[0];
    CHECK((plan.pairing == Pairing::half ? "half" : "adjacent") == entry["pairing"]);
    REQUIRE(plan.rotary_dim == 2 * std::ssize(entry["inv_freq"]));
    for (int i = 0; i < plan.rotary_dim / 2; ++i) {
      const auto at = static_cast<std::size_t>(i);
      CHECK('0' + plan.axis[i] == entry["axes"].get<std::string>()[at]);
      // The record has angles from float32 cos and sin.
      CHECK(std::abs(plan.inv_freq[i] - entry["inv_freq"][at].get<double>()) <
            1e-5 * plan.inv_freq[i] + 2e-7);
    }
    ++compared;
  }
  CHECK(compared >= 27);
}
