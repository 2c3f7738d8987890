#include "checkpoint.hpp"

#include <cstring>
#include <fstream>

#include <nlohmann/json.hpp>

#include "ropekit/readers.hpp"

namespace decoder {
namespace {

using Json = nlohmann::json;

Result<Sizes> read_sizes(const Json& root, const Json& config) {
  // Gives the first of these keys that the config has.
  const auto size = [&](auto... keys) -> Index {
    for (const char* key : {keys...}) {
      if (config.contains(key) && config[key].is_number_unsigned()) return config[key];
    }
    return 0;
  };
  const Json epsilon = config.value("rms_norm_eps", Json());
  const Index experts = size("num_experts", "num_local_experts");
  if (!epsilon.is_number() || size("vocab_size") <= 0 || size("hidden_size") <= 0) {
    return error("config.json needs a positive vocab_size, hidden_size and rms_norm_eps");
  }
  return Sizes{.vocabulary = size("vocab_size"),
               .hidden = size("hidden_size"),
               .mlp = size("intermediate_size_mlp", "intermediate_size"),
               .latent = size("kv_lora_rank"),
               .value_dim = size("v_head_dim"),
               .experts = experts,
               .experts_per_token = std::min(size("num_experts_per_tok"), experts),
               .expert_mlp = size("moe_intermediate_size", "intermediate_size"),
               .normalise_experts = config.value("norm_topk_prob", Json()) == true,
               .tied_embeddings = root.value("tie_word_embeddings", Json()) == true,
               .epsilon = epsilon};
}

// These keys change the result and have no tensor to show for it.
Status check_outside_attention(const Json& config) {
  const Json supported = {{"hidden_act", "silu"},
                          {"hidden_activation", "silu"},
                          {"embedding_multiplier", 1},
                          {"residual_multiplier", 1},
                          {"logits_scaling", 1},
                          {"scale_emb", 1},
                          {"final_logit_softcapping", nullptr}};
  for (const auto& entry : supported.items()) {
    const Json found = config.value(entry.key(), entry.value());
    if (found == entry.value()) continue;
    return error(entry.key() + " is " + found.dump() + "; this decoder has only " +
                 entry.value().dump());
  }
  return {};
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
  const Json root = Json::parse(std::ifstream(folder / "config.json"), nullptr, false);
  const Json& config = root.contains("text_config") ? root["text_config"] : root;
  if (!config.is_object()) return error("the folder needs a config.json as transformers saves it");
  const auto sizes = read_sizes(root, config);
  ROPEKIT_TRY(sizes);
  auto file = ropekit::safetensors::File::read(folder / "model.safetensors");
  ROPEKIT_TRY(file);
  const bool is_nested = file->tensors().contains("model.language_model.norm.weight");
  return Checkpoint{*std::move(rope), *sizes, check_outside_attention(config),
                    is_nested ? "model.language_model." : "model.", *std::move(file)};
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

LayerWeights::LayerWeights(const Checkpoint& checkpoint, int layer, const std::string& part,
                           Index rank, Index ranks)
    : checkpoint_(checkpoint),
      prefix_(checkpoint.prefix + "layers." + std::to_string(layer) + "." + part),
      rank_(rank),
      ranks_(ranks) {}

bool LayerWeights::has(const std::string& name) const {
  return checkpoint_.file.tensors().contains(prefix_ + name + ".weight");
}

Matrix LayerWeights::whole(const std::string& name, Index rows, Index columns) {
  const std::string key = prefix_ + name + ".weight";
  read_.insert(key);
  Matrix weight;
  if (status_) status_ = checkpoint_.read(key, rows, columns, weight);
  return weight;
}

Index LayerWeights::share(const std::string& name, Index size) {
  if (size % ranks_ != 0) {
    status_ = error("the number of ranks must divide " + name + "'s " + std::to_string(size));
  }
  return size / ranks_;
}

Matrix LayerWeights::share_of_rows(const std::string& name, Index rows, Index columns) {
  const Matrix weight = whole(name, rows, columns);
  const Index count = share(name, weight.rows());
  return weight.middleRows(rank_ * count, count);
}

Matrix LayerWeights::share_of_columns(const std::string& name, Index rows, Index columns) {
  const Matrix weight = whole(name, rows, columns);
  const Index count = share(name, weight.cols());
  return weight.middleCols(rank_ * count, count);
}

Status LayerWeights::finish(const std::string& read_elsewhere) const {
  ROPEKIT_TRY(status_);
  for (const auto& [name, tensor] : checkpoint_.file.tensors()) {
    if (!name.starts_with(prefix_) || read_.contains(name)) continue;
    if (!read_elsewhere.empty() && name.starts_with(prefix_ + read_elsewhere)) continue;
    // Old checkpoints store RoPE's frequencies, which transformers ignores too.
    if (!name.ends_with(".inv_freq")) return error("this decoder has no use for " + name);
  }
  return {};
}

}  // namespace decoder
