// Finds Q, K and their positions in a file, whatever their names, layout and type. Where that
// would be a guess, the error asks for a flag.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "arguments.hpp"
#include "ropekit/core/view.hpp"
#include "ropekit/read/model.hpp"
#include "tensor_file.hpp"

namespace ropekit::cli {

// The value of --q or --k that leaves that tensor out.
inline constexpr std::string_view left_out = "none";

// Reads IN or DUMP, and each .npy file that is given in place of a tensor's name.
Status read_tensors(const Arguments& arguments, TensorFile& file);

// --positions, or else the usual name that the file has. Error: another tensor may hold them.
Result<std::string> positions_name(const TensorFile& file, const Arguments& arguments);

// A tensor that is not among `taken`, and may be `role` ("q" or "k") or its result under another
// name. Empty if there is none.
std::string find_lookalike(const TensorFile& file, const std::string& role,
                           const std::vector<std::string>& taken);

// A tensor of F64, F32, F16 or BF16, seen as [batch, tokens, heads, head_dim].
struct Heads {
  std::string name{};
  const Tensor* tensor{};
  Layout layout{};
  // [axes, batch x tokens]. It is empty for a Q whose tokens are the last of a longer K's.
  std::vector<double> positions{};
  int axes = 1;

  std::int64_t tokens() const { return layout.batch * layout.tokens; }
  // `token` counts through the whole batch.
  char* head_at(std::int64_t token, std::int64_t head) const;
  void read(std::int64_t token, std::int64_t head, float* values) const;
};

struct Inputs {
  std::vector<Heads> tensors{};
  std::int64_t length = 0;  // the largest position plus one, within the limit
};

// The name of a tensor, and that of its positions. If the file lacks those, they count from
// --start.
struct Wanted {
  std::string name{}, positions{};
};

// Tensors whose heads suit that layer: as wide as its heads, or for `check` as its window too.
Result<Inputs> find_inputs(const TensorFile& file, const std::vector<Wanted>& wanted,
                           const Model& model, int layer, const Arguments& arguments);

// Rotates one head in double, which no kernel does. `position` is the token's on axis 0, and the
// other axes follow at `axis_stride`.
void rotate_in_double(const Plan& plan, const double* position, std::size_t axis_stride,
                      double* head);

}  // namespace ropekit::cli
