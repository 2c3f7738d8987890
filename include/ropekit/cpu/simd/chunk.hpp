// The unit of the loop body: the elements that one load brings in, in the lane order that is
// cheapest for their type, with the means to line float32 tables up with that order.
#pragma once

#include <cstddef>
#include <type_traits>

#include "ropekit/cpu/simd/memory.hpp"

ROPEKIT_BEGIN_INTRINSICS
namespace ropekit::detail::inline ROPEKIT_ISA {

// One vector, in memory order.
template <DType Type>
struct Chunk {
  static constexpr int vectors = 1;
  static constexpr int size = lanes;
  Floats part[1];

  ROPEKIT_HOT static Chunk load(const void* base, std::ptrdiff_t at, int count) {
    // Without the barrier, GCC loads the vector again for each use.
    return {{unfused(detail::load<Type>(base, at, count))}};
  }
  template <DType Out>
  ROPEKIT_HOT void store(void* base, std::ptrdiff_t at, int count) const {
    detail::store<Out>(base, at, part[0], count);
  }

  // One float for each element.
  ROPEKIT_HOT static Chunk per_element(const float* source, int count) {
    return {{detail::load<DType::f32>(source, 0, count)}};
  }
  // One float for each two elements, negated for the first of them if `negate_first`.
  ROPEKIT_HOT static Chunk per_two(const float* source, bool negate_first) {
    const xsimd::batch<std::uint64_t> signs(negate_first ? sign_bit : 0);
    return {{as<Floats>(as<Bits>(load_doubled(source)) ^ as<Bits>(signs))}};
  }
  // Elements 2i and 2i + 1 exchanged.
  ROPEKIT_HOT Chunk swapped() const { return {{swap_neighbours(part[0])}}; }
  // A factor, made fit to multiply elements that are to be stored.
  ROPEKIT_HOT static Floats as_factor(Floats x) { return x; }
};

// For bfloat16 in and out. The even elements, then the odd ones: a shift and a mask widen them,
// with no shuffle.
struct EvenOddChunk {
  static constexpr int vectors = 2;
  static constexpr int size = 2 * lanes;
  Floats part[2];

  ROPEKIT_HOT static EvenOddChunk load(const void* base, std::ptrdiff_t at, int count) {
    const Bits words = load_raw<Bits::register_type, DType::bf16>(base, at, count);
    return {{as<Floats>(words << 16), as<Floats>(words & Bits(0xffff0000))}};
  }
  // Needs no test for NaN: a NaN's lower half is zero in bfloat16 elements, in rows of cos and sin,
  // and after as_factor().
  template <DType Out>
  ROPEKIT_HOT void store(void* base, std::ptrdiff_t at, int count) const {
    store_raw<Out>(base, at, round_and_merge(as<Bits>(part[0]), as<Bits>(part[1])).data, count);
  }

  ROPEKIT_HOT static EvenOddChunk per_element(const float* source, int count) {
    const Floats a = detail::load<DType::f32>(source, 0, count);
    const Floats b = count > lanes ? detail::load<DType::f32>(source, lanes, count - lanes) : a;
    return {{even_lanes(a, b), odd_lanes(a, b)}};
  }
  ROPEKIT_HOT static EvenOddChunk per_two(const float* source, bool negate_first) {
    const Floats x = Floats::load_unaligned(source);
    return {{as<Floats>(as<Bits>(x) ^ Bits(negate_first ? sign_bit : 0)), x}};
  }
  ROPEKIT_HOT EvenOddChunk swapped() const { return {{part[1], part[0]}}; }
  ROPEKIT_HOT static Floats as_factor(Floats x) { return with_plain_nan(x); }
};

template <DType In, DType Out>
using ChunkOf = std::conditional_t<In == DType::bf16 && Out == In, EvenOddChunk, Chunk<In>>;

}  // namespace ropekit::detail::inline ROPEKIT_ISA
ROPEKIT_END_INTRINSICS
