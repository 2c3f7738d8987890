// The one loop body. Every scheme, type, pairing and entry point ends here. A Step rotates one
// vector's worth of pairs, and rotate_heads takes the steps over each head.
#pragma once

#include <cstddef>
#include <type_traits>

#include "ropekit/cpu/norm.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// What a kernel knows at compile time.
struct KernelTraits {
  DType in, out;  // `out` is `in`, or float32 on the way to narrow.hpp
  bool normed;
  Pairing pairing;
  Numerics numerics;
  int width;  // of the window; 0 if known only at run time
};

// Turns `count` pairs from dim `at` of a head, as x cos + partner sin. Half pairs take two chunks,
// `gap` dims apart, and adjacent pairs one. A norm's weights are folded into cos and sin.
template <KernelTraits F>
class Step {
  using Values = ChunkOf<F.in, F.out>;
  static constexpr bool half = F.pairing == Pairing::half;
  static constexpr int last = half && F.normed ? 1 : 0;

 public:
  static constexpr int pairs = half ? Values::size : Values::size / 2;
  static constexpr int dims_per_pair = half ? 1 : 2;  // from one pair's first dim to the next's
  // Whether prepare() takes cos and sin as the table has them.
  static constexpr bool only_loads =
      half && !F.normed && Values::vectors == 1 && F.numerics == Numerics::exact;

  struct Turned {
    Values first, second;  // adjacent pairs have no second
  };

  // `cos` and `sin` point at this step's first pair.
  ROPEKIT_HOT void prepare(const float* cos, const float* sin, const Heads& heads,
                           std::ptrdiff_t at, int gap, int count) {
    // Tables are padded to whole vectors, but not to whole chunks.
    const int readable = count <= lanes ? lanes : pairs;
    cos_[0] = half ? Values::per_element(cos, readable) : Values::per_two(cos, false);
    sin_[0] = half ? Values::per_element(sin, readable) : Values::per_two(sin, true);
    if constexpr (F.normed) {
      const bool plus_one = heads.extras->norm->plus_one;
      const Values own = Values::per_element(heads.extras->weights + at, half ? count : 2 * count);
      const Values partner =
          half ? Values::per_element(heads.extras->weights + at + gap, count) : own.swapped();
      if constexpr (half) {
        cos_[1] = weighed(cos_[0], plus_one, partner);
        sin_[1] = weighed(sin_[0], plus_one, own);
      }
      cos_[0] = weighed(cos_[0], plus_one, own);
      sin_[0] = weighed(sin_[0], plus_one, partner);
    }
    for (int side = 0; side <= last; ++side) {
      for (int v = 0; v < Values::vectors; ++v) {
        cos_[side].part[v] = as_factor(cos_[side].part[v]);
        sin_[side].part[v] = as_factor(sin_[side].part[v]);
      }
    }
  }

  ROPEKIT_HOT Turned turn(const char* in, std::ptrdiff_t at, int gap, int count,
                          Floats factor) const {
    if constexpr (half) {
      const Values a = Values::load(in, at, count);
      const Values b = Values::load(in, at + gap, count);
      return {mix<true>(a, b, 0, factor), mix<false>(b, a, last, factor)};
    } else {
      const Values x = Values::load(in, at, 2 * count);
      return {mix<false>(x, x.swapped(), 0, factor), x};
    }
  }

  ROPEKIT_HOT static void store(const Turned& turned, char* out, std::ptrdiff_t at, int gap,
                                int count) {
    turned.first.template store<F.out>(out, at, dims_per_pair * count);
    if constexpr (half) turned.second.template store<F.out>(out, at + gap, count);
  }

 private:
  ROPEKIT_HOT static Values weighed(Values factor, bool plus_one, const Values& weight) {
    for (int v = 0; v < Values::vectors; ++v) {
      factor.part[v] *= full_weight(plus_one, weight.part[v]);
    }
    return factor;
  }

  ROPEKIT_HOT static Floats as_factor(Floats x) {
    if constexpr (F.numerics != Numerics::exact) return round_to<F.in>(x);
    // Without the barrier, GCC loads the vector again for each use.
    return F.normed ? Values::as_factor(x) : unfused(x);
  }

  template <bool Subtract>
  ROPEKIT_HOT Values mix(Values x, const Values& partner, int side, Floats factor) const {
    ROPEKIT_UNROLL(2)
    for (int v = 0; v < Values::vectors; ++v) {
      Floats& y = x.part[v];
      const Floats cos = cos_[side].part[v];
      const Floats sin = sin_[side].part[v];
      if constexpr (F.numerics == Numerics::exact) {
        y = VectorMath::turn<Subtract>(y, partner.part[v], cos, sin);
      } else {
        const Floats along = round_to<F.in>(y * cos);
        const Floats across = round_to<F.in>(partner.part[v] * sin);
        y = Subtract ? along - across : along + across;
        if constexpr (F.out != F.in) y = round_to<F.in>(y);
      }
      if constexpr (F.normed) y *= factor;
    }
    return x;
  }

  Values cos_[last + 1], sin_[last + 1];
};

// The same for adjacent pairs that are cheap to split, and then turn as half pairs do.
template <DType Type>
class SplitStep {
 public:
  using Turned = SplitPairs<Type>;
  static constexpr int pairs = lanes;
  static constexpr int dims_per_pair = 2;
  static constexpr bool only_loads = Turned::keeps_order;

  ROPEKIT_HOT void prepare(const float* cos, const float* sin, const Heads& /*heads*/,
                           std::ptrdiff_t /*at*/, int /*gap*/, int /*count*/) {
    cos_ = unfused(Turned::per_pair(cos));
    sin_ = unfused(Turned::per_pair(sin));
  }

  ROPEKIT_HOT Turned turn(const char* in, std::ptrdiff_t at, int /*gap*/, int count,
                          Floats /*factor*/) const {
    const Turned x = Turned::load(in, at, 2 * count);
    return {VectorMath::turn<true>(x.first, x.second, cos_, sin_),
            VectorMath::turn<false>(x.second, x.first, cos_, sin_)};
  }

  ROPEKIT_HOT static void store(const Turned& turned, char* out, std::ptrdiff_t at, int /*gap*/,
                                int count) {
    turned.store(out, at, 2 * count);
  }

 private:
  Floats cos_, sin_;
};

template <KernelTraits F>
using StepOf = std::conditional_t<F.pairing == Pairing::adjacent && F.in == F.out && !F.normed &&
                                      F.numerics == Numerics::exact && Splittable<F.in>,
                                  SplitStep<F.in>, Step<F>>;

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
