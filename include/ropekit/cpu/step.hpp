// Lines one vector's worth of pairs up with their partners, cos and sin, and turns them.
#pragma once

#include <cstddef>
#include <type_traits>

#include "ropekit/cpu/norm.hpp"
#include "ropekit/cpu/simd/split_pairs.hpp"
#include "ropekit/cpu/vector_math.hpp"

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

}  // namespace ropekit::detail::inline ROPEKIT_ISA
