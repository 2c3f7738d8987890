// The one loop body. Every scheme, type, pairing and way in ends here.
#pragma once

#include <cstddef>

#include "ropekit/kernels/norm.hpp"
#include "ropekit/kernels/rest.hpp"
#include "ropekit/kernels/step.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Calls visit(n) for n below `count`, unrolled in full if that is known at compile time.
template <bool Unroll, class Visit>
ROPEKIT_INLINE void for_each_step(int count, Visit visit) {
  if constexpr (Unroll) {
    ROPEKIT_UNROLL(16)
    for (int n = 0; n < count; ++n) visit(n);
  } else {
    ROPEKIT_UNROLL(2)
    for (int n = 0; n < count; ++n) visit(n);
  }
}

template <KernelTraits F>
void rotate_heads(const Heads& heads) {
  using S = Step<F>;
  constexpr bool fixed = F.width != 0;
  const int offset = heads.window.offset;
  const int pairs = (fixed ? F.width : heads.window.width) / 2;

  float factors[Heads::most];
  if constexpr (F.normed) find_norm_factors<F.in>(heads, factors);
  if (heads.window.head_dim != 2 * pairs && (F.normed || heads.in.address != heads.out.address)) {
    copy_rest<F.in, F.out, F.normed>(heads, F.normed ? factors : nullptr);
  }

  // What the whole steps leave goes to a step that ends with the window, and overlaps the one
  // before. A partial store in its place would stall the load of the dims beside it.
  const int whole = pairs / S::pairs;
  const bool has_tail = pairs % S::pairs != 0;
  const int tail_count = min(pairs, S::pairs);
  const int tail_pair = pairs - tail_count;

  // With a fixed width, these stay in registers from head to head.
  S steps[((fixed ? F.width / 2 : max_pairs) + S::pairs - 1) / S::pairs];
  const auto prepare = [&](int n, int pair, int count) ROPEKIT_HOT_LAMBDA {
    const float* cos = heads.table + pair;
    steps[n].prepare(cos, cos + padded_pairs(2 * pairs), heads, offset + pair * S::dims_per_pair,
                     pairs, count);
  };
  for_each_step<fixed>(whole,
                       [&](int n) ROPEKIT_HOT_LAMBDA { prepare(n, n * S::pairs, S::pairs); });
  if (has_tail) prepare(whole, tail_pair, tail_count);

  HeadCursor in = heads.in;
  HeadCursor out = heads.out;
  in.address += static_cast<std::uintptr_t>(offset) * size_of(F.in);
  out.address += static_cast<std::uintptr_t>(offset) * size_of(F.out);
  const std::int64_t ahead = heads.ahead;
  const std::ptrdiff_t tail_at = std::ptrdiff_t{tail_pair} * S::dims_per_pair;
  for (int h = 0, count = heads.count; h < count; ++h, in.advance(), out.advance()) {
    const Floats factor(F.normed ? factors[h] : 1);
    if (ahead != 0) {
      constexpr int every = F.normed ? 2 : 1;  // see prefetch_for_norm
      for_each_step<fixed>((2 * pairs * size_of(F.in) + 64 * every - 1) / (64 * every),
                           [&](int n) ROPEKIT_HOT_LAMBDA { in.prefetch_line(ahead, n * every); });
    }
    const auto run_step = [&](int n) ROPEKIT_HOT_LAMBDA {
      const std::ptrdiff_t at = std::ptrdiff_t{n} * S::pairs * S::dims_per_pair;
      S::store(steps[n].turn(in.get(), at, pairs, S::pairs, factor), out.get(), at, pairs,
               S::pairs);
    };
    if (has_tail) {  // read it before the overlap is overwritten
      const auto tail = steps[whole].turn(in.get(), tail_at, pairs, tail_count, factor);
      for_each_step<fixed>(whole, run_step);
      S::store(tail, out.get(), tail_at, pairs, tail_count);
    } else {
      for_each_step<fixed>(whole, run_step);
    }
  }
}

// The common widths get the instantiations that a compile-time plan would.
template <DType In, DType Out, bool Normed, Pairing P>
ROPEKIT_INLINE HeadsKernel rotation_kernel(const Window& window) {
  if constexpr (!Normed) {
    if (window.numerics != Numerics::exact) {
      return rotate_heads<KernelTraits{In, Out, Normed, P, Numerics::transformers, 0}>;
    }
  }
  if constexpr (In == Out) {
    if (window.width == 64)
      return rotate_heads<KernelTraits{In, Out, Normed, P, Numerics::exact, 64}>;
    if (window.width == 256)
      return rotate_heads<KernelTraits{In, Out, Normed, P, Numerics::exact, 256}>;
  }
  if (window.width == 128)
    return rotate_heads<KernelTraits{In, Out, Normed, P, Numerics::exact, 128}>;
  return rotate_heads<KernelTraits{In, Out, Normed, P, Numerics::exact, 0}>;
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
