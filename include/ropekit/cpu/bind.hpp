// Picks each tensor's kernels. Only those that its types and its plan can need are compiled.
#pragma once

#include "ropekit/cpu/walk.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// These two pick the kernel that rotates. A plan that is known at compile time needs only one.
struct RunTimePlan {
  static constexpr bool may_be_exact = true;

  template <DType In, DType Out, bool Normed>
  ROPEKIT_INLINE static HeadsKernel kernel(const RotaryArgs& rotary) {
    if constexpr (!Normed) {
      if (rotary.numerics != Numerics::exact) {
        return for_pairing<In, Out, Normed, Numerics::transformers>(rotary.pairing);
      }
    }
    return for_pairing<In, Out, Normed, Numerics::exact>(rotary.pairing);
  }

 private:
  template <DType In, DType Out, bool Normed, Numerics N>
  ROPEKIT_INLINE static HeadsKernel for_pairing(Pairing pairing) {
    return pairing == Pairing::half
               ? rotate_heads<StaticKernel{In, Out, Normed, Pairing::half, N}>
               : rotate_heads<StaticKernel{In, Out, Normed, Pairing::adjacent, N}>;
  }
};

template <const Plan& P>
struct StaticPlan {
  static_assert(check_rotary(rotary_args_of(P)), "the plan must come from make_plan");
  static constexpr bool may_be_exact = P.numerics == Numerics::exact;

  template <DType In, DType Out, bool Normed>
  ROPEKIT_INLINE static HeadsKernel kernel(const RotaryArgs& /*rotary*/) {
    static_assert(may_be_exact || !Normed, "a fused norm needs a plan with exact numerics");
    return rotate_heads<StaticKernel{In, Out, Normed, P.pairing, P.numerics, P.rotary_dim}>;
  }
};

template <class Plans, StaticTensor Tensor>
ROPEKIT_INLINE BoundKernel bind(const TensorArgs& tensor, const RotaryArgs& rotary) {
  constexpr bool changes = Tensor.rotates || Tensor.normed;
  // Without the braces, nvcc 12.4 finds that the two sides differ in type.
  constexpr DType rotated = Tensor.in == Tensor.out ? DType{Tensor.in} : DType::f32;
  BoundKernel bound{.tensor = &tensor};
  if constexpr (Tensor.normed) bound.sum_squares = sum_squares_of_heads<Tensor.in>;
  if constexpr (Tensor.rotates) {
    bound.rotate = Plans::template kernel<Tensor.in, rotated, Tensor.normed>(rotary);
  } else if constexpr (Tensor.normed) {
    bound.rotate = copy_rest<Tensor.in, rotated, true>;
  }
  if constexpr (only_rotates_in_place<Tensor>) {
    bound.walk = walk_directly;
  } else if constexpr (!changes || rotated != Tensor.out) {
    bound.finish = narrow_heads<(changes ? rotated : Tensor.in), Tensor.out>;
    bound.walk = StagedWalk::walk;
  } else {
    bound.streams = is_worth_streaming(tensor);
    bound.finish = bound.streams ? stream_heads : nullptr;
    bound.walk =
        Tensor.normed || tensor.has_slots || bound.streams ? StagedWalk::walk : walk_directly;
  }
  return bound;
}

ROPEKIT_INLINE bool is_normed_after_rotation(const TensorArgs& tensor, const RotaryArgs& rotary) {
  return tensor.has_norm && tensor.norm.after_rotation && window_for(tensor, rotary).width != 0;
}

// A norm after the rotation is a stage of its own, so it sees what a gain or a table really gave.
// `ins` and `outs` list the types that the tensor may have.
template <class Plans, class Ins, class Outs>
ROPEKIT_INLINE BoundKernel bind_norm_after_rotation(Ins ins, Outs outs, const TensorArgs& tensor,
                                                    const RotaryArgs& rotary) {
  constexpr DType staged = DType::f32;
  BoundKernel bound{.tensor = &tensor,
                    .walk = StagedWalk::walk,
                    .sum_squares = sum_squares_of_heads<staged>,
                    .normalise = copy_rest<staged, staged, true>};
  with_type(ins, tensor.in_type,
            [&]<DType In>() { bound.rotate = Plans::template kernel<In, staged, false>(rotary); });
  with_type(outs, tensor.out_type, [&]<DType Out>() { bound.finish = narrow_heads<staged, Out>; });
  return bound;
}

// As bind, and for a tensor in a layer too, whose norm is known only at run time.
template <class Plans, StaticTensor Tensor>
ROPEKIT_INLINE BoundKernel bind_operand(const TensorArgs& tensor, const RotaryArgs& rotary) {
  if constexpr (Tensor.in_layer && Plans::may_be_exact) {
    if constexpr (Tensor.rotates) {
      if (is_normed_after_rotation(tensor, rotary)) {
        return bind_norm_after_rotation<Plans>(DTypes<Tensor.in>{}, DTypes<Tensor.out>{}, tensor,
                                               rotary);
      }
    }
    if (has_factors(tensor)) return bind<Plans, Tensor>(tensor, rotary);
  }
  return bind<Plans, without_layer(Tensor)>(tensor, rotary);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
