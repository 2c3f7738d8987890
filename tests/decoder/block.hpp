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
  float fp8_scale = 0;  // if positive, the cache holds fp8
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

  using Codes = Eigen::Matrix<std::uint8_t, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  // Both turn `q`, and bring `keys_` and `values_` up to date.
  Status cache_heads(const Step& step, const ropekit::Rotation& rotation, const Matrix& x,
                     Matrix& q);
  Status cache_latent(const Step& step, const ropekit::Rotation& rotation, const Matrix& x,
                      Matrix& q);
  Matrix attend(const Step& step, const Matrix& q) const;
  Matrix feed_forward(const Matrix& x) const;

  const ropekit::Plan* plan_ = nullptr;
  Sizes sizes_;
  BlockOptions options_;
  Matrix input_norm_, q_, k_, v_, o_, q_norm_, k_norm_, mlp_norm_, router_;
  std::vector<Mlp> mlps_;
  // With latent attention, `k_` gives the latent and the rotary key, `k_norm_` is the latent's, and
  // `v_` expands it to each head's key and value.

  // One row a slot. Attention reads the first two, which are the cache unless one of the others is.
  Matrix keys_, values_, latents_;
  Codes key_codes_, value_codes_;
};

}  // namespace decoder
