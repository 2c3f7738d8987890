// The one loop body. Every scheme, type, pairing and entry point ends here. A Step rotates one
// vector's worth of pairs. A pass takes a few steps, whose cos and sin stay in registers, over all
// heads of a token.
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
  int width = 0;  // of the window, if it is known. It only says which passes are compiled.
};

// The two dims of a pair in memory. Adjacent pairs need only the first.
struct PairCursor {
  char *first, *second;
};

// Rotates `count` pairs, `at` dims past a cursor, as x cos + partner sin. Half pairs take two
// chunks, `gap` dims apart, and adjacent pairs one. A norm's weights are folded into cos and sin.
template <StaticKernel Kernel>
class Step {
  using Values = ChunkOf<Kernel.in, Kernel.out>;
  static constexpr bool half = Kernel.pairing == Pairing::half;
  // With a norm, the second chunk of half pairs has a cos and sin of its own, at this index.
  static constexpr int second_side = half && Kernel.normed ? 1 : 0;
  // Adjacent pairs in one vector negate each first dim's sin, unless an instruction alternates.
  static constexpr bool alternates =
      has_mul_sub_add && !half && Values::vectors == 1 && Kernel.numerics == Numerics::exact;

 public:
  static constexpr int pairs = half ? Values::size : Values::size / 2;
  static constexpr int dims_per_pair = half ? 1 : 2;  // from one pair's first dim to the next's

  struct Rotated {
    typename Values::Stored first, second;  // adjacent pairs have no second
  };

  // `cos`, `sin` and `weights` point at those of this step's first pair.
  ROPEKIT_HOT void prepare(const float* cos, const float* sin, const float* weights,
                           std::ptrdiff_t gap, int count) {
    // Tables are padded to whole vectors, but not to whole chunks.
    const int readable = count <= lanes ? lanes : pairs;
    cos_[0] = half ? Values::per_element(cos, readable) : Values::per_two(cos, false);
    sin_[0] = half ? Values::per_element(sin, readable) : Values::per_two(sin, !alternates);
    if constexpr (Kernel.normed) {
      const Values own = Values::per_element(weights, dims_per_pair * count);
      const Values partner = half ? Values::per_element(weights + gap, count) : own.swapped();
      if constexpr (half) {
        cos_[1] = weighed(cos_[0], partner);
        sin_[1] = weighed(sin_[0], own);
      }
      cos_[0] = weighed(cos_[0], own);
      sin_[0] = weighed(sin_[0], partner);
    }
    if constexpr (Kernel.numerics != Numerics::exact) {
      for (Floats& x : cos_[0].part) x = round_to<Kernel.in>(x);
      for (Floats& x : sin_[0].part) x = round_to<Kernel.in>(x);
    }
  }

  ROPEKIT_HOT Rotated rotate(PairCursor in, std::ptrdiff_t at, int count, Floats factor) const {
    if constexpr (half) {
      const Values a = Values::load(in.first, at, count);
      const Values b = Values::load(in.second, at, count);
      return {mix<true>(a, b, 0, factor), mix<false>(b, a, second_side, factor)};
    } else {
      const Values x = Values::load(in.first, at, 2 * count);
      const auto both = mix<false>(x, x.swapped(), 0, factor);
      return {both, both};
    }
  }

  ROPEKIT_HOT static void store(const Rotated& rotated, PairCursor out, std::ptrdiff_t at,
                                int count) {
    store_raw<Kernel.out>(out.first, at, rotated.first, dims_per_pair * count);
    if constexpr (half) store_raw<Kernel.out>(out.second, at, rotated.second, count);
  }

 private:
  ROPEKIT_HOT static Values weighed(Values factor, const Values& weight) {
    for (int v = 0; v < Values::vectors; ++v) {
      factor.part[v] = unfused(factor.part[v] * weight.part[v]);
    }
    return factor;
  }

  template <bool First>
  ROPEKIT_HOT typename Values::Stored mix(Values x, const Values& partner, int side,
                                          Floats factor) const {
    ROPEKIT_UNROLL(2)
    for (int v = 0; v < Values::vectors; ++v) {
      Floats& y = x.part[v];
      const Floats cos = cos_[side].part[v];
      const Floats sin = sin_[side].part[v];
      if constexpr (alternates) {
        y = mul_sub_add(y, cos, partner.part[v] * sin);
      } else if constexpr (Kernel.numerics == Numerics::exact) {
        y = VectorMath::rotate<First>(y, partner.part[v], cos, sin);
      } else {
        const Floats along = round_to<Kernel.in>(y * cos);
        const Floats across = round_to<Kernel.in>(partner.part[v] * sin);
        y = First ? along - across : along + across;
        if constexpr (Kernel.out != Kernel.in) y = round_to<Kernel.in>(y);
      }
      if constexpr (Kernel.normed) y *= factor;
    }
    return x.narrowed();
  }

  Values cos_[second_side + 1], sin_[second_side + 1];
};

