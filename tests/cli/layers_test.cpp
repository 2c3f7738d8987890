// A layer's attention, and the rotations outside the text layers, in each command.
#include "folder.hpp"

using namespace ::cli;

namespace {

// Writes layered.json with these keys changed, as other.json.
void write_changed(const Folder& folder, const json& changes) {
  json config = json::parse(folder.read("layered.json"));
  config.update(changes);
  folder.write("other.json", config.dump());
}

}  // namespace

TEST_CASE("plan shows each layer's attention") {
  const Folder folder;
  const json all = json::parse(folder.run("plan layered.json --json").out);
  CHECK(all["attention_error"].is_null());
  REQUIRE(all["attention"].size() == 4);
  const json& chunked = all["attention"][0];
  CHECK(chunked["kind"] == "sliding");
  CHECK(chunked["window"] == 16);
  CHECK(chunked["is_chunked"] == true);
  CHECK(chunked["query_heads"] == 6);
  CHECK(chunked["key_heads"] == 2);
  CHECK(chunked["softmax_scale"] == 0.5);
  CHECK(chunked["key_norm"]["after_rotation"] == true);
  CHECK(chunked["key_norm"]["weights"] == "none");
  CHECK(chunked["query_scale"].is_null());
  const json& unrotated = all["attention"][3];
  CHECK(unrotated["query_norm"].is_null());
  CHECK(unrotated["query_scale"] == json{{"beta", 0.25}, {"period", 8}, {"offset", 1}});

  const std::string text = folder.run("plan layered.json").out;
  CHECK(contains(text, "sliding, in chunks of 16 tokens"));
  CHECK(contains(text, "1 + 0.25 ln(1 + floor((position + 1) / 8))"));
}

TEST_CASE("a family that was not observed has plans, and no attention") {
  const Folder folder;
  folder.write(
      "other.json",
      R"({"model_type": "mine", "rope_theta": 1e4, "head_dim": 4, "num_hidden_layers": 4})");
  const json all = json::parse(folder.run("plan other.json --json --lenient").out);
  CHECK(all["plans"].size() == 1);
  CHECK(all["attention"].is_null());
  CHECK(contains(all["attention_error"].get<std::string>(), "mine"));
  const std::string compared = "diff other.json layered.json --lenient";
  CHECK(contains(folder.run(compared).out, "were not compared"));
  CHECK(json::parse(folder.run(compared + " --json").out)["attention_compared"] == false);
}

TEST_CASE("diff compares attention, which is in no fingerprint") {
  const Folder folder;
  const auto fingerprint_of = [&](const std::string& name) {
    return json::parse(folder.run("plan --json " + name).out)["fingerprint"];
  };
  const auto check = [&](const json& changes, const char* kind, const json& layers) {
    write_changed(folder, changes);
    const Outcome outcome = folder.run("diff layered.json other.json --json");
    INFO(outcome.out);
    CHECK(outcome.status == 3);
    const json found = json::parse(outcome.out)["differences"];
    REQUIRE(!found.empty());
    for (const json& difference : found) {
      CHECK(difference["kind"] == kind);
      CHECK(difference["layers"] == layers);
    }
    CHECK(fingerprint_of("other.json") == fingerprint_of("layered.json"));
  };
  check({{"attention_chunk_size", 32}}, "layer_kind", {0, 1, 2});
  check({{"num_key_value_heads", 3}}, "heads", {0, 1, 2, 3});
  check({{"use_qk_norm", false}}, "norm", {0, 1, 2});
  check({{"rms_norm_eps", 1e-3}}, "norm", {0, 1, 2});
  check({{"floor_scale", 9}}, "query_scale", {3});

  folder.write("a.json", R"({"model_type": "mistral", "sliding_window": 1000000})");
  folder.write("b.json", R"({"model_type": "mistral", "sliding_window": 1000001})");
  CHECK(folder.run("diff a.json b.json").out.starts_with("layer_kind: "));

  folder.write("a.json", R"({"model_type": "granite", "attention_multiplier": 0.125})");
  folder.write("b.json", R"({"model_type": "granite", "attention_multiplier": 0.5})");
  const json found = json::parse(folder.run("diff a.json b.json --json").out)["differences"];
  REQUIRE(found.size() == 1);
  CHECK(found[0]["kind"] == "softmax_scale");
  CHECK(found[0]["ratio"] == 4);
}

TEST_CASE("the other rotations are chosen as a layer is") {
  const Folder folder;
  for (const std::string choice : {"indexed.json --layer indexer", "indexed.json --layer mtp.0",
                                   "vision.json --lenient --layer vision"}) {
    INFO(choice);
    const std::string model = choice.substr(0, choice.find(" --layer"));
    REQUIRE(folder.run("vectors " + choice + " out").status == 0);
    const Outcome outcome = folder.run("check " + model + " out --json");
    CHECK(outcome.status == 0);
    CHECK(json::parse(outcome.out)["layer"] == choice.substr(choice.rfind(' ') + 1));
  }
  // DeepSeek V3.2's indexer turns the front of its heads, in halves: dim 0 goes with dim 4.
  std::vector<float> head(12);
  head[0] = 1;
  folder.write("in", Tensors().add("q", "F32", {1, 1, 12}, head).bytes());
  REQUIRE(folder.run("apply indexed.json in in --layer indexer --start 2").status == 0);
  CHECK(std::abs(folder.tensor<float>("in", "q")[4] - std::sin(2.0)) < 2e-7);
  folder.write("in", Tensors().add("q", "F32", {1, 1, 12}, head).bytes());
  REQUIRE(
      folder.run("apply indexed.json in in --layer indexer --start 2 --pairing adjacent").status ==
      0);
  CHECK(std::abs(folder.tensor<float>("in", "q")[1] - std::sin(2.0)) < 2e-7);
  CHECK(folder.run("table indexed.json table --rows 2 --layer mtp").status == 0);

  const json all = json::parse(folder.run("plan indexed.json --json").out);
  CHECK(all["indexer"]["head_dim"] == 12);
  CHECK(all["mtp"] == all["plans"]);
  folder.check_fails("vectors indexed.json a --layer mtp.1", 1, "multi-token-prediction layer 1");
  folder.check_fails("vectors nope.json a --layer indexer", 1, "no indexer");
  for (const std::string word : {"-1000", "mtp.16", "mtp.", "tower", "1x"}) {
    folder.check_fails("vectors indexed.json a --layer=" + word, 2, "vision, indexer, mtp");
  }
}

TEST_CASE("diff compares indexers") {
  const Folder folder;
  json config = json::parse(folder.read("indexed.json"));
  config["index_head_dim"] = 16;
  folder.write("other.json", config.dump());
  CHECK(folder.run("diff indexed.json other.json").out.starts_with("window: the indexer: "));
}
