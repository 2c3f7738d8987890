// The compiled readers, with nlohmann_json and without. With it, each forwards to its namesake in
// the headers, so this tests ropekit::load_model too.
#include "ropekit/readers.hpp"

#include <fstream>

#include "support/checks.hpp"
#include "support/scratch.hpp"

#if defined(NLOHMANN_JSON_VERSION_MAJOR) || defined(XSIMD_VERSION_MAJOR)
#error "readers.hpp must need neither nlohmann_json nor xsimd"
#endif

namespace test {
namespace {

using namespace ropekit;
namespace fs = std::filesystem;

const fs::path ggufs = ROPEKIT_SOURCE_DIR "/tests/read/gguf/files";
const char* const config = R"({"model_type": "qwen2", "head_dim": 8, "num_hidden_layers": 3,
                               "rope_theta": 1000000})";

std::string type_of(const Result<Model>& model) {
  return model ? model->model_type : model.error().message;
}

void check_is_the_config(const Result<Model>& model) {
#ifdef ROPEKIT_WITHOUT_JSON
  CHECK_REFUSED(unsupported, "without nlohmann_json", model);
#else
  REQUIRE(type_of(model) == "qwen2");
  CHECK(model->specs()[0].theta == 77);
#endif
}

const LoadOptions with_theta{.theta = 77};

TEST_CASE("load_model tells a GGUF file by its name or by its first bytes") {
  const Scratch scratch;
  fs::copy(ggufs / "llama.gguf", scratch.path / "blob");
  const auto model = readers::load_model(scratch.path / "blob", with_theta);
  REQUIRE(type_of(model) == "llama");
  CHECK(model->specs()[0].theta == 77);

  for (const char* name : {"text.GGUF", "text"}) std::ofstream(scratch.path / name) << config;
  CHECK_REFUSED(io, "does not begin with GGUF", readers::load_model(scratch.path / "text.GGUF"));
  check_is_the_config(readers::load_model(scratch.path / "text", with_theta));
}

TEST_CASE("in a folder, load_model takes the config, or else the one GGUF model") {
  const Scratch scratch;
  const Error of_empty = readers::load_model(scratch.path).error();
  CHECK(std::string(of_empty.message).find("config.json") != std::string::npos);

  fs::copy(ggufs / "split-00001-of-00002.gguf", scratch.path);
  fs::copy(ggufs / "split-00002-of-00002.gguf", scratch.path);
  fs::copy(ggufs / "phi3.gguf", scratch.path / "mmproj-f16.gguf");
  CHECK(type_of(readers::load_model(scratch.path)) == "llama");

  fs::copy(ggufs / "phi3.gguf", scratch.path);
  CHECK_REFUSED(io, "it holds 2 GGUF models", readers::load_model(scratch.path));

  std::ofstream(scratch.path / "config.json") << config;
  check_is_the_config(readers::load_model(scratch.path, with_theta));
}

TEST_CASE("each reader is compiled, and takes its options") {
  const Scratch scratch;
  std::ofstream(scratch.path / "config.json") << config;
  check_is_the_config(readers::load_config(scratch.path, with_theta));
  check_is_the_config(readers::parse_config(config, "test", with_theta));

  const GgufMetadata metadata{
      .numbers = {{"qwen3.block_count", 2}, {"qwen3.attention.key_length", 8}},
      .strings = {{"general.architecture", "qwen3"}}};
  CHECK(readers::parse_gguf(metadata, "test", with_theta)->specs()[0].theta == 77);
  CHECK(readers::load_gguf(ggufs / "phi3.gguf", with_theta)->specs()[0].theta == 77);
}

TEST_CASE("request_positions is compiled") {
  const MultimodalRules rules{.video_time = VideoTime::frame_index, .image_token_id = 9};
  const auto positions = readers::request_positions(
      rules, R"({"input_ids": [1, 9, 9, 1], "image_grid_thw": [[1, 2, 4]]})");
#ifdef ROPEKIT_WITHOUT_JSON
  CHECK_REFUSED(unsupported, "without nlohmann_json", positions);
#else
  REQUIRE_OK(positions);
  CHECK(positions->ids == std::vector<std::int32_t>{0, 1, 1, 3, 0, 1, 1, 3, 0, 1, 2, 3});
#endif
}

}  // namespace
}  // namespace test
