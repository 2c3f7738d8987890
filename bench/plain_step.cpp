// The whole step as an engine would write it for one model: its sizes are constants, its table is
// ready, and it checks nothing.
#include <cmath>

#include "step.hpp"
#include "tensors.hpp"

namespace bench {
namespace {

using ropekit::BFloat16;
using ropekit::DType;
using ropekit::Float8E4M3;
using ropekit::detail::EvenOddChunk;
using ropekit::detail::Floats;
using ropekit::detail::lanes;
using ropekit::detail::mul_add;
using ropekit::detail::mul_sub;

constexpr int chunk_size = 2 * lanes;
constexpr int cache_line = 64;

// A chunk of bfloat16 on its way to `Out`, as two vectors in the order that is cheapest for it.
template <class Out>
struct Order;

template <>
struct Order<BFloat16> {
  using Chunk = EvenOddChunk;

  static Chunk load(const BFloat16* x) { return Chunk::load(x, 0, chunk_size); }
  static Chunk load(const float* x) { return Chunk::per_element(x, chunk_size); }
  static void store(BFloat16* a_out, const Chunk& a, BFloat16* b_out, const Chunk& b) {
    ropekit::detail::store_raw<DType::bf16>(a_out, 0, a.narrowed(), chunk_size);
    ropekit::detail::store_raw<DType::bf16>(b_out, 0, b.narrowed(), chunk_size);
  }
};

template <>
struct Order<Float8E4M3> {
  struct Chunk {
    Floats part[2];
  };

  template <class T>
  static Chunk load(const T* x) {
    constexpr DType type = ropekit::dtype_of<T>;
    return {{ropekit::detail::load<type>(x, 0), ropekit::detail::load<type>(x, lanes)}};
  }
  static void store(Float8E4M3* a_out, const Chunk& a, Float8E4M3* b_out, const Chunk& b) {
    Floats x[] = {a.part[0], a.part[1], b.part[0], b.part[1]};
    for (Floats& each : x) each = ropekit::detail::quotient(each, Floats(fp8_scale));
#ifdef ROPEKIT_OWN_FOUR_E4M3
    _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(b_out), reinterpret_cast<__m128i*>(a_out),
                         ropekit::detail::narrow_four_e4m3(x));
#else
    for (std::ptrdiff_t p = 0; p < 2; ++p) {
      ropekit::detail::store<DType::f8_e4m3>(a_out + p * lanes, 0, x[p]);
      ropekit::detail::store<DType::f8_e4m3>(b_out + p * lanes, 0, x[2 + p]);
    }
#endif
  }
};

// One float for each element of a head, in the order of its chunks.
template <class Out, int Width>
struct Row {
  typename Order<Out>::Chunk chunks[Width / chunk_size];