// Adjacent pairs of bfloat16 come apart as they are widened, and then rotate as half pairs do.
class SplitStep {
 public:
  using Rotated = EvenOddChunk::Stored;
  static constexpr int pairs = lanes;
  static constexpr int dims_per_pair = 2;

  ROPEKIT_HOT void prepare(const float* cos, const float* sin, const float* /*weights*/,
                           std::ptrdiff_t /*gap*/, int /*count*/) {
    cos_ = Floats::load_unaligned(cos);
    sin_ = Floats::load_unaligned(sin);
  }

  ROPEKIT_HOT Rotated rotate(PairCursor in, std::ptrdiff_t at, int count, Floats /*factor*/) const {
    const EvenOddChunk x = EvenOddChunk::load(in.first, at, 2 * count);
    return EvenOddChunk{{VectorMath::rotate<true>(x.part[0], x.part[1], cos_, sin_),
                         VectorMath::rotate<false>(x.part[1], x.part[0], cos_, sin_)}}
        .narrowed();
  }

  ROPEKIT_HOT static void store(Rotated rotated, PairCursor out, std::ptrdiff_t at, int count) {
    store_raw<DType::bf16>(out.first, at, rotated, 2 * count);
  }

 private:
  Floats cos_, sin_;
};

template <StaticKernel Kernel>
using StepOf =
    std::conditional_t<Kernel.pairing == Pairing::adjacent && Kernel.out == DType::bf16 &&
                           !Kernel.normed && Kernel.numerics == Numerics::exact,
                       SplitStep, Step<Kernel>>;

// Passes cross a token's heads several times, but memory delivers best in the order of addresses.
// So where the windows lie side by side, each head of a pass asks for the next `Bytes` of a later
// token. Elsewhere it asks for the next `Bytes` of its own window there.
template <int Bytes>
class PassPrefetcher {
 public:
  ROPEKIT_HOT PassPrefetcher(const Heads& heads, int window_bytes) : heads_(heads) {
    if (heads.in.step == static_cast<unsigned>(window_bytes)) return;
    step_ = heads.in.step;
    pass_step_ = Bytes - static_cast<std::uintptr_t>(heads.count) * step_;
  }

  ROPEKIT_HOT void start_token(std::uintptr_t in, std::uintptr_t out) {
    next_ = in + heads_.ahead.in;
    to_output_ = heads_.ahead.out == 0 ? 0 : out + heads_.ahead.out - next_;
  }
  ROPEKIT_HOT void end_pass() { next_ += pass_step_; }

  ROPEKIT_HOT void next_head() {
    prefetch_lines(next_, Bytes);
    if (to_output_ != 0) [[unlikely]]
      prefetch_lines(next_ + to_output_, Bytes);
    next_ += step_;
    ROPEKIT_HIDE_ADDRESS(next_);
  }

 private:
  const Heads& heads_;
  std::uintptr_t next_ = 0, to_output_ = 0, step_ = Bytes, pass_step_ = 0;
};

// Only a ragged pass may end between two steps. Its last step then overlaps the one before, since a
// partial store would stall the load of the dims beside it. A lone step has to be partial.
struct StaticPass {
  int steps;
  bool is_ragged = false;
  bool may_prefetch = true;
};

