#include "block.hpp"

namespace decoder {

// The tensors that the layer has say where its norms stand, and whether it has experts.
Result<Block> Block::make(const Checkpoint& checkpoint, int layer, const ropekit::Plan& plan,
                          const BlockOptions& options) {
  ROPEKIT_TRY(checkpoint.outside_attention);
  auto attention = SelfAttention::make(checkpoint, layer, plan, options);
  ROPEKIT_TRY(attention);
  const Sizes& s = checkpoint.sizes;
  Block block;
  block.sizes_ = s;
  block.options_ = options;
  block.attention_ = *std::move(attention);

  LayerWeights weights(checkpoint, layer, "", options.rank, options.ranks);
  const bool post = block.has_post_norms_ = !weights.has("input_layernorm");
  block.attention_norm_ =
      weights.whole(post ? "post_attention_layernorm" : "input_layernorm", 1, s.hidden);
  block.mlp_norm_ =
      weights.whole(post ? "post_feedforward_layernorm" : "post_attention_layernorm", 1, s.hidden);
  const auto add_mlp = [&](const std::string& name, Index width) {
    block.mlps_.push_back({weights.share_of_rows(name + ".gate_proj", width, s.hidden),
                           weights.share_of_rows(name + ".up_proj", width, s.hidden),
                           weights.share_of_columns(name + ".down_proj", s.hidden, width)});
  };
  if (s.experts_per_token > 0 && weights.has("mlp.gate")) {
    block.router_ = weights.whole("mlp.gate", s.experts, s.hidden);
    for (Index e = 0; e < block.router_.rows(); ++e) {
      add_mlp("mlp.experts." + std::to_string(e), s.expert_mlp);
    }
  } else {
    add_mlp(weights.has("feed_forward.gate_proj") ? "feed_forward" : "mlp", s.mlp);
  }
  ROPEKIT_TRY(weights.finish("self_attn."));
  return block;
}

Status Block::forward(Step& step, Matrix& hidden) {
  const auto input = [&](const Matrix& norm) {
    return has_post_norms_ ? hidden : rms_norm(hidden, norm, sizes_.epsilon);
  };
  const auto add = [&](Matrix update, const Matrix& norm) {
    options_.sum_over_ranks(update);
    hidden += has_post_norms_ ? rms_norm(update, norm, sizes_.epsilon) : update;
  };
  const auto q = attention_.project(step, input(attention_norm_));
  ROPEKIT_TRY(q);
  add(attention_.attend(step, *q), attention_norm_);
  add(feed_forward(input(mlp_norm_)), mlp_norm_);
  return {};
}

Matrix Block::Mlp::operator()(const Matrix& x) const {
  const Matrix gated = times_transposed(x, gate);
  const Matrix inner =
      gated.array() / (1 + (-gated.array()).exp()) * times_transposed(x, up).array();
  return times_transposed(inner, down);
}

Matrix Block::feed_forward(const Matrix& x) const {
  if (router_.size() == 0) return mlps_[0](x);
  const Matrix routes = times_transposed(x, router_);
  Matrix out = Matrix::Zero(x.rows(), x.cols());
  for (Index row = 0; row < x.rows(); ++row) {
    Vector shares = softmax(routes.row(row));
    float total = 0;
    for (Index n = 0; n < sizes_.experts_per_token; ++n) {
      Index expert = 0;
      const float share = shares.maxCoeff(&expert);
      out.row(row) += share * mlps_[static_cast<std::size_t>(expert)](x.row(row));
      total += share;
      shares[expert] = -1;
    }
    if (sizes_.normalise_experts) out.row(row) /= total;
  }
  return out;
}

}  // namespace decoder
