// What a kernel does beside the rotation: it finds each head's factor of RMSNorm, and takes the
// dims outside the rotary window to the output.
#pragma once

#include "ropekit/cpu/heads.hpp"
#include "ropekit/cpu/simd/memory.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Sums in `max_lanes` columns whatever the vector width, for the same bits on all targets with FMA.
// It takes `Count` heads at once, since each addition waits for the one before in its sum.
template <DType Type, int Count>
ROPEKIT_HOT void sum_squares(const char* const* heads, int size, float* totals) {
  constexpr int vectors = max_lanes / lanes;
  Floats sums[Count][vectors];
  for (int i = 0; i < Count * vectors; ++i) sums[i / vectors][i % vectors] = Floats(0.0F);
  const auto add = [&](std::ptrdiff_t at, int count) ROPEKIT_HOT_LAMBDA {
    ROPEKIT_UNROLL(4)
    for (int h = 0; h < Count; ++h) {
      ROPEKIT_UNROLL(4)
      for (int v = 0; v < vectors; ++v) {
        if (count <= v * lanes) continue;
        const Floats x = load<Type>(heads[h], at + std::ptrdiff_t{v} * lanes, count - v * lanes);
        sums[h][v] = mul_add(x, x, sums[h][v]);
      }
    }
  };
  const int whole = size & -max_lanes;
  for (std::ptrdiff_t at = 0; at < whole; at += max_lanes) add(at, max_lanes);
  if (Count == 1 && whole < size) add(whole, size - whole);
  ROPEKIT_UNROLL(4)
  for (int h = 0; h < Count; ++h) {
    for (int half = vectors / 2; half > 0; half /= 2) {
      for (int v = 0; v < half; ++v) sums[h][v] += sums[h][v + half];
    }
    totals[h] = sum_lanes(sums[h][0]);
  }
}

// Writes the sum of squares of each head of each token.
template <DType Type>
void sum_squares_of_heads(const Heads& heads, float* sums) {
  const char* starts[Heads::most];
  for_each_head(heads,
                [&](const HeadAt& at) ROPEKIT_HOT_LAMBDA { starts[at.index] = at.in.get(); });
  const auto count = static_cast<int>(heads.tokens * heads.count);
  const int size = heads.window.head_dim;
  constexpr int together = lanes < 8 ? 2 : 4;  // as many as the registers hold
  int h = 0;
  for (; size % max_lanes == 0 && h + together <= count; h += together) {
    sum_squares<Type, together>(starts + h, size, sums + h);
  }
  for (; h < count; ++h) sum_squares<Type, 1>(starts + h, size, sums + h);
}

// Turns sums of `size` squares into factors. `sums` has room for whole vectors.
ROPEKIT_HOT void to_norm_factors(float* sums, int count, int size, float epsilon, float scale) {
  for (int h = count; h % DoubleLanes::size != 0; ++h) sums[h] = 0;
  for (int h = 0; h < count; h += DoubleLanes::size) {
    DoubleLanes::store(sums + h, norm_factors(DoubleLanes::load(sums + h), size, epsilon, scale));
  }
}

// Writes what the norm multiplies by, from weight `first` on. `weights` has room for whole vectors.
inline void full_weights(const TensorArgs& tensor, std::int64_t first, int count, float* weights) {
  const NormArgs& norm = tensor.norm;
  // EvenOddChunk relies on every NaN in a weight being a plain one.
  const bool needs_plain_nan = tensor.in_type == DType::bf16 && tensor.out_type == DType::bf16;
  const bool plus_one = norm.plus_one;
  const void* const stored = norm.weight;
  if (norm.weight_type == DType::unknown) {
    for (int i = 0; i < count; i += lanes) store<DType::f32>(weights, i, Floats(1.0F));
  }
  with_type(InputTypes{}, norm.weight_type, [&]<DType Type>() ROPEKIT_HOT_LAMBDA {
    for_each_vector<lanes>(count, [&](int at, int some) ROPEKIT_HOT_LAMBDA {
      Floats x = load<Type>(stored, static_cast<std::ptrdiff_t>(first + at), some);
      if (plus_one) x += Floats(1.0F);
      store<DType::f32>(weights, at, needs_plain_nan ? with_plain_nan(x) : x);
    });
  });
}

// Copies the dims outside the rotary window, which keep their bits unless normalised or widened.
// Without a window, this is the kernel of a tensor that has a norm and is not rotated.
template <DType In, DType Out, bool Normed>
ROPEKIT_NOINLINE void copy_rest(const Heads& heads) {
  constexpr bool as_bits = !Normed && In == Out;
  constexpr int step = as_bits ? int{sizeof(Bits)} / size_of(In) : lanes;
  [[maybe_unused]] const HeadExtras extras = Normed ? *heads.extras : HeadExtras{};
  const int begins[] = {0, heads.window.offset + heads.window.width};
  const int ends[] = {heads.window.offset, heads.window.head_dim};
  for_each_head(heads, [&](const HeadAt& head) ROPEKIT_HOT_LAMBDA {
    const auto copy = [&](int at, int count) ROPEKIT_HOT_LAMBDA {
      if constexpr (as_bits) {
        store_raw<In>(head.out.get(), at,
                      load_raw<Bits::register_type, In>(head.in.get(), at, count), count);
      } else {
        Floats x = load<In>(head.in.get(), at, count);
        if constexpr (Normed) {
          x = x * load<DType::f32>(extras.weights, at, count) * Floats(extras.factors[head.index]);
        }
        store<Out>(head.out.get(), at, x, count);
      }
    };
    for (int side = 0; side < 2; ++side) {
      for (int at = begins[side]; at < ends[side]; at += step) copy(at, ends[side] - at);
    }
  });
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
