// The family table against what the models in transformers did; see record_transformers.py.
#include <fstream>
#include <map>
#include <set>

#include "configs.hpp"
#include "ropekit/positions/multimodal.hpp"
#include "support/checks.hpp"

using namespace configs;
using namespace ropekit;
using nlohmann::json;

namespace {

const json& observed() {
  static const json all =
      json::parse(std::ifstream(ROPEKIT_SOURCE_DIR "/tests/config/observed.json"));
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

}  // namespace

TEST_CASE("every model type rotates as it did in transformers") {
  std::set<const detail::config::Family*> guarded;
  for (const json& entry : observed()["cases"]) {
    const auto model = parse(config_of(entry).dump());
    const std::string outcome = entry.value("outcome", "right");
    INFO(entry["type"] << ", " << entry.value("variant", "default") << ": " << outcome << ' '
                       << model.error().message);
    CHECK(static_cast<bool>(model) == (outcome != "refused"));
    if (!model) continue;
    CHECK(is_as_seen(*model, entry) == (outcome == "right"));
    if (outcome == "right") {
      guarded.insert(find_row(detail::config::families, entry["type"].get<std::string>()));
    } else if (outcome != "different on purpose") {
      CHECK(!model->warnings.empty());
    }
  }
  // Rows whose rotation transformers cannot show, by their first names. Other tests hold these.
  constexpr std::string_view unobserved = "chatglm hunyuan_vl jamba kimi_linear nemotron_h";
  for (const detail::config::Family& family : detail::config::families) {
    const std::string_view name = detail::words_of(family.names)[0];
    INFO(name);
    CHECK(guarded.contains(&family) != detail::is_among(name, unobserved));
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

TEST_CASE("videos get the positions that transformers gave them") {
  REQUIRE(!observed()["videos"].empty());
  for (const json& video : observed()["videos"]) {
    INFO(video["type"] << ' ' << video["video_grid_thw"]);
    const Model model = load(video["type"], R"("image_token_id": 4, "video_token_id": 5,
        "vision_config": {"tokens_per_second": )" +
                                                video["tokens_per_second"].dump() + "}");
    const auto grid = [&](const char* key) {
      return std::vector<Grid>{{video[key][0][0], video[key][0][1], video[key][0][2]}};
    };
    const auto got = prompt_positions(*model.multimodal,
                                      {video["input_ids"].get<std::vector<int>>(),
                                       {},
                                       grid("image_grid_thw"),
                                       grid("video_grid_thw"),
                                       video["second_per_grid_ts"].get<std::vector<double>>()});
    REQUIRE_OK(got);
    CHECK(got->ids == video["ids"].get<std::vector<std::int32_t>>());
    CHECK(got->delta == video["delta"].get<std::int64_t>());
  }
}
