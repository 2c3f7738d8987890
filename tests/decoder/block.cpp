#include "block.hpp"

#include "ropekit/eigen.hpp"

namespace decoder {
namespace {

Vector softmax(const Vector& x) {
  const Vector powers = (x.array() - x.maxCoeff()).exp();
  return powers / powers.sum();
}

float decode_e4m3(std::uint8_t code) {
  const int exponent = code >> 3 & 15;
  const auto mantissa = static_cast<float>((code & 7) + (exponent == 0 ? 0 : 8));
  return std::ldexp(code < 128 ? mantissa : -mantissa, std::max(exponent, 1) - 10);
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
  if (s.latent != 0 && options.fp8_scale > 0) return error("this decoder has no fp8 latent cache");
  Status status;
  const auto whole = [&](const std::string& name, Index rows, Index columns) {
    const std::string key = "layers." + std::to_string(layer) + "." + name + ".weight";
    Matrix weight;
    if (status) status = checkpoint.read(checkpoint.prefix + key, rows, columns, weight);
    return weight;
  };
  // A rank takes some outputs of the projections in, and those inputs of the projections out.
  const auto in = [&](const std::string& name, Index width, Index inputs = 0) -> Matrix {
    const Matrix weight = whole(name, width, inputs == 0 ? s.hidden : inputs);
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
  block.o_ = out("self_attn.o_proj", s.heads * s.value_dim);
  if (s.latent == 0) {
    block.k_ = in("self_attn.k_proj", s.kv_heads * s.head_dim);
    block.v_ = in("self_attn.v_proj", s.kv_heads * s.head_dim);
  } else {
    block.k_ = whole("self_attn.kv_a_proj_with_mqa", s.latent + plan.rotary_dim, s.hidden);
    block.k_norm_ = whole("self_attn.kv_a_layernorm", 1, s.latent);
    block.v_ = in("self_attn.kv_b_proj", s.heads * (plan.rotary_offset + s.value_dim), s.latent);
  }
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
  const auto rotation = step.rotation(*plan_);
  ROPEKIT_TRY(rotation);
  const Matrix x = rms_norm(hidden, input_norm_, sizes_.epsilon);
  Matrix q = times_transposed(x, q_);
  ROPEKIT_TRY(sizes_.latent == 0 ? cache_heads(step, *rotation, x, q)
                                 : cache_latent(step, *rotation, x, q));

  Matrix update = times_transposed(attend(step, q), o_);
  options_.sum_over_ranks(update);
  hidden += update;
  update = feed_forward(rms_norm(hidden, mlp_norm_, sizes_.epsilon));
  options_.sum_over_ranks(update);
  hidden += update;
  return {};
}

// All that a block needs of ropekit: one call from the projections to the cache.
Status Block::cache_heads(const Step& step, const ropekit::Rotation& rotation, const Matrix& x,
                          Matrix& q) {
  const Index dim = sizes_.head_dim;
  const Index slots = std::ssize(step.spans) * step.capacity;
  Matrix k = times_transposed(x, k_);
  const Matrix v = times_transposed(x, v_);
  if (sizes_.qk_norm && !options_.fused) {
    Eigen::Map<Matrix> q_heads(q.data(), q.size() / dim, dim);
    Eigen::Map<Matrix> k_heads(k.data(), k.size() / dim, dim);
    q_heads = rms_norm(q_heads, q_norm_, sizes_.epsilon);
    k_heads = rms_norm(k_heads, k_norm_, sizes_.epsilon);
  }
  const auto write_to = [&](const auto& key_cache, const auto& value_cache) {
    const auto queries = *ropekit::token_rows(q, dim);
    const auto keys = into(*ropekit::token_rows(k, dim), key_cache, step.slots);
    const auto values = into(unrotated(*ropekit::token_rows(v, dim)), value_cache, step.slots);
    if (!sizes_.qk_norm || !options_.fused)
      return ropekit::dispatch::apply(rotation, queries, keys, values);
    return ropekit::dispatch::apply(rotation,
                                    normed(queries, {q_norm_.data(), dim, sizes_.epsilon}),
                                    normed(keys, {k_norm_.data(), dim, sizes_.epsilon}), values);
  };
  const float scale = options_.fp8_scale;
  if (scale == 0) {
    for (Matrix* cache : {&keys_, &values_}) cache->conservativeResize(slots, k.cols());
    return write_to(*ropekit::token_rows(keys_, dim), *ropekit::token_rows(values_, dim));
  }
  const auto as_fp8 = [&](Codes& codes) {
    codes.conservativeResizeLike(Codes::Zero(slots, k.cols()));
    auto* data = reinterpret_cast<ropekit::Float8E4M3*>(codes.data());
    return scaled(ropekit::thd(data, slots, k.cols() / dim, dim), scale);
  };
  ROPEKIT_TRY(write_to(as_fp8(key_codes_), as_fp8(value_codes_)));
  keys_ = key_codes_.unaryExpr(&decode_e4m3) * scale;
  values_ = value_codes_.unaryExpr(&decode_e4m3) * scale;
  return {};
}

// A cached row is the normalised latent, then the rotary key that all heads share.
Status Block::cache_latent(const Step& step, const ropekit::Rotation& rotation, const Matrix& x,
                           Matrix& q) {
  const Index latent = sizes_.latent;
  const Index rotary = plan_->rotary_dim;
  latents_.conservativeResizeLike(Matrix::Zero(std::ssize(step.spans) * step.capacity, k_.rows()));
  const Matrix projected = times_transposed(x, k_);
  const auto rows = *ropekit::token_rows(projected, latent + rotary);
  const auto cache = *ropekit::token_rows(latents_, latent + rotary);
  const auto compressed =
      normed(unrotated(head_slice(rows, 0, latent)), {k_norm_.data(), latent, sizes_.epsilon});
  ROPEKIT_TRY(ropekit::dispatch::apply(rotation, *ropekit::token_rows(q, sizes_.head_dim),
                                       into(windowed(head_slice(rows, latent, rotary), 0),
                                            head_slice(cache, latent, rotary), step.slots),
                                       into(compressed, head_slice(cache, 0, latent), step.slots)));

  const Index own = plan_->rotary_offset;
  const Index value = sizes_.value_dim;
  const Matrix expanded = times_transposed(latents_.leftCols(latent), v_);
  keys_.resize(latents_.rows(), q.cols());
  values_.resize(latents_.rows(), o_.cols());
  for (Index head = 0; head < q.cols() / sizes_.head_dim; ++head) {
    keys_.middleCols(head * sizes_.head_dim, own) = expanded.middleCols(head * (own + value), own);
    keys_.middleCols(head * sizes_.head_dim + own, rotary) = latents_.rightCols(rotary);
    values_.middleCols(head * value, value) =
        expanded.middleCols(head * (own + value) + own, value);
  }
  return {};
}

Matrix Block::attend(const Step& step, const Matrix& q) const {
  const Index dim = sizes_.head_dim;
  const auto scale = static_cast<float>(plan_->softmax_multiplier / std::sqrt(dim));
  const Index value_dim = sizes_.value_dim;
  Matrix out(q.rows(), o_.cols());
  for (const Span& span : step.spans) {
    const Index count = span.end - span.begin;
    for (Index head = 0; head < q.cols() / dim; ++head) {
      const Index kv_head = head / (sizes_.heads / sizes_.kv_heads);
      const auto cached = [&](const Matrix& cache, Index width) {
        return cache.block(span.sequence * step.capacity, kv_head * width, span.end, width);
      };
      Matrix scores =
          times_transposed(q.block(span.row, head * dim, count, dim), cached(keys_, dim));
      for (Index i = 0; i < count; ++i) {
        const Index seen = span.begin + i + 1;
        scores.row(i).head(seen) = softmax(scale * scores.row(i).head(seen));
        scores.row(i).tail(span.end - seen).setZero();
      }
      out.block(span.row, head * value_dim, count, value_dim) =
          times_transposed(scores, Matrix(cached(values_, value_dim).transpose()));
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
