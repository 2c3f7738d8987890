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

// Returns how many of a head's first elements it has written as fp8.
template <DType In>
ROPEKIT_HOT int narrow_in_fours([[maybe_unused]] const HeadAt& head, [[maybe_unused]] int size,
                                [[maybe_unused]] Floats scale) {
  int at = 0;
#ifdef ROPEKIT_OWN_FOUR_E4M3
  for (; at + 4 * lanes <= size; at += 4 * lanes) {
    Floats x[4];
    ROPEKIT_UNROLL(4)
    for (int v = 0; v < 4; ++v) x[v] = quotient(load<In>(head.in.get(), at + v * lanes), scale);
    store_raw<DType::f8_e4m3>(head.out.get(), at, narrow_four_e4m3(x).data, 4 * lanes);
  }
#endif
  return at;
}

// Takes whole heads to the type of their output.
template <DType In, DType Out>
void narrow_heads(const Heads& heads) {
  constexpr Scale kind = scale_of(Out);
  const HeadCursor scales = heads.extras->scales;
  const Ahead ahead = heads.ahead;
  const int size = heads.window.head_dim;
  for_each_head(heads, [&](const HeadAt& head) ROPEKIT_HOT_LAMBDA {
    const char* in = head.in.get();
    char* out = head.out.get();
    if (ahead.in != 0) prefetch_lines(head.in.address + ahead.in, size * size_of(In));
    if (ahead.out != 0) prefetch_lines(head.out.address + ahead.out, size * size_of(Out));
    if constexpr (In == Out) {
      for_each_vector<int{sizeof(Bits)} / size_of(In)>(
          size, [&](int at, int count) ROPEKIT_HOT_LAMBDA {
            store_raw<In>(out, at, load_raw<Bits::register_type, In>(in, at, count), count);
          });
      return;
    }
    float scale = 1;
    Bits kept(~0U);
    HeadCursor own_scale = scales;
    own_scale.address += static_cast<unsigned>(head.token) * scales.token_step;
    own_scale.advance(head.head);
    if constexpr (kind == Scale::given) copy_bytes(&scale, own_scale.get(), sizeof scale);
    if constexpr (kind == Scale::computed) {
      scale = int8_scale<In>(in, size);
      copy_bytes(own_scale.get(), &scale, sizeof scale);
      if (!is_finite(scale)) kept = Bits(0);
    }
    const int done = Out == DType::f8_e4m3 ? narrow_in_fours<In>(head, size, Floats(scale)) : 0;
    if (done == size) return;
    for_each_vector<lanes>(size - done, [&](int at, int count) ROPEKIT_HOT_LAMBDA {
      Floats x = load<In>(in, done + at, count);
      if constexpr (kind != Scale::none) x = quotient(x, Floats(scale));
      if constexpr (kind == Scale::computed) x = as<Floats>(as<Bits>(x) & kept);
      store<Out>(out, done + at, x, count);
    });
  });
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

// Copies one token's heads, which lie side by side, both in the input and in the output.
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
