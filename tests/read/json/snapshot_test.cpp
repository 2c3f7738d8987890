// What every name of the family table gives under a few configs. The stored answers are ropekit's
// own, so they guard against change and prove nothing right.
// With ROPEKIT_WRITE_SNAPSHOT set, the test writes snapshot.txt first.
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <map>
#include <sstream>
#include <utility>

#include "configs.hpp"

using namespace configs;
using namespace ropekit;
using nlohmann::json;

namespace {

const std::string sizes = R"("hidden_size": 1536, "num_attention_heads": 8,
    "num_hidden_layers": 13, "max_position_embeddings": 32768, )";
const std::string yarn_block =
    R"({"rope_type": "yarn", "factor": 4, "mscale": 1, "mscale_all_dim": 0.5,
    "original_max_position_embeddings": 1024})";

// Keys that only a few families read, with values that are nobody's default.
const std::string own_sizes = R"("n_layers": 5, "num_layers": 5, "depth": 5, "num_single_layers": 2,
    "num_visual_blocks": 3, "decoder_num_hidden_layers": 3, "dim": 512, "embed_dim": 768,
    "n_heads": 8, "seq_length": 512, "max_context": 256, "global_head_dim": 160)";
const std::string own_widths = R"("kv_channels": 96, "attention_head_dim": 112, "rotary_dim": 16,
    "qk_rope_head_dim": 24, "qk_nope_head_dim": 40, "swa_head_dim": 48, "rotary_pct": 0.5,
    "hybrid_mla_qk_rope_head_dim": 8, "rope_head_dim": 32, "seq_length": 512,
    "rotary_emb_base": 300, "rope_embedding_base": 400, "rope_local_base_freq": 500,
    "local_rope_theta": 600, "swa_rope_theta": 700, "rope_interleave": false, "rope_ratio": 50)";
const std::string own_layers = R"("num_hidden_layers": 4, "sliding_window_pattern": 3,
    "global_attn_every_n_layers": 2, "full_attention_interval": 3, "layer_group_size": 2,
    "no_rope_layer_interval": 2, "attn_layer_indices": [1], "full_attn_idxs": [2],
    "cross_attention_layers": [0], "layer_rope_theta": [9, 0, 9, 9], "rope_layout": [1, 0, 0, 1],
    "compress_ratios": [0, 4, 0, 4], "hybrid_layer_pattern": [1, 0, 1, 1], "use_mem_rope": true,
    "position_embedding_type": "rope", "use_rotary_positional_embeddings": true,
    "first_k_dense_replace": 1, "sliding_window": null, "rope_scaling_layers": [3],
    "layers_block_type": ["hybrid", "mamba"], )";

const std::pair<const char*, std::string> columns[] = {
    {"bare", R"("vision_config": {})"},
    {"sizes", sizes + R"("seq_length": 512)"},
    {"head", sizes + R"("head_dim": 128, "rope_theta": 12345)"},
    {"part", sizes + R"("head_dim": 128, "partial_rotary_factor": 0.5)"},
    {"yarn", sizes + R"("rope_scaling": )" + yarn_block},
    {"axes", sizes + R"("head_dim": 64, "rope_parameters": {"rope_theta": 777,
         "mrope_section": [12, 12, 8]})"},
    {"types", sizes + R"("num_hidden_layers": 4, "qk_rope_head_dim": 64, "layer_types":
         ["sliding_attention", "full_attention", "linear_attention", "sliding_attention"])"},
    {"names", own_sizes},
    {"width", sizes + own_widths},
    {"lists", sizes + own_layers + R"("rope_scaling": {"type": "linear", "factor": 2})"},
    {"kinds", sizes + R"("kv_lora_rank": 512, "use_mla": false, "qk_nope_head_dim": 64,
         "position_embedding_type": "rotary", "axes_dims_rope": [64, 32, 32],
         "rope_parameters": {"mrope_section": [12, 10, 10]})"},
    {"wraps", R"("text_config": {)" + sizes + R"("seq_length": 512})"}};

