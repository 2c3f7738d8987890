#include "block.hpp"

#include "ropekit/eigen.hpp"

namespace decoder {
namespace {

Vector softmax(const Vector& x) {
  const Vector powers = (x.array() - x.maxCoeff()).exp();
  return powers / powers.sum();
}

}  // namespace

Matrix times_transposed(const Eigen::Ref<const Matrix>& x, const Eigen::Ref<const Matrix>& weight) {
  return x * weight.transpose();
}

Matrix rms_norm(const Matrix& x, const Matrix& weight, float epsilon) {
  Matrix out(x.rows(), x.cols());
  for (Index row = 0; row < x.rows(); ++row) {
    const float mean = x.row(row).squaredNorm() / static_cast<float>(x.cols());
    out.row(row) = x.row(row).cwiseProduct(weight) / std::sqrt(mean + epsilon);
  }
  return out;
}

Result<Block> Block::make(const Checkpoint& checkpoint, int layer, const ropekit::Plan& plan,
                          const BlockOptions& options) {
  const Sizes& s = checkpoint.sizes;
  if (s.kv_heads % options.ranks != 0 || s.mlp % options.ranks != 0) {
    return error("the number of ranks must divide the KV heads and the MLP's width");
  }
  Status status;
  const auto whole = [&](const std::string& name, Index rows, Index columns) {
    const std::string key = "layers." + std::to_string(layer) + "." + name + ".weight";
    Matrix weight;
    if (status) status = checkpoint.read(checkpoint.prefix + key, rows, columns, weight);
    return weight;
  };
  // A rank takes some outputs of the projections in, and those inputs of the projections out.
  const auto in = [&](const std::string& name, Index width) -> Matrix {
    const Matrix weight = whole(name, width, s.hidden);
    const Index share = weight.rows() / options.ranks;
    return weight.middleRows(options.rank * share, share);
  };
  const auto out = [&](const std::string& name, Index width) -> Matrix {
    const Matrix weight = whole(name, s.hidden, width);
    const Index share = weight.cols() / options.ranks;
    return weight.middleCols(options.rank * share, share);
  };

  Block block;
  block.plan_ = &plan;
  block.sizes_ = s;
  block.options_ = options;
  block.input_norm_ = whole("input_layernorm", 1, s.hidden);
  block.mlp_norm_ = whole("post_attention_layernorm", 1, s.hidden);
  block.q_ = in("self_attn.q_proj", s.heads * s.head_dim);
  block.k_ = in("self_attn.k_proj", s.kv_heads * s.head_dim);
  block.v_ = in("self_attn.v_proj", s.kv_heads * s.head_dim);
  block.o_ = out("self_attn.o_proj", s.heads * s.head_dim);
  if (s.qk_norm) {
    block.q_norm_ = whole("self_attn.q_norm", 1, s.head_dim);
    block.k_norm_ = whole("self_attn.k_norm", 1, s.head_dim);
  }
  if (s.experts > 0) block.router_ = whole("mlp.gate", s.experts, s.hidden);
  for (Index e = 0; status && e < std::max<Index>(s.experts, 1); ++e) {
    const std::string mlp = s.experts > 0 ? "mlp.experts." + std::to_string(e) : "mlp";
    block.mlps_.push_back({in(mlp + ".gate_proj", s.mlp), in(mlp + ".up_proj", s.mlp),
                           out(mlp + ".down_proj", s.mlp)});
  }
  ROPEKIT_TRY(status);
  return block;
}

Status Block::forward(Step& step, Matrix& hidden) {
  keys_.conservativeResize(std::ssize(step.spans) * step.capacity, k_.rows());
  values_.conservativeResize(keys_.rows(), v_.rows());

  const Matrix x = rms_norm(hidden, input_norm_, sizes_.epsilon);
  Matrix q = times_transposed(x, q_);
  Matrix k = times_transposed(x, k_);
  ROPEKIT_TRY(rotate_and_cache(step, q, k));
  values_(step.slots, Eigen::seqN(0, v_.rows())) = times_transposed(x, v_);

  Matrix update = times_transposed(attend(step, q), o_);
  options_.sum_over_ranks(update);
  hidden += update;
  update = feed_forward(rms_norm(hidden, mlp_norm_, sizes_.epsilon));
  options_.sum_over_ranks(update);
  hidden += update;
  return {};
}

// All that a block needs of ropekit.
Status Block::rotate_and_cache(Step& step, Matrix& q, Matrix& k) {
  const auto rotation = step.rotation(*plan_);
  ROPEKIT_TRY(rotation);
  const Index dim = sizes_.head_dim;
  const auto queries = *ropekit::token_rows(q, dim);
  const auto keys = *ropekit::token_rows(k, dim);
  const auto cache = *ropekit::token_rows(keys_, dim);
  if (sizes_.qk_norm && options_.fused) {
    const ropekit::RmsNorm q_norm{q_norm_.data(), dim, sizes_.epsilon};
    const ropekit::RmsNorm k_norm{k_norm_.data(), dim, sizes_.epsilon};
    return ropekit::apply(*rotation, normed(queries, q_norm),
                          into(normed(keys, k_norm), cache, step.slots));
  }
  if (sizes_.qk_norm) {
    Eigen::Map<Matrix> q_heads(q.data(), q.size() / dim, dim);
    Eigen::Map<Matrix> k_heads(k.data(), k.size() / dim, dim);
    q_heads = rms_norm(q_heads, q_norm_, sizes_.epsilon);
    k_heads = rms_norm(k_heads, k_norm_, sizes_.epsilon);
  }
  return ropekit::apply(*rotation, queries, into(keys, cache, step.slots));
}

Matrix Block::attend(const Step& step, const Matrix& q) const {
  const Index dim = sizes_.head_dim;
  const auto scale = static_cast<float>(plan_->softmax_multiplier / std::sqrt(dim));
  Matrix out(q.rows(), q.cols());
  for (const Span& span : step.spans) {
    const Index count = span.end - span.begin;
    for (Index head = 0; head < q.cols() / dim; ++head) {
      const Index kv_head = head / (sizes_.heads / sizes_.kv_heads);
      const auto cached = [&](const Matrix& cache) {
        return cache.block(span.sequence * step.capacity, kv_head * dim, span.end, dim);
      };
      Matrix scores = times_transposed(q.block(span.row, head * dim, count, dim), cached(keys_));
      for (Index i = 0; i < count; ++i) {
        const Index seen = span.begin + i + 1;
        scores.row(i).head(seen) = softmax(scale * scores.row(i).head(seen));
        scores.row(i).tail(span.end - seen).setZero();
      }
      out.block(span.row, head * dim, count, dim) =
          times_transposed(scores, Matrix(cached(values_).transpose()));
    }
  }
  return out;
}

Matrix Block::Mlp::operator()(const Matrix& x) const {
  const Matrix gated = times_transposed(x, gate);
  const Matrix inner =
      gated.array() / (1 + (-gated.array()).exp()) * times_transposed(x, up).array();
  return times_transposed(inner, down);
}

Matrix Block::feed_forward(const Matrix& x) const {
  if (sizes_.experts == 0) return mlps_[0](x);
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
