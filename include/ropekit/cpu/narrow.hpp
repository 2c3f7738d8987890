// The last stage: whole heads go to the type of their output. It is apart from the rotation, so
// that a new type adds one small loop and no kernel.
#pragma once

#include <cstdint>

#include "ropekit/call/arithmetic.hpp"
#include "ropekit/cpu/heads.hpp"
#include "ropekit/cpu/simd/memory.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Calls visit(at, count) over `size` elements, with a constant count for all but a last part.
template <int Step, class Visit>
ROPEKIT_HOT void for_each_vector(int size, Visit visit) {
  const int whole = size - size % Step;
  ROPEKIT_UNROLL(2)
  for (int at = 0; at < whole; at += Step) visit(at, Step);
  if (whole < size) visit(whole, size - whole);
}

// As integers, magnitudes keep their order.
template <DType In>
ROPEKIT_HOT float int8_scale(const char* head, int size) {
  Ints largest(0);
  for_each_vector<lanes>(size, [&](int at, int count) ROPEKIT_HOT_LAMBDA {
    const Ints magnitude = as<Ints>(as<Bits>(load<In>(head, at, count)) & Bits(~sign_bit));
    largest = where(magnitude > largest, magnitude, largest);
  });
  std::uint32_t lane[lanes];
  as<Bits>(largest).store_unaligned(lane);
  std::uint32_t bits = 0;
  for (const std::uint32_t each : lane) bits = max(bits, each);
  return int8_scale_of(bits);
}

template <DType In, DType Out>
void narrow_heads(const Heads& given) {
  constexpr Scale kind = storage_of(Out).scale;
  Heads heads = given;  // which no store can change
  HeadCursor scales = heads.extras->scales;
  const Prefetch out_prefetch = heads.extras->out_prefetch;
  const int size = heads.window.head_dim;
  for (int h = 0; h < heads.count; ++h, heads.in.advance(), heads.out.advance(), scales.advance()) {
    const char* in = heads.in.get();
    char* out = heads.out.get();
    heads.prefetch(heads.in, size * size_of(In));
    out_prefetch(heads.out, size * size_of(Out));
    if constexpr (In == Out) {
      for_each_vector<int{sizeof(Bits)} / size_of(In)>(
          size, [&](int at, int count) ROPEKIT_HOT_LAMBDA {
            store_raw<In>(out, at, load_raw<Bits::register_type, In>(in, at, count), count);
          });
      continue;
    }
    float scale = 1;
    Bits kept(~0U);
    if constexpr (kind == Scale::given) copy_bytes(&scale, scales.get(), sizeof scale);
    if constexpr (kind == Scale::computed) {
      scale = int8_scale<In>(in, size);
      copy_bytes(scales.get(), &scale, sizeof scale);
      if (!is_finite(scale)) kept = Bits(0);
    }
    for_each_vector<lanes>(size, [&](int at, int count) ROPEKIT_HOT_LAMBDA {
      Floats x = load<In>(in, at, count);
      if constexpr (kind != Scale::none) x = quotient(x, Floats(scale));
      if constexpr (kind == Scale::computed) x = as<Floats>(as<Bits>(x) & kept);
      store<Out>(out, at, x, count);
    });
  }
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
