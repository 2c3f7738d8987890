// The half of RMSNorm that comes before the rotation: each head's factor.
#pragma once

#include "ropekit/call/arithmetic.hpp"
#include "ropekit/kernels/heads.hpp"
#include "ropekit/simd/memory.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Sums in `max_lanes` columns whatever the vector width, for the same bits on all targets with FMA.
template <DType Type>
ROPEKIT_HOT float sum_of_squares(const char* head, int size) {
  constexpr int vectors = max_lanes / lanes;
  Floats sums[vectors];
  for (Floats& sum : sums) sum = Floats(0.0F);
  const auto add = [&](int at, int count) {
    ROPEKIT_UNROLL(4)
    for (int v = 0; v < vectors; ++v) {
      if (count <= v * lanes) continue;
      const Floats x = load<Type>(head, at + v * lanes, count - v * lanes);
      sums[v] = mul_add(x, x, sums[v]);
    }
  };
  const int whole = size - size % max_lanes;
  ROPEKIT_UNROLL(4)
  for (int at = 0; at < whole; at += max_lanes) add(at, max_lanes);
  if (whole < size) add(whole, size - whole);
  for (int half = vectors / 2; half > 0; half /= 2) {
    for (int v = 0; v < half; ++v) sums[v] += sums[v + half];
  }
  return sum_lanes(sums[0]);
}

// All heads first, so that none waits for its square root.
template <DType Type>
ROPEKIT_NOINLINE void find_norm_factors(const Heads& heads, float* factors) {
  const int count = heads.count;
  if (heads.shared_factor != nullptr) {
    for (int h = 0; h < count; ++h) factors[h] = *heads.shared_factor;
    return;
  }
  const int size = heads.window.head_dim;
  HeadCursor in = heads.in;
  for (int h = 0; h < count; ++h, in.advance()) factors[h] = sum_of_squares<Type>(in.get(), size);
  const float epsilon = heads.norm->epsilon;
  for (int h = 0; h < count; ++h) factors[h] = norm_factor(factors[h], size, epsilon);
}

// The one factor of a token whose first head is `in`.
inline float projection_factor(const TensorArgs& tensor, HeadCursor in) {
  double sum = 0;
  with_type(InputTypes{}, tensor.in_type, [&]<DType Type>() {
    for (std::int64_t h = 0; h < tensor.in_layout.heads; ++h, in.advance()) {
      sum += sum_of_squares<Type>(in.get(), static_cast<int>(tensor.in_layout.head_dim));
    }
  });
  return norm_factor(sum, tensor.norm.size, tensor.norm.epsilon);
}

// The weights from `first` on as float32, in `scratch` unless they are that already.
inline const float* float_weights(const NormArgs& norm, std::int64_t first, int count,
                                  float* scratch) {
  if (norm.weight_type == DType::f32) return static_cast<const float*>(norm.weight) + first;
  for (int i = 0; i < count; i += lanes) {
    const bool has_weights = norm.weight_type != DType::unknown;
    store<DType::f32>(
        scratch, i,
        has_weights ? load_any(norm.weight_type, norm.weight, first + i, count - i) : Floats(1.0F));
  }
  return scratch;
}

ROPEKIT_HOT Floats full_weight(bool plus_one, Floats stored) {
  return plus_one ? unfused(stored + Floats(1.0F)) : stored;
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
