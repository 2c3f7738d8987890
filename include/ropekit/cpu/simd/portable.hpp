// What each instruction set's file defines, written for any other xsimd target.
#pragma once

#include "ropekit/cpu/simd/batch.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

inline constexpr char isa_name[] = "portable";

// A vector's worth of 16-bit elements.
struct Halves {
  std::uint16_t lane[lanes];
};

// Moves each element to the upper half of a 32-bit lane, and back.
ROPEKIT_HOT Bits to_upper_halves(Halves x) {
  std::uint32_t lane[lanes];
  for (int i = 0; i < lanes; ++i) lane[i] = std::uint32_t{x.lane[i]} << 16;
  return Bits::load_unaligned(lane);
}

ROPEKIT_HOT Halves from_upper_halves(Bits x) {
  std::uint32_t lane[lanes];
  x.store_unaligned(lane);
  Halves out{};
  for (int i = 0; i < lanes; ++i) out.lane[i] = static_cast<std::uint16_t>(lane[i] >> 16);
  return out;
}

// A vector's worth of 8-bit elements, from lanes that are all below 256.
struct Bytes {
  std::uint8_t lane[lanes];
};

ROPEKIT_HOT Bytes from_low_bytes(Bits x) {
  std::uint32_t lane[lanes];
  x.store_unaligned(lane);
  Bytes out{};
  for (int i = 0; i < lanes; ++i) out.lane[i] = static_cast<std::uint8_t>(lane[i]);
  return out;
}

// (a, b, c, d, ...) to (b, a, d, c, ...)
ROPEKIT_HOT Floats swap_neighbours(Floats x) {
  float lane[lanes];
  float swapped[lanes];
  x.store_unaligned(lane);
  for (int i = 0; i < lanes; ++i) swapped[i] = lane[i ^ 1];
  return Floats::load_unaligned(swapped);
}

// Lanes 0, 2, 4, ... of a, then those of b.
ROPEKIT_HOT Floats even_lanes(Floats a, Floats b) {
  float lane[2 * lanes];
  a.store_unaligned(lane);
  b.store_unaligned(lane + lanes);
  for (std::size_t i = 0; i < Floats::size; ++i) lane[i] = lane[2 * i];
  return Floats::load_unaligned(lane);
}

ROPEKIT_HOT Floats odd_lanes(Floats a, Floats b) {
  return even_lanes(swap_neighbours(a), swap_neighbours(b));
}

// Half a vector from memory, as (a, a, b, b, ...).
ROPEKIT_HOT Floats load_doubled(const float* source) {
  float lane[lanes];
  for (int i = 0; i < lanes; ++i) lane[i] = source[i / 2];
  return Floats::load_unaligned(lane);
}

// Adds the upper half to the lower until one lane is left. All targets keep this order, which
// gives the norm the same bits on all that have FMA.
ROPEKIT_HOT float sum_lanes(Floats x) {
  float lane[lanes];
  x.store_unaligned(lane);
  for (int half = lanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lane[i] += lane[i + half];
  }
  return lane[0];
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
