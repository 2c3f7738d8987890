// The one loop body. Every scheme, type, pairing and entry point ends here. A Step rotates one
// vector's worth of pairs, and rotate_heads takes the steps over each head.
#pragma once

#include <cstddef>
#include <type_traits>

#include "ropekit/cpu/norm.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// The parameters of the loop body.
struct StaticKernel {
  DType in, out;  // `out` is `in`, or float32 on the way to output.hpp
  bool normed;
  Pairing pairing;
  Numerics numerics;
  int width;  // of the window; 0 if known only at run time
};

// Rotates `count` pairs from dim `at` of a head, as x cos + partner sin. Half pairs take two
// chunks, `gap` dims apart, and adjacent pairs one. A norm's weights are folded into cos and sin.
template <StaticKernel Kernel>
class Step {
  using Values = ChunkOf<Kernel.in, Kernel.out>;
  static constexpr bool half = Kernel.pairing == Pairing::half;
  // With a norm, the second chunk of half pairs has a cos and sin of its own, at this index.
  static constexpr int second_side = half && Kernel.normed ? 1 : 0;

 public:
  static constexpr int pairs = half ? Values::size : Values::size / 2;
  static constexpr int dims_per_pair = half ? 1 : 2;  // from one pair's first dim to the next's
  // Whether prepare() takes cos and sin as the table has them.
  static constexpr bool only_loads =
      half && !Kernel.normed && Values::vectors == 1 && Kernel.numerics == Numerics::exact;

  struct Rotated {
    Values first, second;  // adjacent pairs have no second
  };

  // `cos` and `sin` point at this step's first pair.
  ROPEKIT_HOT void prepare(const float* cos, const float* sin, const Heads& heads,
                           std::ptrdiff_t at, int gap, int count) {
    // Tables are padded to whole vectors, but not to whole chunks.
    const int readable = count <= lanes ? lanes : pairs;
    cos_[0] = half ? Values::per_element(cos, readable) : Values::per_two(cos, false);
    sin_[0] = half ? Values::per_element(sin, readable) : Values::per_two(sin, true);
    if constexpr (Kernel.normed) {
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
    for (int side = 0; side <= second_side; ++side) {
      for (int v = 0; v < Values::vectors; ++v) {
        cos_[side].part[v] = as_factor(cos_[side].part[v]);
        sin_[side].part[v] = as_factor(sin_[side].part[v]);
      }
    }
  }

  ROPEKIT_HOT Rotated rotate(const char* in, std::ptrdiff_t at, int gap, int count,
                             Floats factor) const {
    if constexpr (half) {
      const Values a = Values::load(in, at, count);
      const Values b = Values::load(in, at + gap, count);
      return {mix<true>(a, b, 0, factor), mix<false>(b, a, second_side, factor)};
    } else {
      const Values x = Values::load(in, at, 2 * count);
      return {mix<false>(x, x.swapped(), 0, factor), x};
    }
  }

  ROPEKIT_HOT static void store(const Rotated& rotated, char* out, std::ptrdiff_t at, int gap,
                                int count) {
    rotated.first.template store<Kernel.out>(out, at, dims_per_pair * count);
    if constexpr (half) rotated.second.template store<Kernel.out>(out, at + gap, count);
  }

 private:
  ROPEKIT_HOT static Values weighed(Values factor, bool plus_one, const Values& weight) {
    for (int v = 0; v < Values::vectors; ++v) {
      factor.part[v] *= full_weight(plus_one, weight.part[v]);
    }
    return factor;
  }

  ROPEKIT_HOT static Floats as_factor(Floats x) {
    if constexpr (Kernel.numerics != Numerics::exact) return round_to<Kernel.in>(x);
    // Without the barrier, GCC loads the vector again for each use.
    return Kernel.normed ? Values::as_factor(x) : unfused(x);
  }

  template <bool First>
  ROPEKIT_HOT Values mix(Values x, const Values& partner, int side, Floats factor) const {
    ROPEKIT_UNROLL(2)
    for (int v = 0; v < Values::vectors; ++v) {
      Floats& y = x.part[v];
      const Floats cos = cos_[side].part[v];
      const Floats sin = sin_[side].part[v];
      if constexpr (Kernel.numerics == Numerics::exact) {
        y = VectorMath::rotate<First>(y, partner.part[v], cos, sin);
      } else {
        const Floats along = round_to<Kernel.in>(y * cos);
        const Floats across = round_to<Kernel.in>(partner.part[v] * sin);
        y = First ? along - across : along + across;
        if constexpr (Kernel.out != Kernel.in) y = round_to<Kernel.in>(y);
      }
      if constexpr (Kernel.normed) y *= factor;
    }
    return x;
  }

  Values cos_[second_side + 1], sin_[second_side + 1];
};

// The Step for adjacent pairs that are cheap to split, and then rotate as half pairs do.
template <DType Type>
class SplitStep {
 public:
  using Rotated = SplitPairs<Type>;
  static constexpr int pairs = lanes;
  static constexpr int dims_per_pair = 2;
  static constexpr bool only_loads = Rotated::keeps_order;

