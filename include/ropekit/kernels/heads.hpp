#pragma once

#include <cstddef>
#include <cstdint>

#include "ropekit/call/call.hpp"

namespace ropekit::detail {

// A head in memory, and the bytes to the next. They wrap, since a lone head may have any stride.
struct HeadCursor {
  std::uintptr_t address, step;

  ROPEKIT_INLINE char* get() const { return reinterpret_cast<char*>(address); }
  ROPEKIT_INLINE void advance(std::int64_t heads = 1) {
    address += static_cast<std::uintptr_t>(heads) * step;
  }
  // Cache line number `line` of what lies `ahead` bytes on, which may be outside the tensor.
  ROPEKIT_INLINE void prefetch_line(std::int64_t ahead, int line) const {
    prefetch(address + static_cast<std::uintptr_t>(ahead) + 64 * static_cast<std::uintptr_t>(line));
  }
};

ROPEKIT_INLINE HeadCursor cursor_at(const void* data, std::int64_t index, std::int64_t stride,
                                    int element_size) {
  const auto size = static_cast<std::uintptr_t>(element_size);
  return {reinterpret_cast<std::uintptr_t>(data) + static_cast<std::uintptr_t>(index) * size,
          static_cast<std::uintptr_t>(stride) * size};
}

// What one call of a kernel works on: some heads of one token.
struct Heads {
  static constexpr int most = 64;  // so that they are still in cache after their norm has read them

  ROPEKIT_INLINE Heads(const TensorArgs& tensor, const Window& planned)
      : window(window_for(tensor, planned)),
        norm(&tensor.norm),
        weights(tensor.has_norm ? static_cast<const float*>(tensor.norm.weight) : nullptr) {}

  HeadWindow window;
  HeadCursor in{}, out{};
  int count{};
  std::int64_t ahead{};      // bytes from a head to input that will be needed soon, or 0
  std::int64_t out_ahead{};  // the same for the output of narrow.hpp
  const float* table{};      // the token's row of cos and sin

  const NormArgs* norm;
  const float* weights;          // of the norm, for one head
  const float* shared_factor{};  // of a norm over the whole projection
  HeadCursor scales{};           // of an 8-bit output
};

using HeadsKernel = void (*)(const Heads&);

}  // namespace ropekit::detail
