// The half of RMSNorm that comes before the rotation: each head's scale.
#pragma once

#include "ropekit/kernels/heads.hpp"
#include "ropekit/simd/memory.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Sums in `max_lanes` columns whatever the vector width, for the same bits on all targets with FMA.
template <DType Type>
ROPEKIT_INLINE float sum_of_squares(const char* head, int size) {
  constexpr int vectors = max_lanes / lanes;
  Floats sums[vectors];
  for (Floats& sum : sums) sum = Floats(0.0F);
  const auto add = [&](int at, int count) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      if (count <= v * lanes) continue;
      const Floats x = load<Type>(head, at + v * lanes, count - v * lanes);
      sums[v] = mul_add(x, x, sums[v]);
    }
  };
  const int whole = size - size % max_lanes;
#pragma GCC unroll 4
  for (int at = 0; at < whole; at += max_lanes) add(at, max_lanes);
  if (whole < size) add(whole, size - whole);
  for (int half = vectors / 2; half > 0; half /= 2) {
    for (int v = 0; v < half; ++v) sums[v] += sums[v + half];
  }
  return sum_lanes(sums[0]);
}

// All heads first, so that none waits for its square root.
template <DType Type>
[[gnu::noinline]] void find_scales(const Heads& heads, float* scales) {
  const RmsNorm& norm = heads.task.norm;
  HeadCursor<Type, Type> head(heads);
  for (int h = 0; h < heads.count; ++h, head.next()) {
    scales[h] = sum_of_squares<Type>(head.in, static_cast<int>(norm.size));
  }
  // In double, which -ffast-math does not replace with an estimate. This product is exact.
  const auto size = static_cast<double>(norm.size);
  const double floor = size * norm.epsilon;
  for (int h = 0; h < heads.count; ++h) {
    scales[h] = static_cast<float>(__builtin_sqrt(size / (scales[h] + floor)));
  }
}

ROPEKIT_INLINE Floats full_weight(const RmsNorm& norm, Floats stored) {
  return norm.plus_one ? unfused(stored + Floats(1.0F)) : stored;
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
