// Holds a tensor from as_query or as_key, and the call's angles, against its layer's description.
#pragma once

#include <cstdint>

#include "ropekit/call/call.hpp"
#include "ropekit/plan/transition.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Whether angles of this origin may be the layer's. Those of an unknown one must at least rotate.
ROPEKIT_INLINE bool fits_origin(const LayerArgs& layer, std::uint64_t origin, bool rotates) {
  if (layer.plan_origin == 0 || layer.plan_origin == origin) return true;
  return origin == 0 && rotates == (layer.plan_origin != no_rope.origin);
}

ROPEKIT_INLINE bool has_attention(const LayerArgs& layer) {
  return layer.kind >= LayerKind::full && layer.kind <= LayerKind::latent;
}

// Whether check_layer would pass a tensor that has no norm and is rotated, and nothing else is due.
ROPEKIT_NOINLINE inline bool layer_only_rotates(const TensorArgs& tensor,
                                                const AngleSource& angles) {
  const LayerArgs& layer = tensor.layer;
  return !tensor.has_query_scale && !layer.has_clip && !layer.is_made_earlier &&
         has_attention(layer) && layer.weights == Norm::Weights::none && tensor.norm.size == 0 &&
         tensor.in_layout.heads <= layer.heads && tensor.in_layout.head_dim == layer.head_dim &&
         fits_origin(layer, origin_of(angles), true);
}

ROPEKIT_INLINE Status check_supported(const char* name, const LayerArgs& layer) {
  if (!has_attention(layer)) {
    return argument_error(
        "the layer of {} has no attention: its kind is none, or not a LayerKind; skip such a layer",
        name);
  }
  if (layer.is_made_earlier) {
    return argument_error(
        "the layer of {} makes no K; read the cache of the layer `key_layers_back` before it",
        name);
  }
  if (layer.has_clip) {
    return make_error(ErrorCode::unsupported,
                      "the layer of {} has a clip (clip_qkv), which no kernel does; clamp Q, K and "
                      "V yourself, and set clip to 0",
                      name);
  }
  if (layer.norm_kind == Norm::Kind::layer) {
    return make_error(ErrorCode::unsupported,
                      "the norm of {} is a LayerNorm, which no kernel does; do it yourself, and "
                      "clear that Norm",
                      name);
  }
  const bool is_rms = layer.norm_kind == Norm::Kind::rms && !layer.has_bias &&
                      layer.weights >= Norm::Weights::none &&
                      layer.weights <= Norm::Weights::per_head;
  if (is_rms || (layer.norm_kind == Norm::Kind::none && layer.weights == Norm::Weights::none)) {
    return {};
  }
  return argument_error(
      "the Norm of {} has kind {}, weights {} and {} bias; it must be rms without a bias, or none "
      "without weights",
      name, static_cast<int>(layer.norm_kind), static_cast<int>(layer.weights),
      layer.has_bias ? "a" : "no");
}

ROPEKIT_INLINE Status check_heads(const char* name, const TensorArgs& tensor) {
  const LayerArgs& layer = tensor.layer;
  const Layout& has = tensor.in_layout;
  const bool may_be_part = tensor.rotary_dims != RotaryDims::as_planned && !tensor.has_norm;
  if (has.head_dim != layer.head_dim && !may_be_part) {
    return argument_error("{} has head_dim {}; its layer has {}{}", name, has.head_dim,
                          layer.head_dim, tensor.has_norm ? ", all of which its norm needs" : "");
  }
  if (has.heads > layer.heads) {
    return argument_error("{} has {} heads; its layer has {} {} heads", name, has.heads,
                          layer.heads, layer.role == Role::query ? "query" : "key");
  }
  if (has.heads == layer.heads || !tensor.norm.whole_projection) return {};
  return argument_error(
      "{} has {} of its layer's {} heads, but its norm takes one mean over the whole projection; "
      "split the heads between ranks after this call",
      name, has.heads, layer.heads);
}

ROPEKIT_INLINE Status check_weights(const char* name, const TensorArgs& tensor) {
  const Norm::Weights shape = tensor.layer.weights;
  const Layout& has = tensor.in_layout;
  const std::int64_t given = tensor.norm.size;
  if (shape == Norm::Weights::none) {
    if (given == 0) return {};
    return argument_error("{} has {} norm weights, but in its layer it has {}; give none", name,
                          given, tensor.has_norm ? "a norm without weights" : "no norm");
  }
  const bool is_shared = shape == Norm::Weights::shared;
  const std::int64_t size = dense_stride(is_shared ? 1 : has.heads, has.head_dim);
  if (given == size) return {};
  return argument_error("{} has {} norm weights; its layer needs {}, which is head_dim{}", name,
                        given, size, is_shared ? "" : " for each of this tensor's heads");
}

ROPEKIT_INLINE Status check_query_scale(const char* name, const TensorArgs& tensor,
                                        const Call& call) {
  const auto [beta, period, offset] = tensor.layer.query_scale;
  if (!is_within(beta, 0, 1e6) || period < 1 || offset < 0 || offset > max_position) {
    return argument_error(
        "the query_scale of {} has beta {}, period {} and offset {}; it needs a beta from 0 to "
        "1e6, a period from 1, and an offset from 0 to {}",
        name, beta, period, offset, max_position);
  }
  ROPEKIT_TRY(require_exact("Q's scale by position", call.angles.rotary.numerics));
  std::int64_t scaled_dims = 0;
  for (int i = 0; i < call.count; ++i) {
    const auto width = min<std::int64_t>(call.tensors[i]->in_layout.head_dim, max_head_dim);
    if (call.tensors[i]->has_query_scale) scaled_dims += max<std::int64_t>(width, 0);
  }
  if (scaled_dims >= tensor.layer.head_dim) return {};
  return argument_error(
      "Q's scale by position is for all {} dims of a head, and this call has {}; add the rest as "
      "as_query(unrotated(rest), attention)",
      tensor.layer.head_dim, scaled_dims);
}

ROPEKIT_INLINE Status check_origin(const char* name, const TensorArgs& tensor,
                                   const AngleSource& angles) {
  const LayerArgs& layer = tensor.layer;
  // Only a part of a head may be `unrotated` in a layer that rotates.
  const bool stays =
      tensor.rotary_dims == RotaryDims::none && tensor.in_layout.head_dim == layer.head_dim;
  const bool rotates = angles.rotary.width != 0 && !stays;
  if (fits_origin(layer, stays ? no_rope.origin : origin_of(angles), rotates)) return {};
  return argument_error(
      "the {} is not that of the layer of {}: {}. Take the layer's own plan, or set plan_origin to "
      "0 if this is meant",
      angles.kind == AngleSource::Kind::stored ? "rotation" : "plan", name,
      !rotates                              ? "the layer rotates, and this call would not"
      : layer.plan_origin == no_rope.origin ? "the layer rotates nothing, and this call would"
                                            : "it comes from another spec, or from inverse or "
                                              "transition");
}

ROPEKIT_NOINLINE inline Status check_layer(const char* name, const TensorArgs& tensor,
                                           const Call& call) {
  ROPEKIT_TRY(check_supported(name, tensor.layer));
  ROPEKIT_TRY(check_origin(name, tensor, call.angles));
  ROPEKIT_TRY(check_heads(name, tensor));
  ROPEKIT_TRY(check_weights(name, tensor));
  return tensor.has_query_scale ? check_query_scale(name, tensor, call) : Status{};
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