  ROPEKIT_HOT void prepare(const float* cos, const float* sin, const Heads& /*heads*/,
                           std::ptrdiff_t /*at*/, int /*gap*/, int /*count*/) {
    cos_ = unfused(Rotated::per_pair(cos));
    sin_ = unfused(Rotated::per_pair(sin));
  }

  ROPEKIT_HOT Rotated rotate(const char* in, std::ptrdiff_t at, int /*gap*/, int count,
                             Floats /*factor*/) const {
    const Rotated x = Rotated::load(in, at, 2 * count);
    return {VectorMath::rotate<true>(x.first, x.second, cos_, sin_),
            VectorMath::rotate<false>(x.second, x.first, cos_, sin_)};
  }

  ROPEKIT_HOT static void store(const Rotated& rotated, char* out, std::ptrdiff_t at, int /*gap*/,
                                int count) {
    rotated.store(out, at, 2 * count);
  }

 private:
  Floats cos_, sin_;
};

template <StaticKernel Kernel>
using StepOf = std::conditional_t<Kernel.pairing == Pairing::adjacent && Kernel.in == Kernel.out &&
                                      !Kernel.normed && Kernel.numerics == Numerics::exact &&
                                      Splittable<Kernel.in>,
                                  SplitStep<Kernel.in>, Step<Kernel>>;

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

// Rotates one token's heads, whose windows start at `in` and `out`. `factors` are their norm's.
template <StaticKernel Kernel>
ROPEKIT_HOT void rotate_token(const Heads& heads, HeadCursor in, HeadCursor out, const float* row,
                              const float* factors) {
  using OwnStep = StepOf<Kernel>;
  constexpr bool fixed = Kernel.width != 0;
  const int pairs = (fixed ? Kernel.width : heads.window.width) / 2;

  // The pairs that whole steps leave over go to a tail step. It ends with the window and overlaps
  // the step before, since a partial store would stall the load of the dims beside it.
  const int whole = pairs / OwnStep::pairs;
  const bool has_tail = pairs % OwnStep::pairs != 0;
  const int tail_count = min(pairs, OwnStep::pairs);
  const int tail_pair = pairs - tail_count;
  const auto step_at = [&](int pair, int count) ROPEKIT_HOT_LAMBDA {
    OwnStep step;
    step.prepare(row + pair, row + pair + padded_pairs(2 * pairs), heads,
                 heads.window.offset + pair * OwnStep::dims_per_pair, pairs, count);
    return step;
  };

  // A step's cos and sin serve every head, so they are kept, in registers if they fit. The
  // others go to the stack, unless the step only loads them: then the table serves as well.
  constexpr int most =
      ((fixed ? Kernel.width / 2 : max_pairs) + OwnStep::pairs - 1) / OwnStep::pairs;
  constexpr int kept = !OwnStep::only_loads ? most : fixed ? min(most, (registers - 6) / 2) : 0;
  OwnStep steps[max(kept, 1)];
  for_each_step<fixed>(min(whole, kept), [&](int n) ROPEKIT_HOT_LAMBDA {
    steps[n] = step_at(n * OwnStep::pairs, OwnStep::pairs);
  });
  const OwnStep tail_step = has_tail ? step_at(tail_pair, tail_count) : OwnStep{};

  const Prefetch prefetch = heads.prefetch;
  const std::ptrdiff_t tail_at = std::ptrdiff_t{tail_pair} * OwnStep::dims_per_pair;
  for (std::int64_t h = 0, count = heads.count; h < count; ++h, in.advance(), out.advance()) {
    const Floats factor(Kernel.normed ? factors[h] : 1);
    prefetch(in, 2 * pairs * size_of(Kernel.in));
    const auto run_step = [&](int n) ROPEKIT_HOT_LAMBDA {
      const std::ptrdiff_t at = std::ptrdiff_t{n} * OwnStep::pairs * OwnStep::dims_per_pair;
      const OwnStep step = kept == most || (kept > 0 && n < kept)
                               ? steps[n]
                               : step_at(n * OwnStep::pairs, OwnStep::pairs);
      OwnStep::store(step.rotate(in.get(), at, pairs, OwnStep::pairs, factor), out.get(), at, pairs,
                     OwnStep::pairs);
    };
    if (has_tail) {  // read it before the overlap is overwritten
      const auto tail = tail_step.rotate(in.get(), tail_at, pairs, tail_count, factor);
      for_each_step<fixed>(whole, run_step);
      OwnStep::store(tail, out.get(), tail_at, pairs, tail_count);
    } else {
      for_each_step<fixed>(whole, run_step);
    }
  }
}

template <StaticKernel Kernel>
void rotate_heads(const Heads& heads) {
  const int width = Kernel.width != 0 ? Kernel.width : heads.window.width;
  float factors[Heads::most];
  if constexpr (Kernel.normed) find_norm_factors<Kernel.in>(heads, factors);
  if (heads.window.head_dim != width && (Kernel.normed || heads.in.address != heads.out.address)) {
    copy_rest<Kernel.in, Kernel.out, Kernel.normed>(heads, Kernel.normed ? factors : nullptr);
  }
  HeadCursor in = heads.in;
  HeadCursor out = heads.out;
  in.address += static_cast<std::uintptr_t>(heads.window.offset) * size_of(Kernel.in);
  out.address += static_cast<std::uintptr_t>(heads.window.offset) * size_of(Kernel.out);
  const float* row = heads.table;
  for (int left = Kernel.normed ? 1 : heads.tokens; left > 0; --left, row += row_floats(width)) {
    rotate_token<Kernel>(heads, in, out, row, factors);
    in.next_token();
    out.next_token();
  }
}

// The common widths get the instantiations that a compile-time plan would.
template <DType In, DType Out, bool Normed, Pairing P>
ROPEKIT_INLINE HeadsKernel kernel_for_width(const RotaryArgs& rotary) {
  if constexpr (!Normed) {
    if (rotary.numerics != Numerics::exact) {
      return rotate_heads<StaticKernel{In, Out, Normed, P, Numerics::transformers, 0}>;
    }
  }
  if constexpr (In == Out) {
    if (rotary.width == 64) {
      return rotate_heads<StaticKernel{In, Out, Normed, P, Numerics::exact, 64}>;
    }
    if (rotary.width == 256) {
      return rotate_heads<StaticKernel{In, Out, Normed, P, Numerics::exact, 256}>;
    }
  }
  if (rotary.width == 128) {
    return rotate_heads<StaticKernel{In, Out, Normed, P, Numerics::exact, 128}>;
  }
  return rotate_heads<StaticKernel{In, Out, Normed, P, Numerics::exact, 0}>;
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
