// Holds what every architecture gives for a few kinds of file against snapshot.txt. The reader
// itself wrote that file, so this guards against change and is no proof of rightness. After a
// change that is meant, run the test with ROPEKIT_WRITE_SNAPSHOT=1 and read the file's diff.
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <set>
#include <sstream>

#include "ropekit/gguf.hpp"
#include "support/catch.hpp"

namespace test {
namespace {

using namespace ropekit;

const char* const path = ROPEKIT_SOURCE_DIR "/tests/read/gguf/snapshot.txt";
const char* const legend =
    "# Written by snapshot_test.cpp. Under each [sample], a result is followed by the names that\n"
    "# give it. A result has a letter for each layer, or - if it does not rotate, and then the\n"
    "# start of each letter's fingerprint. \"from\" gives the source_pairing.\n";

// What a sample file has besides eight layers with heads of 64. Keys lack the architecture's name.
struct Sample {
  std::string title;
  GgufMetadata keys{};
};

const std::string window = "attention.sliding_window";
const std::string scaling = "rope.scaling.";

std::vector<Sample> samples() {
  const auto of_type = [](const char* type) {
    return std::map<std::string, std::string>{{scaling + "type", type}};
  };
  using Tensors = std::map<std::string, std::vector<float>>;
  const Tensors freqs{{"rope_freqs.weight", std::vector<float>(32, 3)}};
  const Tensors long_and_short{{"rope_factors_short.weight", std::vector<float>(32, 2)},
                               {"rope_factors_long.weight", std::vector<float>(32, 5)}};
  return {
      {"a base"},
      {"YaRN",
       {.numbers = {{window, 512},
                    {scaling + "factor", 8},
                    {scaling + "yarn_beta_slow", 2},
                    {scaling + "yarn_log_multiplier", 0.0625}},
        .strings = of_type("yarn")}},
      {"YaRN with its own ramp and gain",
       {.numbers = {{scaling + "factor", 8},
                    {scaling + "original_context_length", 1024},
                    {scaling + "yarn_ext_factor", 0.5},
                    {scaling + "yarn_attn_factor", 1.125},
                    {scaling + "yarn_truncate", 0}},
        .strings = of_type("yarn")}},
      {"linear, with a sliding window and its base",
       {.numbers = {{window, 512},
                    {"rope.freq_base_swa", 2e4},
                    {scaling + "factor", 4},
                    {scaling + "attn_factor", 1.25}}}},
      {"a factor under the type none, and a period of 3",
       {.numbers = {{window, 512}, {window + "_pattern", 3}, {scaling + "factor", 4}},
        .strings = of_type("none")}},
      {"a sliding window of 0", {.numbers = {{window, 0}, {"rope.freq_base_swa", 2e4}}}},
      {"sections", {.arrays = {{"rope.dimension_sections", {12, 10, 10, 0}}}}},
      {"rope_freqs", {.numbers = {{window, 512}}, .tensors = freqs}},
      {"long and short factors", {.tensors = long_and_short}},
      {"those under the type longrope",
       {.strings = of_type("longrope"), .tensors = long_and_short}},
      {"other widths",
       {.numbers = {{window, 512},
                    {"rope.dimension_count", 32},
                    {"rope.dimension_count_swa", 16},
                    {"attention.key_length_swa", 48},
                    {"attention.key_length_mla", 96},
                    {"attention.key_length_mla_swa", 80}}}},
      {"keys that count or skip layers",
       {.numbers = {{"nextn_predict_layers", 1}, {"num_loops", 2}, {"decision.block_count", 1}},
        .arrays = {{"attention.head_count_kv", {2, 0, 2, 2, 0, 2, 2, 2}},
                   {"attention.recurrent_layers", {1, 0, 1, 1, 0, 0, 1, 0}}}}},
      {"a flag for each layer that rotates",
       {.arrays = {{"attention.rope_pattern", {1, 1, 0, 1, 1, 0, 1, 1}}}}},
      {"alpha, and not finetuned",
       {.numbers = {{scaling + "alpha", 50}, {scaling + "finetuned", 0}}}},
      {"4 layers", {.numbers = {{window, 512}, {"block_count", 4}}}},
      {"32 layers", {.numbers = {{window, 512}, {"block_count", 32}}}},
      {"64 layers, with a sliding base and rope_freqs",
       {.numbers = {{window, 512}, {"block_count", 64}, {"rope.freq_base_swa", 2e4}},
        .tensors = freqs}},
  };
}

// Adds the keys that `file` does not have yet.
void add(const GgufMetadata& keys, GgufMetadata& file) {
  const std::string prefix = file.strings.at("general.architecture") + ".";
  const auto add_new = [&](const auto& from, auto& to) {
    for (const auto& [key, value] : from) {
      if (!file.numbers.contains(prefix + key)) to.emplace(prefix + key, value);
    }
  };
  add_new(keys.numbers, file.numbers);
  add_new(keys.arrays, file.arrays);
  add_new(keys.strings, file.strings);
  file.tensors.insert(keys.tensors.begin(), keys.tensors.end());
}

GgufMetadata file_of(const std::string& name, const std::vector<GgufMetadata>& sets_of_keys) {
  GgufMetadata file{.strings = {{"general.architecture", name}}};
  for (const GgufMetadata& keys : sets_of_keys) add(keys, file);
  add({.numbers = {{"block_count", 8},
                   {"context_length", 4096},
                   {"embedding_length", 256},
                   {"attention.head_count", 4}}},
      file);
  return file;
}

Result<Model> load(const GgufMetadata& file, Policy policy) {
  return parse_gguf(file, "sample", {.policy = policy, .on_warning = [](std::string_view) {}});
}

// The keys that this architecture cannot do without. Others would refuse them.
std::vector<GgufMetadata> required_keys(const std::string& name) {
  std::vector<double> alternating(64);
  for (std::size_t i = 0; i < alternating.size(); i += 2) alternating[i] = 1;
  std::vector<GgufMetadata> required{
      {.numbers = {{"leading_dense_block_count", 1}}},
      {.numbers = {{"full_attention_interval", 2}}},
      {.numbers = {{"attention.compress_rope_freq_base", 2e5}}},
      {.arrays = {{"attention.compress_ratios", alternating}}},
      {.arrays = {{"attention.cross_attention_layers", {3}}}},
      {.arrays = {{"rope.dimension_sections", {8, 12, 12, 0}}}},
      {.arrays = {{window + "_pattern", alternating}}},
      {.tensors = {{"rope_freqs.weight", std::vector<float>(32, 2)}}}};
  for (auto i = std::ssize(required) - 1; i >= 0; --i) {
    std::vector<GgufMetadata> others = required;
    others.erase(others.begin() + i);
    if (load(file_of(name, others), Policy::lenient)) required = others;
  }
  return required;
}

std::string short_fingerprint(const Plan& plan) {
  std::ostringstream text;
  text << std::hex << std::setfill('0') << std::setw(8) << (fingerprint(plan) >> 32);
  return text.str();
}

std::string describe(const Result<Model>& model) {
  if (!model) {
    const ErrorCode code = model.error().code;
    if (code == ErrorCode::invalid_config) return "invalid_config";
    if (code == ErrorCode::unsupported) return "unsupported";
    return "error " + std::to_string(static_cast<int>(code));
  }
  std::string text;
  for (const int plan : model->layers()) text += plan < 0 ? '-' : static_cast<char>('a' + plan);
  for (std::size_t i = 0; i < model->plans().size(); ++i) {
    const Plan& plan = model->plans()[i];
    text.append(" ").append(short_fingerprint(plan));
    if (plan.max_length == max_sequence_length) continue;
    text.append(" past ").append(std::to_string(plan.max_length)).append(" ");
    text.append(short_fingerprint(make_plan(model->specs()[i], plan.max_length + 1).value()));
  }
  if (!model->source_pairing) return text;
  return text + (model->source_pairing == Pairing::half ? " from half" : " from adjacent");
}

std::string result_of(const GgufMetadata& file) {
  const std::string strict = describe(load(file, Policy::strict));
  const std::string lenient = describe(load(file, Policy::lenient));
  return strict == lenient ? strict : strict + "; lenient " + lenient;
}

// For each sample's title, the result of each name.
using Snapshot = std::map<std::string, std::map<std::string, std::string>>;

Snapshot take_snapshot() {
  const GgufMetadata base{.numbers = {{"rope.freq_base", 5e5}}};
  Snapshot snapshot;
  // The list of names is all that this test takes from `detail`.
  for (const auto& row : detail::gguf::architectures) {
    for (const std::string_view word : detail::words_of(row.names)) {
      const std::string name(word);
      snapshot["bare"][name] = result_of(file_of(name, {}));
      const std::vector<GgufMetadata> required = required_keys(name);
      for (const auto& [title, keys] : samples()) {
        std::vector<GgufMetadata> all{keys, base};
        all.insert(all.end(), required.begin(), required.end());
        snapshot[title][name] = result_of(file_of(name, all));
      }
    }
  }
  return snapshot;
}

void write(const Snapshot& snapshot) {
  std::ofstream file(path);
  file << legend;
  for (const auto& [title, results] : snapshot) {
    std::map<std::string, std::string> names_by_result;
    for (const auto& [name, result] : results) names_by_result[result].append(" ").append(name);
    file << "\n[" << title << "]\n";
    for (const auto& [result, names] : names_by_result) file << result << ':' << names << '\n';
  }
}

Snapshot read_stored() {
  Snapshot snapshot;
  std::ifstream file(path);
  std::string title;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('[')) title = line.substr(1, line.find(']') - 1);
    const std::size_t colon = line.find(':');
    if (line.starts_with('#') || colon == std::string::npos) continue;
    std::istringstream names(line.substr(colon + 1));
    for (std::string name; names >> name;) snapshot[title][name] = line.substr(0, colon);
  }
  return snapshot;
}

TEST_CASE("every architecture gives what the snapshot holds") {
  Snapshot now = take_snapshot();
  const char* const writes = std::getenv("ROPEKIT_WRITE_SNAPSHOT");
  if (writes != nullptr && std::string_view(writes) == "1") write(now);
  Snapshot stored = read_stored();

  // A name that only one side has is compared with an empty result.
  std::set<std::pair<std::string, std::string>> titles_and_names;
  for (const Snapshot* side : {&now, &stored}) {
    for (const auto& [title, results] : *side) {
      for (const auto& [name, result] : results) titles_and_names.emplace(title, name);
    }
  }
  for (const auto& [title, name] : titles_and_names) {
    INFO(name << " with " << title);
    CHECK(now[title][name] == stored[title][name]);
  }
}

}  // namespace
}  // namespace test
