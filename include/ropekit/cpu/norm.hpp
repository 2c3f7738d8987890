// What a kernel does beside the rotation: it finds each head's factor of RMSNorm, and takes the
// dims outside the rotary window to the output.
#pragma once

#include "ropekit/cpu/heads.hpp"
#include "ropekit/cpu/simd/memory.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Sums in `max_lanes` columns whatever the vector width, for the same bits on all targets with FMA.
// It takes `Count` heads at once, since each addition waits for the one before in its sum.
template <DType Type, int Count>
ROPEKIT_HOT void sum_squares(HeadCursor first, int size, float* totals) {
  constexpr int vectors = max_lanes / lanes;
  Floats sums[Count][vectors];
  for (int i = 0; i < Count * vectors; ++i) sums[i / vectors][i % vectors] = Floats(0.0F);
  const auto add = [&](int at, int count) ROPEKIT_HOT_LAMBDA {
    HeadCursor head = first;
    ROPEKIT_UNROLL(4)
    for (int h = 0; h < Count; ++h, head.advance()) {
      ROPEKIT_UNROLL(4)
      for (int v = 0; v < vectors; ++v) {
        if (count <= v * lanes) continue;
        const Floats x = load<Type>(head.get(), at + v * lanes, count - v * lanes);
        sums[h][v] = mul_add(x, x, sums[h][v]);
      }
    }
  };
  const int whole = size - size % max_lanes;
  for (int at = 0; at < whole; at += max_lanes) add(at, max_lanes);
  if (whole < size) add(whole, size - whole);
  ROPEKIT_UNROLL(4)
  for (int h = 0; h < Count; ++h) {
    for (int half = vectors / 2; half > 0; half /= 2) {
      for (int v = 0; v < half; ++v) sums[h][v] += sums[h][v + half];
    }
    totals[h] = sum_lanes(sums[h][0]);
  }
}

// Sums all heads before it takes any square root, so that no head waits for one.
template <DType Type>
ROPEKIT_NOINLINE void find_norm_factors(const Heads& heads, float* factors) {
  const auto count = static_cast<int>(heads.count);
  if (heads.extras->shared_factor != nullptr) {
    for (int h = 0; h < count; ++h) factors[h] = *heads.extras->shared_factor;
    return;
  }
  const int size = heads.window.head_dim;
  const float epsilon = heads.extras->norm->epsilon;
  const float scale = heads.extras->query_scale;
  // Memory should be busy all the time, so the norm asks for the lines that the rotation leaves
  // out.
  Prefetch prefetch = heads.prefetch;
  if (prefetch.ahead != 0) prefetch.ahead += 64;
  const Prefetch out_prefetch = heads.extras->out_prefetch;
  HeadCursor out = heads.out;
  HeadCursor in = heads.in;
  constexpr int together = lanes < 8 ? 2 : 4;  // as many as the registers hold
  for (int h = 0; h < count;) {
    const int end = h + (count - h >= together ? together : 1);
    if (end == h + 1) {
      sum_squares<Type, 1>(in, size, factors + h);
    } else {
      sum_squares<Type, together>(in, size, factors + h);
    }
    for (; h < end; ++h, in.advance(), out.advance()) {
      prefetch(in, size * size_of(Type));
      out_prefetch(out, size * size_of(Type));
    }
  }
  for (int h = 0; h < count; ++h) factors[h] = norm_factor(factors[h], size, epsilon, scale);
}

// For a norm over the whole projection.
inline double sum_squares_of_heads(DType type, HeadCursor in, std::int64_t count, int head_dim) {
  double sum = 0;
  with_type(InputTypes{}, type, [&]<DType Type>() {
    for (std::int64_t h = 0; h < count; ++h, in.advance()) {
      float own = 0;
      sum_squares<Type, 1>(in, head_dim, &own);
      sum += own;
    }
  });
  return sum;
}

// The weights from `first` on as float32, in `scratch` unless they are that already.
inline const float* float_weights(const NormArgs& norm, std::int64_t first, int count,
                                  float* scratch) {
  if (norm.weight_type == DType::f32) return static_cast<const float*>(norm.weight) + first;
  for (int i = 0; i < count; i += lanes) {
    const bool has_weights = norm.weight_type != DType::unknown;
    const auto at = static_cast<std::ptrdiff_t>(first + i);
    store<DType::f32>(
        scratch, i,
        has_weights ? load_any(norm.weight_type, norm.weight, at, count - i) : Floats(1.0F));
  }
  return scratch;
}

ROPEKIT_HOT Floats full_weight(bool plus_one, Floats stored) {
  return plus_one ? unfused(stored + Floats(1.0F)) : stored;
}

// Copies the dims outside the rotary window, which keep their bits unless normalised or widened.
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

// The kernel of a tensor that has a norm and is not rotated.
template <DType In, DType Out>
void normalise_heads(const Heads& heads) {
  float factors[Heads::most];
  find_norm_factors<In>(heads, factors);
  copy_rest<In, Out, true>(heads, factors);
}

// The stage of a norm after the rotation, which works in place on float32 heads.
inline void normalise_rotated(const Heads& heads) {
  float factors[Heads::most];
  find_norm_factors<DType::f32>(heads, factors);
  const bool plus_one = heads.extras->norm->plus_one;
  const float* const weights = heads.extras->weights;
  const int size = heads.window.head_dim;
  HeadCursor head = heads.in;
  for (std::int64_t h = 0, all = heads.count; h < all; ++h, head.advance()) {
    const Floats factor(factors[h]);
    for_each_vector<lanes>(size, [&](int at, int count) ROPEKIT_HOT_LAMBDA {
      const Floats weight = full_weight(plus_one, load<DType::f32>(weights, at, count));
      const Floats x = load<DType::f32>(head.get(), at, count);
      store<DType::f32>(head.get(), at, x * weight * factor, count);
    });
  }
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
