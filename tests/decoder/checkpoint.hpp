// A checkpoint folder: its sizes, its RoPE plans and its weights.
#pragma once

#include <Eigen/Core>
#include <string>

#include "ropekit/read/model.hpp"
#include "safetensors.hpp"

namespace decoder {

using ropekit::Result;
using ropekit::Status;
using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::RowVectorXf;
using Eigen::Index;

ropekit::Error error(const std::string& message);

struct Sizes {
  Index vocabulary{}, hidden{}, heads{}, kv_heads{}, head_dim{};
  Index value_dim{};
  Index latent{};   // the width of latent attention's compressed K and V; else 0
  Index mlp{};      // of each expert, if there are experts
  Index experts{};  // 0 for a dense model
  Index experts_per_token{};
  bool normalise_experts{}, qk_norm{}, tied_embeddings{};
  float epsilon{};
};

struct Checkpoint {
  // Llama, Qwen3, Qwen3-MoE, Qwen3-VL or a dense DeepSeek-V3, in one model.safetensors. The config
  // is resolved here, once; layers take their plans from `rope`.
  static Result<Checkpoint> load(const std::filesystem::path& folder,
                                 const ropekit::LoadOptions& options = {});

  // Reads a [rows, columns] weight, or a vector if `rows` is 1, as float32.
  Status read(const std::string& name, Index rows, Index columns, Matrix& out) const;

  ropekit::Model rope;
  Sizes sizes;
  std::string prefix;  // of the text model's weights
  ropekit::safetensors::File file;
};

}  // namespace decoder
