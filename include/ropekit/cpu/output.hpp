// The last stage, for an output of another type or a very large one. It is apart from the rotation,
// so that a new type adds one small loop and no kernel.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ropekit/cpu/heads.hpp"
#include "ropekit/cpu/simd/memory.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Finds the largest magnitude by comparing integers, as which magnitudes keep their order.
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

// Takes whole heads to the type of their output.
template <DType In, DType Out>
void narrow_heads(const Heads& given) {
  constexpr Scale kind = storage_of(Out).scale;
  Heads heads = given;  // the compiler knows that no store changes this copy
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

// Smaller outputs may still be in the last-level cache when attention reads them.
inline constexpr std::int64_t least_streamed_floats = std::int64_t{8} << 20;

// Stores that go round the cache spare reading each line before it is overwritten, which is a third
// of the traffic. The 16-bit types are bound by their conversions, and gain nothing.
ROPEKIT_INLINE bool is_worth_streaming(const TensorArgs& tensor) {
  if (!has_streaming_stores || !tensor.has_output || tensor.has_slots) return false;
  const Layout& to = tensor.out.layout;
  return tensor.out_type == DType::f32 && tensor.out.data != tensor.in &&
         to.head_stride == to.head_dim &&
         to.batch * to.tokens * to.heads * to.head_dim >= least_streamed_floats;
}

// Copies heads that lie side by side, both in the input and in the output.
inline void stream_heads(const Heads& heads) {
  const char* const in = heads.in.get();
  char* const out = heads.out.get();
  const std::size_t bytes = static_cast<std::size_t>(heads.count) * heads.in.step;
  // Only whole cache lines gain by it.
  auto done = min<std::size_t>((64 - heads.out.address % 64) % 64, bytes);
  if (done != 0) copy_bytes(out, in, done);
  for (; done + 64 <= bytes; done += 64) stream_line(out + done, in + done);
  if (done != bytes) copy_bytes(out + done, in + done, bytes - done);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
