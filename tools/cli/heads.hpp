// Finds Q, K and their positions in a file, whatever their layout and type.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "arguments.hpp"
#include "ropekit/core/view.hpp"
#include "ropekit/model/model.hpp"
#include "tensor_file.hpp"

namespace ropekit::cli {

// A tensor of F64, F32, F16 or BF16, seen as [batch, tokens, heads, head_dim].
struct Heads {
  std::string name{};
  const Tensor* tensor{};
  Layout layout{};

  std::int64_t tokens() const { return layout.batch * layout.tokens; }
  // `token` counts through the whole batch.
  char* head_at(std::int64_t token, std::int64_t head) const;
  void read(std::int64_t token, std::int64_t head, float* values) const;
};

struct Inputs {
  std::vector<Heads> tensors{};
  std::vector<double> positions{};  // [axes, batch x tokens]
  int axes = 1;
  std::int64_t length = 0;  // the largest position plus one, within the limit
};

// The tensors `names`, whose heads suit that layer: as wide as its heads, or for `check` as its
// window too. `positions` names theirs; if the file lacks it, they count from --start.
Result<Inputs> find_inputs(const TensorFile& file, const std::vector<std::string>& names,
                           const std::string& positions, const Model& model, int layer,
                           const Arguments& arguments);

// Turns one head in double, which no kernel does. `position` is the token's on axis 0, and the
// other axes follow at `axis_stride`.
void rotate_in_double(const Plan& plan, const double* position, std::size_t axis_stride,
                      double* head);

}  // namespace ropekit::cli
