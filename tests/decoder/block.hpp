// One transformer block, or one tensor-parallel rank's share of it.
#pragma once

#include "self_attention.hpp"

namespace decoder {

class Block {
 public:
  // `plan` must outlive the block.
  static Result<Block> make(const Checkpoint& checkpoint, int layer, const ropekit::Plan& plan,
                            const BlockOptions& options = {});

  Status forward(Step& step, Matrix& hidden);

 private:
  struct Mlp {
    Matrix gate, up, down;
    Matrix operator()(const Matrix& x) const;
  };

  Matrix feed_forward(const Matrix& x) const;

  Sizes sizes_;
  BlockOptions options_;
  SelfAttention attention_;
  bool has_post_norms_ = false;  // The norms take the outputs of the two halves, not their inputs.
  Matrix attention_norm_, mlp_norm_;
  Matrix router_;  // It is empty in a dense block, which has one MLP.
  std::vector<Mlp> mlps_;
};

}  // namespace decoder
