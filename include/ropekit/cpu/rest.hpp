// The dims outside the rotary window. Unless they are normalised or widened, they keep their bits.
#pragma once

#include "ropekit/cpu/norm.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

template <DType In, DType Out, bool Normed>
ROPEKIT_HOT void copy_rest_of_token(const Heads& heads, HeadCursor in, HeadCursor out,
                                    const float* factors) {
  constexpr bool as_bits = !Normed && In == Out;
  constexpr int step = as_bits ? int{sizeof(Bits)} / size_of(In) : lanes;
  [[maybe_unused]] const bool plus_one = Normed && heads.extras->norm->plus_one;
  [[maybe_unused]] const float* const weights = Normed ? heads.extras->weights : nullptr;
  const int begins[] = {0, heads.window.offset + heads.window.width};
  const int ends[] = {heads.window.offset, heads.window.head_dim};
  for (std::int64_t h = 0, all = heads.count; h < all; ++h, in.advance(), out.advance()) {
    const auto copy = [&](int at, int count) ROPEKIT_HOT_LAMBDA {
      if constexpr (as_bits) {
        store_raw<In>(out.get(), at, load_raw<Bits::register_type, In>(in.get(), at, count), count);
      } else {
        Floats x = load<In>(in.get(), at, count);
        if constexpr (Normed) {
          x = x * full_weight(plus_one, load<DType::f32>(weights, at, count)) * Floats(factors[h]);
        }
        store<Out>(out.get(), at, x, count);
      }
    };
    for (int side = 0; side < 2; ++side) {
      for (int at = begins[side]; at < ends[side]; at += step) copy(at, ends[side] - at);
    }
  }
}

template <DType In, DType Out, bool Normed>
ROPEKIT_NOINLINE void copy_rest(const Heads& heads, const float* factors) {
  HeadCursor in = heads.in;
  HeadCursor out = heads.out;
  for (int t = 0; t < heads.tokens; ++t, in.next_token(), out.next_token()) {
    copy_rest_of_token<In, Out, Normed>(heads, in, out, factors);
  }
}

// For a tensor that has a norm and does not turn.
template <DType In, DType Out>
void normalise_heads(const Heads& heads) {
  float factors[Heads::most];
  find_norm_factors<In>(heads, factors);
  copy_rest<In, Out, true>(heads, factors);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