// Rotates the pairs from `begin` to `end` of each head.
template <StaticKernel Kernel, StaticPass Pass>
ROPEKIT_HOT void rotate_pairs(const Heads& heads, int begin, int end) {
  using OwnStep = StepOf<Kernel>;
  constexpr int each = OwnStep::pairs;
  constexpr std::ptrdiff_t dims = OwnStep::dims_per_pair;
  // A step is written this many steps after it is read, so the next one may overlap it. float16's
  // slow conversions keep busiest if all steps are read first.
  constexpr int lag = Kernel.in == DType::f16 ? Pass.steps - 1 : 1;
  const int count = Pass.is_ragged && Pass.steps == 1 ? min(end - begin, each) : each;
  const auto first_of = [&](int step) ROPEKIT_HOT_LAMBDA {
    return Pass.is_ragged && step > 0 ? end - begin - each : step * each;
  };
  const std::ptrdiff_t gap = heads.window.width >> 1;
  const auto pair_at = [&](std::uintptr_t address, DType type) ROPEKIT_HOT_LAMBDA {
    std::uintptr_t second = address + bytes_of(gap, type);
    ROPEKIT_HIDE_ADDRESS(second);
    return PairCursor{reinterpret_cast<char*>(address), reinterpret_cast<char*>(second)};
  };
  const std::ptrdiff_t to_sin = padded_pairs(heads.window.width);
  const float* row = heads.table;
  const float* factors = Kernel.normed ? heads.extras->factors : nullptr;
  const bool prefetches = Pass.may_prefetch && heads.ahead.in != 0;
  PassPrefetcher<2 * Pass.steps * each * size_of(Kernel.in)> prefetcher(
      heads, 2 * (end - begin) * size_of(Kernel.in));
  std::uintptr_t token_in = heads.in.address + bytes_of(heads.window.offset, Kernel.in);
  std::uintptr_t token_out = heads.out.address + bytes_of(heads.window.offset, Kernel.out);
  const std::uintptr_t in_step = heads.in.step;
  const std::uintptr_t out_step = heads.out.step;
  for (int tokens = heads.tokens;;) {
    if (prefetches) {
      prefetcher.start_token(token_in + bytes_of(std::int64_t{2} * begin, Kernel.in),
                             token_out + bytes_of(std::int64_t{2} * begin, Kernel.out));
    }
    std::ptrdiff_t pair = begin;
    do {
      ROPEKIT_HIDE_ADDRESS(pair);
      const float* const cos = row + pair;
      const float* sin = cos + to_sin;
      ROPEKIT_HIDE_ADDRESS(sin);
      const float* const weights =
          Kernel.normed ? heads.extras->weights + heads.window.offset + pair * dims : cos;
      OwnStep steps[Pass.steps];
      ROPEKIT_UNROLL(4)
      for (int n = 0; n < Pass.steps; ++n) {
        const int at = first_of(n);
        steps[n].prepare(cos + at, sin + at, weights + (Kernel.normed ? at * dims : 0), gap, count);
      }
      std::uintptr_t in = token_in + bytes_of(pair * dims, Kernel.in);
      std::uintptr_t out = token_out + bytes_of(pair * dims, Kernel.out);
      const float* factor_at = factors;
      std::int64_t left = heads.count;
      do {
        if (prefetches) prefetcher.next_head();
        const Floats factor(Kernel.normed ? *factor_at++ : 1);
        const PairCursor from = pair_at(in, Kernel.in);
        const PairCursor to = pair_at(out, Kernel.out);
        typename OwnStep::Rotated rotated[Pass.steps];
        ROPEKIT_UNROLL(8)
        for (int n = 0; n < Pass.steps + lag; ++n) {
          if (n < Pass.steps) rotated[n] = steps[n].rotate(from, first_of(n) * dims, count, factor);
          if (n >= lag) OwnStep::store(rotated[n - lag], to, first_of(n - lag) * dims, count);
        }
        in += in_step;
        out += out_step;
        ROPEKIT_HIDE_ADDRESS(in);
        ROPEKIT_HIDE_ADDRESS(out);
      } while (--left != 0);
      if (prefetches) prefetcher.end_pass();
      pair += std::ptrdiff_t{Pass.steps} * each;
    } while (pair < end);
    if (--tokens == 0) return;
    token_in += heads.in.token_step;
    token_out += heads.out.token_step;
    row += 2 * to_sin;
    if constexpr (Kernel.normed) factors += heads.count;
  }
}

// A full pass has as many steps as half of the registers hold. It has at most 32 pairs, so that it
// divides the usual windows.
template <StaticKernel Kernel>
inline constexpr int full_pass =
    min(min(registers / 2 / int{sizeof(StepOf<Kernel>) / sizeof(Floats)}, 4),
        32 / StepOf<Kernel>::pairs);

// Takes any window, with the dims outside it. Full passes come first, then single steps, and last
// two steps together, if the window ends between steps or leaves as many.
template <StaticKernel Kernel>
ROPEKIT_NOINLINE void rotate_any_heads(const Heads& heads) {
  const HeadWindow& window = heads.window;
  if (window.head_dim != window.width && (Kernel.normed || heads.in.address != heads.out.address)) {
    copy_rest<Kernel.in, Kernel.out, Kernel.normed>(heads);
  }
  constexpr int each = StepOf<Kernel>::pairs;
  constexpr int full = full_pass<Kernel> * each;
  const int pairs = window.width >> 1;
  constexpr bool may_be_ragged = Kernel.width == 0 || Kernel.width % (2 * full) != 0;
  const bool ends_with_two = pairs > each && (pairs % each != 0 || pairs % full > each);
  const int singles_end = may_be_ragged && ends_with_two ? (pairs - each - 1) / each * each : pairs;
  const int full_end = singles_end / full * full;
  if (full_end != 0) rotate_pairs<Kernel, StaticPass{full_pass<Kernel>}>(heads, 0, full_end);
  if constexpr (may_be_ragged) {
    if (full_end != singles_end) {
      rotate_pairs<Kernel, StaticPass{1, true}>(heads, full_end, singles_end);
    }
    if (ends_with_two) rotate_pairs<Kernel, StaticPass{2, true}>(heads, singles_end, pairs);
  }
}

// A plain rotation of few heads in cache is so short that it needs a lean way to its full passes.
template <StaticKernel Kernel>
ROPEKIT_EACH_TOKEN void rotate_heads(const Heads& heads) {
  if constexpr (!Kernel.normed && Kernel.in == Kernel.out && Kernel.numerics == Numerics::exact) {
    const int width = heads.window.width;
    if (width == heads.window.head_dim && heads.ahead.in == 0 &&
        width % (2 * full_pass<Kernel> * StepOf<Kernel>::pairs) == 0) [[likely]] {
      constexpr StaticPass lean{.steps = full_pass<Kernel>, .may_prefetch = false};
      return rotate_pairs<Kernel, lean>(heads, 0, width >> 1);
    }
  }
  rotate_any_heads<Kernel>(heads);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
