// The one loop body. Every scheme, type, pairing and way in ends here.
#pragma once

#include <cstddef>

#include "ropekit/kernels/norm.hpp"
#include "ropekit/kernels/rest.hpp"
#include "ropekit/simd/chunk.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// What a kernel knows at compile time.
struct Form {
  DType in, out;
  bool normed;
  Pairing pairing;
  Numerics numerics;
  int width;  // of the window; 0 if known only at run time
};

// Turns `count` pairs from dim `at` of a head, as x cos + partner sin. Half pairs take two chunks,
// `gap` dims apart, and adjacent pairs one. A norm's weights are folded into cos and sin.
template <Form F>
class Step {
  using Values = Chunk<F.in>;
  static constexpr bool half = F.pairing == Pairing::half;
  static constexpr int last = half && F.normed ? 1 : 0;

 public:
  static constexpr int pairs = half ? Values::size : Values::size / 2;
  static constexpr int dims = Values::size;  // from one step to the next

  // `cos` and `sin` point at this step's first pair.
  ROPEKIT_INLINE void prepare(const float* cos, const float* sin, const RmsNorm* norm,
                              std::ptrdiff_t at, int gap, int count) {
    // Tables are padded to whole vectors, but not to whole chunks.
    const int readable = count <= lanes ? lanes : pairs;
    cos_[0] = half ? Values::per_element(cos, readable) : Values::per_two(cos, false);
    sin_[0] = half ? Values::per_element(sin, readable) : Values::per_two(sin, true);
    if constexpr (F.normed) {
      const Values own = Values::per_element(norm->weight + at, half ? count : 2 * count);
      const Values partner =
          half ? Values::per_element(norm->weight + at + gap, count) : own.swapped();
      if constexpr (half) {
        cos_[1] = weighed(cos_[0], *norm, partner);
        sin_[1] = weighed(sin_[0], *norm, own);
      }
      cos_[0] = weighed(cos_[0], *norm, own);
      sin_[0] = weighed(sin_[0], *norm, partner);
    }
    for (int side = 0; side <= last; ++side) {
      for (int v = 0; v < Values::vectors; ++v) {
        cos_[side].part[v] = as_factor(cos_[side].part[v]);
        sin_[side].part[v] = as_factor(sin_[side].part[v]);
      }
    }
  }

  ROPEKIT_INLINE void run(const char* in, char* out, std::ptrdiff_t at, int gap, int count,
                          Floats scale) const {
    if constexpr (half) {
      const Values a = Values::load(in, at, count);
      const Values b = Values::load(in, at + gap, count);
      mix<true>(a, b, 0, scale).template store<F.out>(out, at, count);
      mix<false>(b, a, last, scale).template store<F.out>(out, at + gap, count);
    } else {
      const Values x = Values::load(in, at, 2 * count);
      mix<false>(x, x.swapped(), 0, scale).template store<F.out>(out, at, 2 * count);
    }
  }

 private:
  ROPEKIT_INLINE static Values weighed(Values factor, const RmsNorm& norm, const Values& weight) {
    for (int v = 0; v < Values::vectors; ++v) factor.part[v] *= full_weight(norm, weight.part[v]);
    return factor;
  }

  ROPEKIT_INLINE static Floats as_factor(Floats x) {
    if constexpr (F.numerics == Numerics::exact) {
      return Values::as_factor(x);
    } else {
      return round_to<F.in>(x);
    }
  }

  template <bool Subtract>
  ROPEKIT_INLINE Values mix(Values x, const Values& partner, int side, Floats scale) const {
#pragma GCC unroll 2
    for (int v = 0; v < Values::vectors; ++v) {
      Floats& y = x.part[v];
      const Floats cos = cos_[side].part[v];
      const Floats across = partner.part[v] * sin_[side].part[v];
      if constexpr (F.numerics == Numerics::exact) {
        y = Subtract ? mul_sub(y, cos, across) : mul_add(y, cos, across);
      } else {
        const Floats along = round_to<F.in>(y * cos);
        y = Subtract ? along - round_to<F.in>(across) : along + round_to<F.in>(across);
      }
      if constexpr (F.normed) y *= scale;
    }
    return x;
  }

  Values cos_[last + 1], sin_[last + 1];
};

// Calls visit(n) for n below `count`, unrolled if that is known at compile time.
template <bool Unroll, class Visit>
ROPEKIT_INLINE void for_each_step(int count, Visit visit) {
  if constexpr (Unroll) {
#pragma GCC unroll 8
    for (int n = 0; n < count; ++n) visit(n);
  } else {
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
  const int whole = pairs / S::pairs;
  const int tail = pairs % S::pairs;

  float scales[Heads::most];
  if constexpr (F.normed) find_scales<F.in>(heads, scales);
  if ((F.normed || task.has_output) && task.in_layout.head_dim != heads.window.width) {
    copy_rest<F.in, F.out, F.normed>(heads, F.normed ? scales : nullptr);
  }

  // With a fixed width, these stay in registers from head to head.
  S steps[((fixed ? F.width / 2 : max_pairs) + S::pairs - 1) / S::pairs];
  for_each_step<fixed>(whole + (tail != 0 ? 1 : 0), [&](int n) ROPEKIT_INLINE_LAMBDA {
    const float* cos = heads.table + n * S::pairs;
    steps[n].prepare(cos, cos + padded_pairs(2 * pairs), &task.norm, offset + n * S::dims, pairs,
                     n < whole ? S::pairs : tail);
  });

  HeadCursor<F.in, F.out> head(heads);
  head.in += std::ptrdiff_t{offset} * size_of(F.in);
  head.out += std::ptrdiff_t{offset} * size_of(F.out);
  const std::int64_t ahead = heads.ahead;
  for (int h = 0, count = heads.count; h < count; ++h, head.next()) {
    const Floats scale(F.normed ? scales[h] : 1);
    if (ahead != 0) {
      constexpr int line = 64 / size_of(F.in);
      for_each_step<fixed>((2 * pairs + line - 1) / line, [&](int n) ROPEKIT_INLINE_LAMBDA {
        head.prefetch(ahead + std::int64_t{n} * line);
      });
    }
    const auto turn = [&](int n, int active) ROPEKIT_INLINE_LAMBDA {
      steps[n].run(head.in, head.out, std::ptrdiff_t{n} * S::dims, pairs, active, scale);
    };
    for_each_step<fixed>(whole, [&](int n) ROPEKIT_INLINE_LAMBDA { turn(n, S::pairs); });
    if (tail != 0) turn(whole, tail);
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
