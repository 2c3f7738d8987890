// One transformer block, or one tensor-parallel rank's share of it.
#pragma once

#include <functional>

#include "step.hpp"

namespace decoder {

struct BlockOptions {
  bool fused = true;  // QK-norm, RoPE and the cache write in one call
  Index rank = 0;     // takes its share of the heads and of the MLP's width
  Index ranks = 1;
  std::function<void(Matrix&)> sum_over_ranks = [](Matrix&) {};
};

// The only product in the decoder, so that Eigen compiles it once.
Matrix times_transposed(const Eigen::Ref<const Matrix>& x, const Eigen::Ref<const Matrix>& weight);
Matrix rms_norm(const Matrix& x, const Matrix& weight, float epsilon);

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

  Status rotate_and_cache(Step& step, Matrix& q, Matrix& k);
  Matrix attend(const Step& step, const Matrix& q) const;
  Matrix feed_forward(const Matrix& x) const;

  const ropekit::Plan* plan_ = nullptr;
  Sizes sizes_;
  BlockOptions options_;
  Matrix input_norm_, q_, k_, v_, o_, q_norm_, k_norm_, mlp_norm_, router_;
  std::vector<Mlp> mlps_;
  Matrix keys_, values_;  // the cache: one row a slot
};

}  // namespace decoder
