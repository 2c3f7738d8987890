#include "checkpoint.hpp"

#include <cstring>
#include <fstream>

#include <nlohmann/json.hpp>

#include "ropekit/readers.hpp"

namespace decoder {
namespace {

Result<Sizes> read_sizes(const nlohmann::json& root, const std::string& type) {
  const nlohmann::json& config = root.contains("text_config") ? root["text_config"] : root;
  std::string missing;
  const auto size = [&](const char* key) -> Index {
    const auto found = config.find(key);
    if (found != config.end() && found->is_number_integer() && *found > 0) return *found;
    missing = key;
    return 1;
  };
  const auto flag = [](const nlohmann::json& from, const char* key) {
    return from.contains(key) && from[key] == true;
  };
  Sizes sizes{.vocabulary = size("vocab_size"),
              .hidden = size("hidden_size"),
              .heads = size("num_attention_heads"),
              .kv_heads = size("num_key_value_heads"),
              .qk_norm = type.starts_with("qwen3"),
              .tied_embeddings = flag(root, "tie_word_embeddings")};
  sizes.mlp = size(type == "qwen3_moe" ? "moe_intermediate_size" : "intermediate_size");
  if (type == "qwen3_moe") {
    sizes.experts = size(config.contains("num_experts") ? "num_experts" : "num_local_experts");
    sizes.experts_per_token = std::min(size("num_experts_per_tok"), sizes.experts);
    sizes.normalise_experts = flag(config, "norm_topk_prob");
  }
  if (type == "deepseek_v3") {
    sizes.latent = size("kv_lora_rank");
    sizes.value_dim = size("v_head_dim");
  }
  if (!config.contains("rms_norm_eps") || !config["rms_norm_eps"].is_number())
    missing = "rms_norm_eps";
  if (!missing.empty()) return error("config.json needs a positive " + missing);
  sizes.epsilon = config["rms_norm_eps"];
  for (const char* key : {"attention_bias", "mlp_bias", "use_sliding_window"}) {
    if (flag(config, key)) return error(std::string("this decoder has no ") + key);
  }
  if (sizes.heads % sizes.kv_heads != 0) return error("the KV heads must divide the heads");
  return sizes;
}

template <class T>
Matrix widen(std::span<const char> bytes, Index rows, Index columns) {
  Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> stored(rows, columns);
  std::memcpy(static_cast<void*>(stored.data()), bytes.data(), bytes.size());
  return stored.template cast<float>();
}

}  // namespace

ropekit::Error error(const std::string& message) {
  ropekit::Error out{.code = ropekit::ErrorCode::invalid_argument};
  message.copy(out.message, sizeof out.message - 1);
  return out;
}

Result<Checkpoint> Checkpoint::load(const std::filesystem::path& folder,
                                    const ropekit::LoadOptions& options) {
  auto rope = ropekit::readers::load_model(folder, options);
  ROPEKIT_TRY(rope);
  const std::string type = rope->model_type;
  if (type != "llama" && type != "qwen3" && type != "qwen3_moe" && type != "qwen3_vl" &&
      type != "deepseek_v3") {
    return error("model_type is " + type +
                 "; this decoder runs llama, qwen3, qwen3_moe, qwen3_vl and deepseek_v3");
  }
  const auto sizes = read_sizes(
      nlohmann::json::parse(std::ifstream(folder / "config.json"), nullptr, false), type);
  ROPEKIT_TRY(sizes);
  auto file = ropekit::safetensors::File::read(folder / "model.safetensors");
  ROPEKIT_TRY(file);
  Checkpoint checkpoint{*std::move(rope), *sizes,
                        type == "qwen3_vl" ? "model.language_model." : "model.", *std::move(file)};
  checkpoint.sizes.head_dim = checkpoint.rope.plans().front().head_dim;
  if (sizes->latent == 0) checkpoint.sizes.value_dim = checkpoint.sizes.head_dim;
  return checkpoint;
}

Status Checkpoint::read(const std::string& name, Index rows, Index columns, Matrix& out) const {
  const auto tensor = file.find(name);
  ROPEKIT_TRY(tensor);
  ropekit::safetensors::Tensor wanted{.shape = {rows, columns}};
  if (rows == 1) wanted.shape = {columns};
  if (tensor->shape != wanted.shape) {
    return error(name + " has shape " + shape_text(*tensor) + "; the config implies " +
                 shape_text(wanted));
  }
  if (tensor->dtype == "F32") {
    out = widen<float>(tensor->bytes, rows, columns);
  } else if (tensor->dtype == "F16") {
    out = widen<Eigen::half>(tensor->bytes, rows, columns);
  } else if (tensor->dtype == "BF16") {
    out = widen<Eigen::bfloat16>(tensor->bytes, rows, columns);
  } else {
    return error(name + " is " + tensor->dtype + "; it must be F32, F16 or BF16");
  }
  return {};
}

}  // namespace decoder
