// Picks a tensor's kernels. Only those that its types and its plan can need are compiled.
#pragma once

#include "ropekit/cpu/narrow.hpp"
#include "ropekit/cpu/rotate.hpp"
#include "ropekit/cpu/stream.hpp"
#include "ropekit/cpu/walk.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// The two ways to know a plan.
struct RunTimePlan {
  template <DType In, DType Out, bool Normed>
  ROPEKIT_INLINE static HeadsKernel kernel(const Window& window) {
    return window.pairing == Pairing::half
               ? rotation_kernel<In, Out, Normed, Pairing::half>(window)
               : rotation_kernel<In, Out, Normed, Pairing::adjacent>(window);
  }
};

template <const Plan& P>
struct CompileTimePlan {
  static_assert(check_window(window_of(P)), "the plan must come from make_plan");

  template <DType In, DType Out, bool Normed>
  ROPEKIT_INLINE static HeadsKernel kernel(const Window& /*window*/) {
    static_assert(P.numerics == Numerics::exact || !Normed,
                  "a fused norm needs a plan with exact numerics");
    return rotate_heads<KernelTraits{In, Out, Normed, P.pairing, P.numerics, P.rotary_dim}>;
  }
};

template <class Known, Handling H>
ROPEKIT_INLINE BoundKernel bind(const TensorArgs& tensor, const Window& window) {
  constexpr bool changes = H.turns || H.normed;
  constexpr DType turned = H.in == H.out ? H.in : DType::f32;
  BoundKernel bound{.tensor = &tensor};
  if constexpr (H.turns) {
    bound.rotate = Known::template kernel<H.in, turned, H.normed>(window);
  } else if constexpr (H.normed) {
    bound.rotate = normalise_heads<H.in, turned>;
  }
  if constexpr (only_turns_in_place<H>) {
    bound.walk = walk_in_blocks;
  } else if constexpr (!changes || turned != H.out) {
    bound.finish = narrow_heads<(changes ? turned : H.in), H.out>;
    bound.walk = walk_by_token;
  } else {
    bound.streams = is_worth_streaming(tensor);
    bound.finish = bound.streams ? stream_heads : nullptr;
    bound.walk = H.normed || tensor.has_slots || bound.streams ? walk_by_token : walk_in_blocks;
  }
  return bound;
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