// Four hex digits that depend on all that a user can learn from the model.
std::string digest_of(const Model& model) {
  std::uint64_t hash = fingerprint(model);
  const auto add = [&](auto value) {
    hash = (hash ^ static_cast<std::uint64_t>(value)) * 0x9e3779b97f4a7c15 + 1;
  };
  add(model.trained_length);
  add(model.max_length());
  for (int i = 0; i < model.layer_count(); ++i) add(model.layer(i)->head_dim);
  if (model.vision) add(fingerprint(*make_plan(*model.vision)));
  if (const auto& rules = model.multimodal) {
    for (const auto id : {rules->image_token_id, rules->video_token_id, rules->audio_token_id,
                          rules->video_start_token_id}) {
      add(id);
    }
    add(rules->video_time);
    add(rules->spatial_merge_size + 16 * rules->temporal_merge_size);
    add(rules->tokens_per_second);
  }
  add(0);
  std::ostringstream text;
  text << std::hex << std::setfill('0') << std::setw(4) << (hash >> 48);
  return text.str();
}

// Such as "0001 half 0+64/128 10000, half 0+64/128 1e+06": each layer's plan, and the plans.
std::string summary_of(const Model& model) {
  std::ostringstream text;
  text << pattern(model).substr(0, 13);
  const char* separator = " ";
  for (const Spec& spec : model.specs()) {
    text << std::exchange(separator, ", ")
         << (spec.pairing == Pairing::half ? "half " : "adjacent ") << spec.rotary_offset << '+'
         << spec.rotary_dim << '/' << spec.head_dim << ' ' << spec.theta;
  }
  return text.str();
}

std::string cell_of(const Result<Model>& model) {
  if (model) return digest_of(*model) + (model->warnings.empty() ? " " : "?");
  return model.error().code == ErrorCode::unsupported ? "unsup" : "error";
}

std::string row_of(const std::string& key, const std::string& name, bool is_refused) {
  std::string cells;
  std::string summary;
  for (const auto& [title, keys] : columns) {
    json config = json::parse("{" + keys + "}");
    config[key] = key == "architectures" ? json::array({name}) : json(name);
    const auto model = parse(config.dump(), {.policy = Policy::lenient});
    cells += cell_of(model) + " ";
    if (model && summary.empty()) summary = ": " + summary_of(*model);
  }
  INFO(name << " must load under some config, unless its row has a refusal");
  CHECK(summary.empty() == is_refused);
  return cells + name + summary;
}

// Sorted by name, so that the order of the tables does not matter.
std::vector<std::string> snapshot() {
  std::map<std::string, std::string> rows;
  for (const detail::config::Family& family : all_families()) {
    const auto add = [&](const char* key, std::string_view name) {
      rows[std::string(name)] = row_of(key, std::string(name), !family.refusal.empty());
    };
    for (const std::string_view names : {family.names, family.wrappers}) {
      for (const std::string_view name : detail::words_of(names)) {
        add(name[0] < 'a' ? "_class_name" : "model_type", name);
      }
    }
    for (const std::string_view name : detail::words_of(family.classes)) add("architectures", name);
  }
  std::ostringstream titles;
  for (const auto& [title, keys] : columns) titles << std::left << std::setw(6) << title;
  std::vector<std::string> lines{
      "# A digest of the model under each config. With a ?, only the lenient policy loads it.",
      titles.str() + "name: the layers and plans under the first config that loads"};
  for (const auto& [name, row] : rows) lines.push_back(row);
  return lines;
}

}  // namespace

TEST_CASE("every name in the family table gives what it gave when the snapshot was taken") {
  const char* const path = ROPEKIT_SOURCE_DIR "/tests/read/json/snapshot.txt";
  const std::vector<std::string> lines = snapshot();
  if (std::getenv("ROPEKIT_WRITE_SNAPSHOT") != nullptr) {
    std::ofstream file(path);
    for (const std::string& line : lines) file << line << '\n';
  }
  std::ifstream file(path);
  std::string stored;
  for (const std::string& line : lines) {
    std::getline(file, stored);
    INFO("if the change is meant, run this test with ROPEKIT_WRITE_SNAPSHOT=1");
    REQUIRE(line == stored);
  }
  CHECK(!std::getline(file, stored));
}
