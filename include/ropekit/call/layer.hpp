// Q and K as a layer's Attention describes them. Like the functions of operand.hpp, these nest:
// into(as_key(k, attention, weights), cache, slots).
#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

#include "ropekit/call/operand.hpp"

namespace ropekit {
namespace detail {

// A norm's weights as the checkpoint stores them. With a size of 0, the rest is not read.
struct StoredWeights {
  const void* data{};
  std::int64_t size{};
  DType type{};  // one of InputTypes
};

// What as_query and as_key do to a tensor, which must have no norm yet. The call checks it all.
ROPEKIT_INLINE void set_layer(TensorArgs& tensor, Role role, const Attention& attention,
                              const StoredWeights& weights) {
  const bool is_query = role == Role::query;
  const Norm& norm = is_query ? attention.query_norm : attention.key_norm;
  // A latent layer's keys may have been expanded to one for each head of Q.
  const int key_heads = attention.kind == LayerKind::latent
                            ? max(attention.key_heads, attention.query_heads)
                            : attention.key_heads;
  tensor.has_layer = true;
  tensor.has_norm = norm.kind != Norm::Kind::none;
  tensor.has_query_scale = is_query && !is_zero(attention.query_scale.beta);
  tensor.layer = {.plan_origin = attention.plan_origin,
                  .query_scale = attention.query_scale,
                  .kind = attention.kind,
                  .norm_kind = norm.kind,
                  .weights = norm.weights,
                  .heads = is_query ? attention.query_heads : key_heads,
                  .head_dim = attention.head_dim,
                  .role = role,
                  .has_bias = norm.has_bias,
                  .has_clip = !is_zero(attention.clip),
                  .is_made_earlier = !is_query && attention.key_layers_back != 0};
  const bool has_weights = weights.size != 0;
  tensor.norm = {.weight = has_weights ? weights.data : nullptr,
                 .size = weights.size,
                 .epsilon = static_cast<float>(norm.epsilon),
                 .weight_type = has_weights ? weights.type : DType::unknown,
                 .plus_one = tensor.has_norm && norm.plus_one,
                 .whole_projection = tensor.has_norm && norm.whole_projection,
                 .after_rotation = norm.after_rotation};
}

template <class X, class Weights>
ROPEKIT_INLINE auto in_layer(const X& x, Role role, const Attention& attention, Weights&& weights) {
  constexpr StaticTensor given = OperandOf<X>::known;
  static_assert(!given.normed, "this tensor already has a norm, or a layer");
  Operand<StaticTensor{given.in, given.out, given.target, true, given.rotates, true}> operand{
      operand_of(x).args};
  const std::span list(weights);
  set_layer(operand.args, role, attention,
            {list.data(), static_cast<std::int64_t>(list.size()),
             element_dtype<typename decltype(list)::value_type>()});
  operand.args.layer.has_temporary_weights =
      !std::is_reference_v<Weights> && Owning<std::remove_cvref_t<Weights>> && !list.empty();
  return operand;
}

}  // namespace detail

/// Does to `x` all that the layer does to Q: its norm, before or after the rotation, and its scale
/// by position. It copies from `attention`, and borrows `weights`: the norm's, as the checkpoint
/// stores them, in a span, vector or array of float32 or a 16-bit type; empty if the layer has
/// none. `x` may have fewer heads than the layer, and then takes the per-head weights of those
/// alone. Errors at the call: angles of another layer; LayerNorm, `clip`, or no attention; weights,
/// heads or a width that do not fit; a norm or a scale without exact numerics; a scale at a
/// position that is negative, differs between axes, or comes from a Table.
template <class X, class Weights = std::span<const float>>
ROPEKIT_INLINE auto as_query(const X& x, const Attention& attention,
                             Weights&& weights = {}) noexcept {
  return detail::in_layer(x, detail::Role::query, attention, static_cast<Weights&&>(weights));
}

/// The same for K, which has no scale. If it has no norm either, `x` may be `windowed` and of any
/// width, as a latent layer's rotary key is. Error at the call: the layer has `key_layers_back`.
template <class X, class Weights = std::span<const float>>
ROPEKIT_INLINE auto as_key(const X& x, const Attention& attention,
                           Weights&& weights = {}) noexcept {
  return detail::in_layer(x, detail::Role::key, attention, static_cast<Weights&&>(weights));
}

namespace detail {
using ropekit::as_key;
using ropekit::as_query;
}  // namespace detail

}  // namespace ropekit
