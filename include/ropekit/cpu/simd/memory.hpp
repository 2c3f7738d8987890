// Loads and stores of any storage type as float32 vectors, at any alignment. `at` counts elements.
// With a `count` below a full vector they touch only that many, and the other lanes load as zero.
#pragma once

#include <cstddef>
#include <type_traits>

#include "ropekit/cpu/simd/convert.hpp"

ROPEKIT_BEGIN_INTRINSICS
namespace ropekit::detail::inline ROPEKIT_ISA {

#ifndef ROPEKIT_MASKED_MEMORY
template <class Vector>
ROPEKIT_NOINLINE Vector load_first(const void* source, int bytes) {
  Vector x{0};
  copy_bytes(&x, source, static_cast<unsigned>(bytes));
  return x;
}

template <class Vector>
ROPEKIT_NOINLINE void store_first(void* target, Vector x, int bytes) {
  copy_bytes(target, &x, static_cast<unsigned>(bytes));
}
#endif

template <class Vector, DType Type>
ROPEKIT_HOT Vector load_raw(const void* base, std::ptrdiff_t at, int count) {
  const char* source = static_cast<const char*>(base) + at * size_of(Type);
  Vector x;
  if (count * size_of(Type) < int{sizeof x}) {
    return load_first<Vector>(source, count * size_of(Type));
  }
  copy_bytes(&x, source, sizeof x);
  return x;
}

template <DType Type, class Vector>
ROPEKIT_HOT void store_raw(void* base, std::ptrdiff_t at, Vector x, int count) {
  char* target = static_cast<char*>(base) + at * size_of(Type);
  if (count * size_of(Type) < int{sizeof x}) return store_first(target, x, count * size_of(Type));
#ifdef ROPEKIT_STORE_UNSPLIT
  if constexpr (sizeof x == 32 && !std::is_class_v<Vector>) {
    ROPEKIT_STORE_UNSPLIT(target, x);
    return;
  }
#endif
  copy_bytes(target, &x, sizeof x);
}

template <DType Type>
ROPEKIT_HOT Floats load(const void* base, std::ptrdiff_t at, int count = lanes) {
  return Codec<Type>::widen(load_raw<typename Codec<Type>::Raw, Type>(base, at, count));
}

template <DType Type>
ROPEKIT_HOT void store(void* base, std::ptrdiff_t at, Floats x, int count = lanes) {
  store_raw<Type>(base, at, Codec<Type>::narrow(x), count);
}

// Calls visit(at, count) over `size` elements, with a constant count for all but a last part.
template <int Step, class Visit>
ROPEKIT_HOT void for_each_vector(int size, Visit visit) {
  const int whole = size & -Step;
  ROPEKIT_UNROLL(2)
  for (int at = 0; at < whole; at += Step) visit(at, Step);
  if (whole < size) visit(whole, size - whole);
}

// These two serve tables and weights, whose type is known only at run time.
ROPEKIT_HOT Floats load_any(DType type, const void* base, std::ptrdiff_t at, int count) {
  Floats x(0.0F);
  with_type(InputTypes{}, type,
            [&]<DType Type>() ROPEKIT_HOT_LAMBDA { x = load<Type>(base, at, count); });
  return x;
}

ROPEKIT_HOT void store_any(DType type, void* base, std::ptrdiff_t at, Floats x, int count) {
  with_type(InputTypes{}, type,
            [&]<DType Type>() ROPEKIT_HOT_LAMBDA { store<Type>(base, at, x, count); });
}

// A chunk is the unit of the loop body: the elements that one load brings in, in the lane order
// that is cheapest for their type. It can also bring float32 tables into that order. This one is a
// single vector, in memory order.
template <DType In, DType Out>
struct Chunk {
  using Stored = typename Codec<Out>::Raw;
  static constexpr int vectors = 1;
  static constexpr int size = lanes;
  Floats part[1];

  ROPEKIT_HOT static Chunk load(const void* base, std::ptrdiff_t at, int count) {
    // Without the barrier, GCC loads the vector again for each use.
    return {{unfused(detail::load<In>(base, at, count))}};
  }
  ROPEKIT_HOT Stored narrowed() const { return Codec<Out>::narrow(part[0]); }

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
};

// The chunk for bfloat16 in and out holds the even elements, then the odd ones. A shift and a mask
// widen them, with no shuffle.
struct EvenOddChunk {
  using Stored = Bits::register_type;
  static constexpr int vectors = 2;
  static constexpr int size = 2 * lanes;
  Floats part[2];

  ROPEKIT_HOT static EvenOddChunk load(const void* base, std::ptrdiff_t at, int count) {
    const Bits words = load_raw<Bits::register_type, DType::bf16>(base, at, count);
    return {{as<Floats>(words << 16), as<Floats>(words & Bits(0xffff0000))}};
  }
  // Needs no test for NaN: a NaN's lower half is zero in bfloat16 elements, in rows of cos and sin,
  // and in full_weights.
  ROPEKIT_HOT Stored narrowed() const {
    return round_and_merge(as<Bits>(part[0]), as<Bits>(part[1])).data;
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
};

template <DType In, DType Out>
using ChunkOf = std::conditional_t<In == DType::bf16 && Out == In, EvenOddChunk, Chunk<In, Out>>;

}  // namespace ropekit::detail::inline ROPEKIT_ISA
ROPEKIT_END_INTRINSICS
