// A checkpoint folder: its sizes, what ropekit says of its layers, and its weights.
#pragma once

#include <set>
#include <string>

#include "matrix.hpp"
#include "ropekit/read/model.hpp"
#include "safetensors.hpp"

namespace decoder {

using ropekit::Result;
using ropekit::Status;

ropekit::Error error(const std::string& message);

// What ropekit does not describe, from transformers' standard keys. An absent size is 0.
struct Sizes {
  Index vocabulary{}, hidden{}, mlp{};
  Index latent{}, value_dim{};  // Latent attention has these: the widths of its cache and of V.
  Index experts{}, experts_per_token{}, expert_mlp{};
  bool normalise_experts{}, tied_embeddings{};
  float epsilon{};
};

struct Checkpoint {
  // Reads config.json and one model.safetensors. The config is resolved here, once; layers take
  // their plans and their attention from `rope`.
  static Result<Checkpoint> load(const std::filesystem::path& folder,
                                 const ropekit::LoadOptions& options = {});

  // Reads a [rows, columns] weight, or a vector if `rows` is 1, as float32.
  Status read(const std::string& name, Index rows, Index columns, Matrix& out) const;

  ropekit::Model rope;
  Sizes sizes;
  Status outside_attention;  // An error if the config asks there for what this decoder lacks.
  std::string prefix;        // The names of the text model's weights begin with this.
  ropekit::safetensors::File file;
};

// Reads one part of a layer, such as "self_attn.", for one tensor-parallel rank. Shapes are those
// in the file. After an error all reads are empty, and `finish` gives that error.
class LayerWeights {
 public:
  LayerWeights(const Checkpoint& checkpoint, int layer, const std::string& part, Index rank,
               Index ranks);

  bool has(const std::string& name) const;
  Matrix whole(const std::string& name, Index rows, Index columns);
  // A rank takes some rows of the projections in, and those columns of the projections out.
  Matrix share_of_rows(const std::string& name, Index rows, Index columns);
  Matrix share_of_columns(const std::string& name, Index rows, Index columns);

  // A tensor that was not read is an error too, unless it is in the part `read_elsewhere`: the
  // model computes something with it that this decoder would leave out.
  Status finish(const std::string& read_elsewhere = "") const;

 private:
  Index share(const std::string& name, Index size);

  const Checkpoint& checkpoint_;
  std::string prefix_;
  Index rank_, ranks_;
  std::set<std::string> read_;
  Status status_;
};

}  // namespace decoder
