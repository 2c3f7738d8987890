// The one loop body. Every scheme, type, pairing and way in ends here.
#pragma once

#include <cstddef>

#include "ropekit/cpu/norm.hpp"
#include "ropekit/cpu/rest.hpp"
#include "ropekit/cpu/step.hpp"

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

// One token's heads, whose windows start at `in` and `out`. `factors` are those of their norm.
template <KernelTraits F>
ROPEKIT_HOT void rotate_token(const Heads& heads, HeadCursor in, HeadCursor out, const float* row,
                              const float* factors) {
  using S = StepOf<F>;
  constexpr bool fixed = F.width != 0;
  const int pairs = (fixed ? F.width : heads.window.width) / 2;

  // What the whole steps leave goes to a step that ends with the window, and overlaps the one
  // before. A partial store in its place would stall the load of the dims beside it.
  const int whole = pairs / S::pairs;
  const bool has_tail = pairs % S::pairs != 0;
  const int tail_count = min(pairs, S::pairs);
  const int tail_pair = pairs - tail_count;
  const auto step_at = [&](int pair, int count) ROPEKIT_HOT_LAMBDA {
    S step;
    step.prepare(row + pair, row + pair + padded_pairs(2 * pairs), heads,
                 heads.window.offset + pair * S::dims_per_pair, pairs, count);
    return step;
  };

  // Steps are kept from head to head, in registers if they fit. One that only loads its cos and sin
  // does that again, rather than copy them to the stack.
  constexpr int most = ((fixed ? F.width / 2 : max_pairs) + S::pairs - 1) / S::pairs;
  constexpr int kept = !S::only_loads ? most : fixed ? min(most, (registers - 6) / 2) : 0;
  S steps[max(kept, 1)];
  for_each_step<fixed>(min(whole, kept), [&](int n) ROPEKIT_HOT_LAMBDA {
    steps[n] = step_at(n * S::pairs, S::pairs);
  });
  const S tail_step = has_tail ? step_at(tail_pair, tail_count) : S{};

  const Prefetch prefetch = heads.prefetch;
  const std::ptrdiff_t tail_at = std::ptrdiff_t{tail_pair} * S::dims_per_pair;
  for (std::int64_t h = 0, count = heads.count; h < count; ++h, in.advance(), out.advance()) {
    const Floats factor(F.normed ? factors[h] : 1);
    prefetch(in, 2 * pairs * size_of(F.in));
    const auto run_step = [&](int n) ROPEKIT_HOT_LAMBDA {
      const std::ptrdiff_t at = std::ptrdiff_t{n} * S::pairs * S::dims_per_pair;
      const S step =
          kept == most || (kept > 0 && n < kept) ? steps[n] : step_at(n * S::pairs, S::pairs);
      S::store(step.turn(in.get(), at, pairs, S::pairs, factor), out.get(), at, pairs, S::pairs);
    };
    if (has_tail) {  // read it before the overlap is overwritten
      const auto tail = tail_step.turn(in.get(), tail_at, pairs, tail_count, factor);
      for_each_step<fixed>(whole, run_step);
      S::store(tail, out.get(), tail_at, pairs, tail_count);
    } else {
      for_each_step<fixed>(whole, run_step);
    }
  }
}

template <KernelTraits F>
void rotate_heads(const Heads& heads) {
  const int width = F.width != 0 ? F.width : heads.window.width;
  float factors[Heads::most];
  if constexpr (F.normed) find_norm_factors<F.in>(heads, factors);
  if (heads.window.head_dim != width && (F.normed || heads.in.address != heads.out.address)) {
    copy_rest<F.in, F.out, F.normed>(heads, F.normed ? factors : nullptr);
  }
  HeadCursor in = heads.in;
  HeadCursor out = heads.out;
  in.address += static_cast<std::uintptr_t>(heads.window.offset) * size_of(F.in);
  out.address += static_cast<std::uintptr_t>(heads.window.offset) * size_of(F.out);
  const float* row = heads.table;
  for (int left = F.normed ? 1 : heads.tokens; left > 0; --left, row += row_floats(width)) {
    rotate_token<F>(heads, in, out, row, factors);
    in.next_token();
    out.next_token();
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
    if (window.width == 64) {
      return rotate_heads<KernelTraits{In, Out, Normed, P, Numerics::exact, 64}>;
    }
    if (window.width == 256) {
      return rotate_heads<KernelTraits{In, Out, Normed, P, Numerics::exact, 256}>;
    }
  }
  if (window.width == 128) {
    return rotate_heads<KernelTraits{In, Out, Normed, P, Numerics::exact, 128}>;
  }
  return rotate_heads<KernelTraits{In, Out, Normed, P, Numerics::exact, 0}>;
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
