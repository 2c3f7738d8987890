// One layer's attention and its cache. It knows no model: ropekit::Attention says what to do.
#pragma once

#include <functional>

#include "step.hpp"

namespace decoder {

struct BlockOptions {
  bool fused = true;  // One call does the norms, RoPE, Q's scale and the cache write.
  Index rank = 0;     // A rank takes its share of the heads and of the MLP's width.
  Index ranks = 1;
  std::function<void(Matrix&)> sum_over_ranks = [](Matrix&) {};
  float fp8_scale = 0;  // If it is positive, the cache holds fp8.
};

class SelfAttention {
 public:
  // `plan` must outlive the result.
  static Result<SelfAttention> make(const Checkpoint& checkpoint, int layer,
                                    const ropekit::Plan& plan, const BlockOptions& options = {});

  // Caches the step's keys and values, and gives its queries.
  Result<Matrix> project(Step& step, const Matrix& x);
  // One head's scores after the softmax: a row for each new token, a column for each cached one.
  Matrix scores(const Step& step, const Span& span, const Matrix& q, Index head) const;
  // Gives this rank's term of the layer's output.
  Matrix attend(const Step& step, const Matrix& q) const;

 private:
  using Codes = Eigen::Matrix<std::uint8_t, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  // Both finish `q`, and bring `keys_` and `values_` up to date.
  Status cache_heads(const Step& step, const ropekit::Rotation& rotation, const Matrix& x,
                     Matrix& q);
  Status cache_latent(const Step& step, const ropekit::Rotation& rotation, const Matrix& x,
                      Matrix& q);
  Status rotate_unfused(const Step& step, const ropekit::Rotation& rotation, Matrix& q,
                        Matrix& k) const;
  Index key_head(Index head) const { return head / (layer_.query_heads / layer_.key_heads); }

  const ropekit::Plan* plan_ = nullptr;
  ropekit::Attention layer_;
  BlockOptions options_;
  Index value_dim_ = 0;
  float latent_epsilon_ = 0;
  // In a latent layer `k_` gives the latent and the rotary key, and `v_` expands the latent to each
  // head's key and value. The weights of a norm that has none are empty.
  Matrix q_, k_, v_, o_, q_norm_, k_norm_, latent_norm_;

  // One row a slot. Attention reads the first two, which are the cache unless one of the others is.
  Matrix keys_, values_, latents_;
  Codes key_codes_, value_codes_;
};

}  // namespace decoder
