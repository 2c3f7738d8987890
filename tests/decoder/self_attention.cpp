#include "self_attention.hpp"

#include "ropekit/eigen.hpp"

namespace decoder {
namespace {

using ropekit::LayerKind;
using ropekit::Norm;

float decode_e4m3(std::uint8_t code) {
  const int exponent = code >> 3 & 15;
  const auto mantissa = static_cast<float>((code & 7) + (exponent == 0 ? 0 : 8));
  return std::ldexp(code < 128 ? mantissa : -mantissa, std::max(exponent, 1) - 10);
}

std::span<const float> span_of(const Matrix& weights) {
  return {weights.data(), static_cast<std::size_t>(weights.size())};
}

Status check_supported(const ropekit::Attention& layer, const BlockOptions& options) {
  if (layer.kind == LayerKind::none) return error("this decoder has no layers without attention");
  if (layer.kind == LayerKind::latent && options.fp8_scale > 0) {
    return error("this decoder has no fp8 latent cache");
  }
  if (layer.clip != 0) return error("this decoder has no clip_qkv");
  if (layer.key_layers_back != 0) return error("this decoder shares no keys between layers");
  if (layer.key_heads % options.ranks != 0) {
    return error("the number of ranks must divide the KV heads");
  }
  for (const Norm& norm : {layer.query_norm, layer.key_norm}) {
    if (norm.kind == Norm::Kind::layer) return error("this decoder has no LayerNorm");
    if (norm.whole_projection && options.ranks > 1) {
      return error("Q and K are normed over all their heads, of which each of " +
                   std::to_string(options.ranks) +
                   " tensor-parallel ranks has only some; use pipeline stages instead");
    }
  }
  return {};
}

// Gives the first position that the token at `position` sees.
Index first_seen(const ropekit::Attention& layer, Index position) {
  if (layer.kind != LayerKind::sliding) return 0;
  if (layer.is_chunked) return position - position % layer.window;
  return std::max<Index>(position + 1 - layer.window, 0);
}

// Only the unfused path needs this.
void normalise(Matrix& x, const Norm& norm, const Matrix& weights, Index head_dim) {
  if (norm.kind == Norm::Kind::none) return;
  const Index width = norm.whole_projection ? x.cols() : head_dim;
  Eigen::Map<Matrix> groups(x.data(), x.size() / width, width);
  groups = rms_norm(groups, {}, static_cast<float>(norm.epsilon));
  if (weights.size() == 0) return;
  Eigen::Map<Matrix> repeats(x.data(), x.size() / weights.size(), weights.size());
  repeats.array().rowwise() *= weights.row(0).array() + (norm.plus_one ? 1.0F : 0.0F);
}

}  // namespace

Result<SelfAttention> SelfAttention::make(const Checkpoint& checkpoint, int layer,
                                          const ropekit::Plan& plan, const BlockOptions& options) {
  const auto attention = checkpoint.rope.attention(layer);
  ROPEKIT_TRY(attention);
  ROPEKIT_TRY(check_supported(*attention, options));
  const Sizes& s = checkpoint.sizes;
  const Index heads = attention->query_heads;
  const Index key_heads = attention->key_heads;
  const Index dim = attention->head_dim;
  LayerWeights weights(checkpoint, layer, "self_attn.", options.rank, options.ranks);
  const auto norm_weights = [&](const Norm& norm, Index count, const char* name,
                                const char* other_name) -> Matrix {
    if (norm.weights == Norm::Weights::none) return {};
    if (weights.has(other_name)) name = other_name;
    return norm.weights == Norm::Weights::shared ? weights.whole(name, 1, dim)
                                                 : weights.share_of_columns(name, 1, count * dim);
  };

  SelfAttention out;
  out.plan_ = &plan;
  out.layer_ = *attention;
  out.options_ = options;
  out.value_dim_ = s.value_dim == 0 ? dim : s.value_dim;
  out.q_ = weights.share_of_rows("q_proj", heads * dim, s.hidden);
  out.o_ = weights.share_of_columns("o_proj", s.hidden, heads * out.value_dim_);
  out.q_norm_ = norm_weights(attention->query_norm, heads, "q_norm", "query_layernorm");
  if (attention->kind == LayerKind::latent) {
    out.k_ = weights.whole("kv_a_proj_with_mqa", s.latent + plan.rotary_dim, s.hidden);
    out.v_ =
        weights.share_of_rows("kv_b_proj", heads * (plan.rotary_offset + out.value_dim_), s.latent);
    out.latent_norm_ = weights.whole("kv_a_layernorm", 1, s.latent);
    out.latent_epsilon_ = s.epsilon;
  } else {
    out.k_ = weights.share_of_rows("k_proj", key_heads * dim, s.hidden);
    out.v_ = weights.share_of_rows("v_proj", key_heads * out.value_dim_, s.hidden);
    out.k_norm_ = norm_weights(attention->key_norm, key_heads, "k_norm", "key_layernorm");
  }
  ROPEKIT_TRY(weights.finish());
  return out;
}

Result<Matrix> SelfAttention::project(Step& step, const Matrix& x) {
  const auto rotation = step.rotation(*plan_);
  ROPEKIT_TRY(rotation);
  Matrix q = times_transposed(x, q_);
  ROPEKIT_TRY(layer_.kind == LayerKind::latent ? cache_latent(step, *rotation, x, q)
                                               : cache_heads(step, *rotation, x, q));
  return q;
}

Status SelfAttention::cache_heads(const Step& step, const ropekit::Rotation& rotation,
                                  const Matrix& x, Matrix& q) {
  const Index dim = layer_.head_dim;
  Matrix k = times_transposed(x, k_);
  const Matrix v = times_transposed(x, v_);
  const auto write_to = [&](const auto& key_cache, const auto& value_cache) -> Status {
    const auto queries = *ropekit::token_rows(q, dim);
    const auto keys = *ropekit::token_rows(k, dim);
    const auto values =
        into(unrotated(*ropekit::token_rows(v, value_dim_)), value_cache, step.slots);
    if (options_.fused) {
      // This is all that an engine needs: one call from the projections to the cache.
      return ropekit::dispatch::apply(
          rotation, as_query(queries, layer_, span_of(q_norm_)),
          into(as_key(keys, layer_, span_of(k_norm_)), key_cache, step.slots), values);
    }
    ROPEKIT_TRY(rotate_unfused(step, rotation, q, k));
    return ropekit::dispatch::apply(rotation, into(unrotated(keys), key_cache, step.slots), values);
  };

  const Index slots = std::ssize(step.spans) * step.capacity;
  const float scale = options_.fp8_scale;
  if (scale == 0) {
    keys_.conservativeResize(slots, k.cols());
    values_.conservativeResize(slots, v.cols());
    return write_to(*ropekit::token_rows(keys_, dim), *ropekit::token_rows(values_, value_dim_));
  }
  const auto as_fp8 = [&](Codes& codes, Index width) {
    const Index heads = k.cols() / dim;
    codes.conservativeResizeLike(Codes::Zero(slots, heads * width));
    auto* data = reinterpret_cast<ropekit::Float8E4M3*>(codes.data());
    return scaled(ropekit::thd(data, slots, heads, width), scale);
  };
  ROPEKIT_TRY(write_to(as_fp8(key_codes_, dim), as_fp8(value_codes_, value_dim_)));
  keys_ = key_codes_.unaryExpr(&decode_e4m3) * scale;
  values_ = value_codes_.unaryExpr(&decode_e4m3) * scale;
  return {};
}

// An engine with norms of its own reads the same description, and has ropekit only rotate.
Status SelfAttention::rotate_unfused(const Step& step, const ropekit::Rotation& rotation, Matrix& q,
                                     Matrix& k) const {
  const Index dim = layer_.head_dim;
  if (!layer_.query_norm.after_rotation) normalise(q, layer_.query_norm, q_norm_, dim);
  if (!layer_.key_norm.after_rotation) normalise(k, layer_.key_norm, k_norm_, dim);
  ROPEKIT_TRY(ropekit::dispatch::apply(rotation, *ropekit::token_rows(q, dim),
                                       *ropekit::token_rows(k, dim)));
  if (layer_.query_norm.after_rotation) normalise(q, layer_.query_norm, q_norm_, dim);
  if (layer_.key_norm.after_rotation) normalise(k, layer_.key_norm, k_norm_, dim);

  const ropekit::QueryScale& scale = layer_.query_scale;
  if (scale.beta == 0) return {};
  for (Index row = 0; row < q.rows(); ++row) {
    const std::int64_t periods = (step.position(row) + scale.offset) / scale.period;
    q.row(row) *= static_cast<float>(1 + scale.beta * std::log1p(periods));
  }
  return {};
}

// A cached row is the normalised latent, then the rotary key that all heads share.
Status SelfAttention::cache_latent(const Step& step, const ropekit::Rotation& rotation,
                                   const Matrix& x, Matrix& q) {
  const Index dim = layer_.head_dim;
  const Index latent = latent_norm_.size();
  const Index rotary = plan_->rotary_dim;
  latents_.conservativeResizeLike(Matrix::Zero(std::ssize(step.spans) * step.capacity, k_.rows()));
  const Matrix projected = times_transposed(x, k_);
  const auto rows = *ropekit::token_rows(projected, latent + rotary);
  const auto cache = *ropekit::token_rows(latents_, latent + rotary);
  const auto compressed = normed(unrotated(head_slice(rows, 0, latent)),
                                 {latent_norm_.data(), latent, latent_epsilon_});
  ROPEKIT_TRY(ropekit::dispatch::apply(
      rotation, as_query(*ropekit::token_rows(q, dim), layer_, span_of(q_norm_)),
      into(as_key(windowed(head_slice(rows, latent, rotary), 0), layer_),
           head_slice(cache, latent, rotary), step.slots),
      into(compressed, head_slice(cache, 0, latent), step.slots)));

  const Index own = plan_->rotary_offset;
  const Matrix expanded = times_transposed(latents_.leftCols(latent), v_);
  keys_.resize(latents_.rows(), q.cols());
  values_.resize(latents_.rows(), o_.cols());
  for (Index head = 0; head < q.cols() / dim; ++head) {
    const auto key_and_value = expanded.middleCols(head * (own + value_dim_), own + value_dim_);
    keys_.middleCols(head * dim, own) = key_and_value.leftCols(own);
    keys_.middleCols(head * dim + own, rotary) = latents_.rightCols(rotary);
    values_.middleCols(head * value_dim_, value_dim_) = key_and_value.rightCols(value_dim_);
  }
  return {};
}

Matrix SelfAttention::scores(const Step& step, const Span& span, const Matrix& q,
                             Index head) const {
  const Index dim = layer_.head_dim;
  const auto softcap = static_cast<float>(layer_.softcap);
  Matrix out = times_transposed(
      q.block(span.row, head * dim, span.end - span.begin, dim),
      keys_.block(span.sequence * step.capacity, key_head(head) * dim, span.end, dim));
  for (Index position = span.begin; position < span.end; ++position) {
    auto row = out.row(position - span.begin);
    const Index first = first_seen(layer_, position);
    Vector seen = row.segment(first, position + 1 - first);
    seen *= static_cast<float>(layer_.softmax_scale);
    if (softcap != 0) seen = softcap * (seen.array() / softcap).tanh();
    row.setZero();
    row.segment(first, seen.size()) = softmax(seen);
  }
  return out;
}

Matrix SelfAttention::attend(const Step& step, const Matrix& q) const {
  Matrix heads(q.rows(), o_.cols());
  for (const Span& span : step.spans) {
    for (Index head = 0; head < q.cols() / layer_.head_dim; ++head) {
      const auto values = values_.block(span.sequence * step.capacity, key_head(head) * value_dim_,
                                        span.end, value_dim_);
      heads.block(span.row, head * value_dim_, span.end - span.begin, value_dim_) =
          times_transposed(scores(step, span, q, head), Matrix(values.transpose()));
    }
  }
  return times_transposed(heads, o_);
}

}  // namespace decoder
