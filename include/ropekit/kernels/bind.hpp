// Picks a tensor's kernels. Only those that its types and its plan can need are compiled.
#pragma once

#include "ropekit/kernels/narrow.hpp"
#include "ropekit/kernels/rotate.hpp"
#include "ropekit/kernels/walk.hpp"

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
  if constexpr (!H.turns && !H.normed) {
    return {&tensor, walk_in_stages, nullptr, narrow_heads<H.in, H.out>};
  } else {
    constexpr DType turned = H.in == H.out ? H.in : DType::f32;
    [[maybe_unused]] constexpr auto directly =
        walk_directly < H.target == Target::in_place ? size_of(H.in) : 0 > ;
    BoundKernel bound{&tensor, nullptr, nullptr, nullptr};
    if constexpr (H.turns) {
      bound.rotate = Known::template kernel<H.in, turned, H.normed>(window);
    } else {
      bound.rotate = normalise_heads<H.in, turned>;
    }
    if constexpr (turned != H.out) {
      bound.narrow = narrow_heads<DType::f32, H.out>;
      bound.walk = walk_in_stages;
    } else if constexpr (H.normed) {
      const bool is_usual = tensor.norm.weight_type == DType::f32 && !tensor.norm.whole_projection;
      bound.walk = is_usual ? directly : walk_in_stages;
    } else {
      bound.walk = directly;
    }
    return bound;
  }
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
