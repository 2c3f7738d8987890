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
#pragma GCC unroll 16
    for (int n = 0; n < count; ++n) visit(n);
  } else {
#pragma GCC unroll 2
    for (int n = 0; n < count; ++n) visit(n);
  }
}

template <Form F>
void rotate_heads(const Heads& heads) {
  using S = Step<F>;
  constexpr bool fixed = F.width != 0;
  const Task& task = heads.task;
  const int offset = heads.window.offset;
  const int pairs = (fixed ? F.width : heads.window.width) / 2;

  float scales[Heads::most];
  if constexpr (F.normed) find_scales<F.in>(heads, scales);
  if ((F.normed || task.has_output) && task.in_layout.head_dim != heads.window.width) {
    copy_rest<F.in, F.out, F.normed>(heads, F.normed ? scales : nullptr);
  }

  // What the whole steps leave goes to a step that ends with the window, and overlaps the one
  // before. A partial store in its place would stall the load of the dims beside it.
  const int whole = pairs / S::pairs;
  const bool has_tail = pairs % S::pairs != 0;
  const int tail_count = min(pairs, S::pairs);
  const int tail_pair = pairs - tail_count;

  // With a fixed width, these stay in registers from head to head.
  S steps[((fixed ? F.width / 2 : max_pairs) + S::pairs - 1) / S::pairs];
  const auto prepare = [&](int n, int pair, int count) ROPEKIT_INLINE_LAMBDA {
    const float* cos = heads.table + pair;
    steps[n].prepare(cos, cos + padded_pairs(2 * pairs), task.norm,
                     offset + pair * S::dims_per_pair, pairs, count);
  };
  for_each_step<fixed>(whole,
                       [&](int n) ROPEKIT_INLINE_LAMBDA { prepare(n, n * S::pairs, S::pairs); });
  if (has_tail) prepare(whole, tail_pair, tail_count);

  HeadCursor<F.in, F.out> head(heads);
  head.in += std::ptrdiff_t{offset} * size_of(F.in);
  head.out += std::ptrdiff_t{offset} * size_of(F.out);
  const std::int64_t ahead = heads.ahead;
  const std::ptrdiff_t tail_at = std::ptrdiff_t{tail_pair} * S::dims_per_pair;
  for (int h = 0, count = heads.count; h < count; ++h, head.next()) {
    const Floats scale(F.normed ? scales[h] : 1);
    if (ahead != 0) {
      constexpr int line = 64 / size_of(F.in);
      for_each_step<fixed>((2 * pairs + line - 1) / line, [&](int n) ROPEKIT_INLINE_LAMBDA {
        head.prefetch(ahead + std::int64_t{n} * line);
      });
    }
    const auto run_step = [&](int n) ROPEKIT_INLINE_LAMBDA {
      const std::ptrdiff_t at = std::ptrdiff_t{n} * S::pairs * S::dims_per_pair;
      S::store(steps[n].turn(head.in, at, pairs, S::pairs, scale), head.out, at, pairs, S::pairs);
    };
    if (has_tail) {  // read it before the overlap is overwritten
      const auto tail = steps[whole].turn(head.in, tail_at, pairs, tail_count, scale);
      for_each_step<fixed>(whole, run_step);
      S::store(tail, head.out, tail_at, pairs, tail_count);
    } else {
      for_each_step<fixed>(whole, run_step);
    }
  }
}

template <class X>
constexpr Form form_of(Pairing pairing, Numerics numerics, int width) {
  return {X::in_type, X::out_type, X::normed, pairing, numerics, width};
}

// The common widths get the instantiations that a compile-time plan would.
template <class X, Pairing P>
ROPEKIT_INLINE HeadsKernel kernel_for(const Window& window) {
  if constexpr (!X::normed) {
    if (window.numerics != Numerics::exact) {
      return rotate_heads<form_of<X>(P, Numerics::transformers, 0)>;
    }
  }
  switch (window.width) {
    case 64: return rotate_heads<form_of<X>(P, Numerics::exact, 64)>;
    case 128: return rotate_heads<form_of<X>(P, Numerics::exact, 128)>;
    case 256: return rotate_heads<form_of<X>(P, Numerics::exact, 256)>;
    default: return rotate_heads<form_of<X>(P, Numerics::exact, 0)>;
  }
}

template <class X>
ROPEKIT_INLINE HeadsKernel kernel_for(const Window& window) {
  return window.pairing == Pairing::half ? kernel_for<X, Pairing::half>(window)
                                         : kernel_for<X, Pairing::adjacent>(window);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
