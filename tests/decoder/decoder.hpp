// A greedy decoder on Eigen and ropekit's public API: the integration test, and a worked example.
#pragma once

#include "block.hpp"

namespace decoder {

// Runs after each block's residual, with the block's global layer number.
using Hook = std::function<Status(int layer, const Step&, Matrix& hidden)>;

// Adds level i to the image's rows after text layer i, in prefill.
Status add_deepstack(int layer, const Step& step, Matrix& hidden);

// The whole model, or one pipeline stage of it.
class Decoder {
 public:
  // Holds the layers [first, end); an `end` of 0 means to the last.
  static Result<Decoder> make(const Checkpoint& checkpoint, const BlockOptions& options = {},
                              int first = 0, int end = 0);

  Result<Matrix> embed(const Step& step) const;
  Status run_blocks(Step& step, Matrix& hidden, const Hook& hook = add_deepstack);
  // One row for the last token of each request.
  Matrix logits(const Step& step, const Matrix& hidden) const;
  Result<Matrix> forward(Step& step, const Hook& hook = add_deepstack);

  // For ranks to compare before they start.
  std::uint64_t fingerprint() const { return ropekit::fingerprint(*plans_); }

 private:
  std::unique_ptr<ropekit::ModelPlans> plans_;  // the blocks point into it
  std::vector<Block> blocks_;
  int first_ = 0;
  Sizes sizes_;
  Matrix embeddings_, final_norm_, head_;
};

using Forward = std::function<Result<Matrix>(Step&)>;

// Appends `count` tokens to each request, all in one batch. Returns each request's logits,
// [count, vocabulary].
Result<std::vector<Matrix>> generate(const Forward& forward, std::vector<Request>& requests,
                                     Index count);

}  // namespace decoder
