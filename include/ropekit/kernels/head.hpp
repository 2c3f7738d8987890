// The one loop body: the norm, rotation and store of a single head.
#pragma once

#include <cstddef>

#include "ropekit/kernels/operand.hpp"
#include "ropekit/kernels/window.hpp"
#include "ropekit/simd/memory.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// What a kernel knows at compile time.
struct Form {
  DType in, out;
  bool normed;
  Pairing pairing;
  Numerics numerics;
  int pairs;  // 0 if known only at run time
};

// Sums in `max_lanes` columns whatever the vector width, for the same bits on every target.
template <DType Type>
ROPEKIT_INLINE float sum_of_squares(const char* head, int size) {
  constexpr int vectors = max_lanes / lanes;
  Floats sums[vectors];
  for (Floats& sum : sums) sum = Floats(0.0F);
  for (int i = 0; i < size; i += max_lanes) {
    for (int v = 0, at = i; v < vectors && at < size; ++v, at += lanes) {
      const Floats x = load<Type>(head, at, size - at);
      sums[v] = mul_add(x, x, sums[v]);
    }
  }
  for (int half = vectors / 2; half > 0; half /= 2) {
    for (int v = 0; v < half; ++v) sums[v] += sums[v + half];
  }
  return sum_lanes(sums[0]);
}

template <Form F>
class HeadKernel {
  static constexpr bool half = F.pairing == Pairing::half;

  // cos and sin for one step: `lanes` pairs, held in two vectors a and b. Half pairs have one dim
  // in each vector. Adjacent pairs lie within a vector, so each has its own cos and signed sin.
  struct Turn {
    Floats cos[half ? 1 : 2], sin[half ? 1 : 2];
  };

 public:
  // A token's steps. With a width known at compile time they stay in registers across its heads.
  struct Turns {
    Turn step[((F.pairs != 0 ? F.pairs : max_pairs) + lanes - 1) / lanes];
  };

  ROPEKIT_INLINE HeadKernel(const Task& task, const Window& window)
      : head_dim_(static_cast<int>(task.in_layout.head_dim)),
        offset_(window.offset),
        width_(window.width),
        fills_rest_(window.width != head_dim_ && (F.normed || task.in != task.out)),
        norm_(task.norm) {}

  ROPEKIT_INLINE void load_turns(const float* cos, const float* sin, Turns& turns) const {
    const int end = pairs();
#pragma GCC unroll 8
    for (int i = 0; i < end; i += lanes) {
      Turn& turn = turns.step[i / lanes];
      if constexpr (half) {
        turn = {{table_value(load<DType::f32>(cos, i))}, {table_value(load<DType::f32>(sin, i))}};
      } else {
        const Floats signs = as<Floats>(xsimd::batch<std::uint64_t>(sign_bit));
        for (int v = 0; v < 2; ++v) {
          turn.cos[v] = table_value(load_doubled(cos + i + v * lanes / 2));
          turn.sin[v] = table_value(load_doubled(sin + i + v * lanes / 2)) ^ signs;
        }
      }
    }
  }

  ROPEKIT_INLINE void run(const char* in, char* out, const Turns& turns) const {
    const Head head{in, out, Floats(F.normed ? inverse_rms(in) : 1)};
    const int whole_steps = pairs() / lanes;
#pragma GCC unroll 8
    for (int n = 0; n < whole_steps; ++n) step(head, n * lanes, lanes, turns.step[n]);
    if (pairs() % lanes != 0) {
      step(head, whole_steps * lanes, pairs() % lanes, turns.step[whole_steps]);
    }
    if (fills_rest_) [[unlikely]] {
      pass_through(head, 0, offset_);
      pass_through(head, offset_ + width_, head_dim_);
    }
  }

 private:
  struct Head {
    const char* in;
    char* out;
    Floats scale;
  };

  ROPEKIT_INLINE int pairs() const { return F.pairs != 0 ? F.pairs : width_ / 2; }

  // In double, which -ffast-math does not replace with an estimate. The product is exact.
  ROPEKIT_INLINE float inverse_rms(const char* in) const {
    const double size = head_dim_;
    const double sum = sum_of_squares<F.in>(in, head_dim_);
    return static_cast<float>(__builtin_sqrt(size / (sum + size * norm_.epsilon)));
  }

  ROPEKIT_INLINE Floats read(const Head& head, std::ptrdiff_t dim, int count) const {
    const Floats x = load<F.in>(head.in, dim, count);
    if constexpr (!F.normed) return x;
    const Floats weight = load<DType::f32>(norm_.weight, dim, count);
    return x * head.scale * (weight + Floats(norm_.plus_one ? 1.0F : -0.0F));
  }

  ROPEKIT_INLINE static Floats table_value(Floats x) {
    return F.numerics == Numerics::exact ? x : round_to<F.in>(x);
  }

  // x cos + y sin, or x cos - y sin.
  template <bool Subtract>
  ROPEKIT_INLINE static Floats mix(Floats x, Floats cos, Floats y, Floats sin) {
    if constexpr (F.numerics == Numerics::exact) {
      return Subtract ? mul_sub(x, cos, y * sin) : mul_add(x, cos, y * sin);
    } else {
      const Floats first = round_to<F.in>(x * cos);
      const Floats second = round_to<F.in>(y * sin);
      return Subtract ? first - second : first + second;
    }
  }

  ROPEKIT_INLINE void step(const Head& head, int pair, int count, const Turn& turn) const {
    const std::ptrdiff_t a_dim = std::ptrdiff_t{offset_} + (half ? pair : 2 * pair);
    const int a_count = half ? count : min(2 * count, lanes);
    const int b_count = 2 * count - a_count;
    const std::ptrdiff_t b_dim = a_dim + (half ? pairs() : a_count);
    const Floats a = read(head, a_dim, a_count);
    const Floats b = read(head, b_dim, b_count);
    if constexpr (half) {
      store<F.out>(head.out, a_dim, mix<true>(a, turn.cos[0], b, turn.sin[0]), a_count);
      store<F.out>(head.out, b_dim, mix<false>(b, turn.cos[0], a, turn.sin[0]), b_count);
    } else {
      store<F.out>(head.out, a_dim, mix<false>(a, turn.cos[0], swap_neighbours(a), turn.sin[0]),
                   a_count);
      store<F.out>(head.out, b_dim, mix<false>(b, turn.cos[1], swap_neighbours(b), turn.sin[1]),
                   b_count);
    }
  }

  // The dims outside the window.
  ROPEKIT_INLINE void pass_through(const Head& head, int begin, int end) const {
    for (int dim = begin; dim < end; dim += lanes) {
      if constexpr (F.normed || F.in != F.out) {
        store<F.out>(head.out, dim, read(head, dim, end - dim), end - dim);
      } else {
        copy<F.in>(head.in, head.out, dim, end - dim);
      }
    }
  }

  int head_dim_, offset_, width_;
  bool fills_rest_;
  RmsNorm norm_;
};

}  // namespace ropekit::detail::inline ROPEKIT_ISA