  explicit Row(const float* values) {
    for (int c = 0; c < Width / chunk_size; ++c) {
      chunks[c] = Order<Out>::load(values + std::ptrdiff_t{c} * chunk_size);
    }
  }
};

template <class T>
void prefetch_two_chunks(const T* x) {
  for (int i = 0; i < 2 * chunk_size; i += cache_line / int{sizeof(T)}) __builtin_prefetch(x + i);
}

// One token of one tensor, and the next token, which is fetched meanwhile.
template <class Out>
struct Token {
  const BFloat16 *in, *next_in;
  Out *out, *next_out;
};

// All sums come first, so that no head waits for its square root.
template <int Count, int Width>
void find_norm_factors(const BFloat16* x, float* factors) {
  for (int h = 0; h < Count; ++h, x += Width) {
    Floats even(0.0F);
    Floats odd(0.0F);
    for (int i = 0; i < Width; i += chunk_size) {
      const EvenOddChunk chunk = Order<BFloat16>::load(x + i);
      even = mul_add(chunk.part[0], chunk.part[0], even);
      odd = mul_add(chunk.part[1], chunk.part[1], odd);
    }
    factors[h] = ropekit::detail::sum_lanes(even + odd);
  }
  for (int h = 0; h < Count; ++h) factors[h] = 1 / std::sqrt(factors[h] / Width + norm_epsilon);
}

// The heads are the inner loop, so that a chunk's products of weights and angles stay in registers.
template <int Count, class Out, int Width>
void rotate(Token<Out> token, const float* factors, const Row<Out, Width>& weight,
            const Row<Out, Width>& angles) {
  constexpr int half = Width / 2 / chunk_size;
  for (int c = 0; c < half; ++c) {
    Floats cos_a[2], sin_a[2], cos_b[2], sin_b[2];
    for (int p = 0; p < 2; ++p) {
      const Floats cos = angles.chunks[c].part[p];
      const Floats sin = angles.chunks[half + c].part[p];
      cos_a[p] = cos * weight.chunks[c].part[p];
      sin_a[p] = sin * weight.chunks[c].part[p];
      cos_b[p] = cos * weight.chunks[half + c].part[p];
      sin_b[p] = sin * weight.chunks[half + c].part[p];
    }
#pragma GCC unroll 1
    for (int h = 0; h < Count; ++h) {
      const int ahead = (c * Count + h) * 2 * chunk_size;
      prefetch_two_chunks(token.next_in + ahead);
      if (token.next_out != nullptr) prefetch_two_chunks(token.next_out + ahead);
      const int at = h * Width + c * chunk_size;
      auto a = Order<Out>::load(token.in + at);
      auto b = Order<Out>::load(token.in + at + Width / 2);
      const Floats factor(factors[h]);
      for (int p = 0; p < 2; ++p) {
        const Floats first = mul_sub(a.part[p], cos_a[p], b.part[p] * sin_b[p]);
        b.part[p] = factor * mul_add(b.part[p], cos_b[p], a.part[p] * sin_a[p]);
        a.part[p] = factor * first;
      }
      Order<Out>::store(token.out + at, a, token.out + at + Width / 2, b);
    }
  }
}

template <int Elements, class Out>
void write_values(Token<Out> token) {
#pragma GCC unroll 2
  for (int i = 0; i < Elements; i += 2 * chunk_size) {
    prefetch_two_chunks(token.next_in + i);
    prefetch_two_chunks(token.next_out + i);
    if constexpr (std::is_same_v<Out, BFloat16>) {
      // These are copies of whole vectors, which memcpy would split on some targets.
      for (int at = i; at < i + 2 * chunk_size; at += chunk_size) {
        using ropekit::detail::load;
        ropekit::detail::store<DType::f32>(token.out + at, 0, load<DType::f32>(token.in + at, 0));
      }
    } else {
      Order<Out>::store(token.out + i, Order<Out>::load(token.in + i), token.out + i + chunk_size,
                        Order<Out>::load(token.in + i + chunk_size));
    }
  }
}

template <Heads Shape, class Cached>
[[gnu::flatten]] void run(const Step& step, const float* table) {
  constexpr int width = Shape.width;
  constexpr int q_row = Shape.q * width;
  constexpr int k_row = Shape.k * width;
  const Row<BFloat16, width> q_weight(step.weight.data());
  const Row<Cached, width> k_weight(step.weight.data());
  const std::int32_t* slots = step.slots.data();
  const std::int64_t tokens = step.w.tokens;
  for (std::int64_t t = 0; t < tokens; ++t, table += width) {
    const std::int64_t next = t + 1 < tokens ? t + 1 : t;
    const auto to_cache = [&](const BFloat16* x, void* memory) {
      auto* cache = static_cast<Cached*>(memory);
      return Token<Cached>{x + t * k_row, x + next * k_row, cache + std::int64_t{slots[t]} * k_row,
                           cache + std::int64_t{slots[next]} * k_row};
    };
    BFloat16* q = step.q + t * q_row;
    float q_factors[Shape.q];
    float k_factors[Shape.k];
    find_norm_factors<Shape.q, width>(q, q_factors);
    find_norm_factors<Shape.k, width>(step.k + t * k_row, k_factors);
    write_values<k_row>(to_cache(step.v, step.values));
    const Row<BFloat16, width> q_angles(table);
    const Row<Cached, width> k_angles(table);
    rotate<Shape.q>(Token<BFloat16>{q, step.q + next * q_row, q, nullptr}, q_factors, q_weight,
                    q_angles);
    rotate<Shape.k>(to_cache(step.k, step.keys), k_factors, k_weight, k_angles);
  }
}

template <Heads Shape>
auto loop_for(DType cached) {
  return cached == DType::bf16 ? run<Shape, BFloat16> : run<Shape, Float8E4M3>;
}

}  // namespace

std::function<void()> plain_step(const Step& step) {
  const auto loop = step.w.heads == llama_heads ? loop_for<llama_heads>(step.cached)
                                                : loop_for<smollm_heads>(step.cached);
  return [loop, step, table = ready_table<float>(step.w)] { loop(step, table); };
}

}  // namespace bench
