// What the CPU's short cut for one token takes in place of a Call's tensors.
#pragma once

#include <cstdint>

#include "ropekit/call/check_layer.hpp"

namespace ropekit::detail {

// One token's heads, side by side, which are only rotated. None of it has been checked.
struct DenseToken {
  const void *in, *out;
  std::int64_t heads, head_dim;
  DType type;
};

// Whether a tensor's types allow it to be a DenseToken.
template <StaticTensor Tensor>
inline constexpr bool may_be_dense_token =
    Tensor.rotates && (!Tensor.normed || Tensor.in_layer) && Tensor.in == Tensor.out;

ROPEKIT_INLINE bool is_dense_token(const Layout& layout) {
  return ((layout.batch ^ 1) | (layout.tokens ^ 1) | (layout.head_stride ^ layout.head_dim)) == 0;
}

template <StaticCall Known>
ROPEKIT_INLINE bool find_dense_token(const TensorArgs& tensor, const AngleSource& angles,
                                     DenseToken& token) {
  const Layout& from = tensor.in_layout;
  token = {tensor.in, tensor.in, from.heads, from.head_dim, tensor.in_type};
  if (!is_dense_token(from) || tensor.rotary_dims != RotaryDims::as_planned) [[unlikely]]
    return false;
  if constexpr (Known.plain) return true;
  if (tensor.has_norm || tensor.has_slots ||
      (Known.may_have_layers && tensor.has_layer && !layer_only_rotates(tensor, angles))) {
    return false;
  }
  if (!tensor.has_output) return true;
  const Layout& to = tensor.out.layout;
  token.out = tensor.out.data;
  return is_dense_token(to) && to.heads == from.heads && to.head_dim == from.head_dim &&
         tensor.out_type == tensor.in_type;
}

// The first of any number of parts has the one token.
ROPEKIT_INLINE bool has_first_token(Part part) { return part.index == 0 && part.count > 0; }

// These two return whether a call is the rotation of the `tokens` that they have written.
template <StaticCall Known>
ROPEKIT_INLINE bool find_dense_tokens(const Call& call, DenseToken* tokens) {
  for (int i = 0; i < Known.count_or(call.count); ++i) {
    if (!find_dense_token<Known>(*call.tensors[i], call.angles, tokens[i])) return false;
  }
  return true;
}

// No address of an operand is kept, so the compiler need not put them in memory.
template <StaticTensor... Tensors>
ROPEKIT_INLINE bool find_dense_tokens(const AngleSource& angles, DenseToken* tokens,
                                      const Operand<Tensors>&... operands) {
  return (find_dense_token<static_call_of<Tensors...>>(operands.args, angles, *tokens++) && ...);
}

}  // namespace ropekit::detail
