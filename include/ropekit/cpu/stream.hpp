// The last stage for an output far larger than the cache. Stores that go round the cache spare
// reading each line before it is overwritten, which is a third of the traffic.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ropekit/cpu/heads.hpp"
#include "ropekit/cpu/simd/streaming.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Smaller outputs may still be in the last-level cache when attention reads them.
inline constexpr std::int64_t least_streamed_floats = std::int64_t{8} << 20;

// The 16-bit types are bound by their conversions, and gain nothing.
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
