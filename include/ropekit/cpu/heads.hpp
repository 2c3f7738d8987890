// What one call of a CPU kernel is given: some heads in memory, and their cos and sin.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ropekit/call/call.hpp"

namespace ropekit::detail {

// A head in memory, and the bytes to the next head and token. They wrap, since a lone head or token
// may have any stride.
struct HeadCursor {
  std::uintptr_t address, step, token_step;

  ROPEKIT_INLINE char* get() const { return reinterpret_cast<char*>(address); }
  ROPEKIT_INLINE void advance(std::int64_t heads = 1) {
    address += static_cast<std::uintptr_t>(heads) * step;
  }
  ROPEKIT_INLINE void next_token() { address += token_step; }
};

// A token's sequence and its index there. In a cache, these are its page and its index in the page.
struct TokenIndex {
  std::int64_t b, t;
};

ROPEKIT_INLINE HeadCursor cursor_at(const void* data, const Layout& layout, TokenIndex token,
                                    DType type) {
  const auto bytes = [&](std::int64_t elements) ROPEKIT_HOT_LAMBDA {
    return static_cast<std::uintptr_t>(dense_stride(elements, size_of(type)));
  };
  return {reinterpret_cast<std::uintptr_t>(data) + bytes(index_of(layout, token.b, token.t, 0)),
          bytes(layout.head_stride), bytes(layout.token_stride)};
}

// A cursor over the heads of one token, which lie `step` bytes apart.
ROPEKIT_INLINE HeadCursor cursor_at(const void* data, int step) {
  return {reinterpret_cast<std::uintptr_t>(data), static_cast<std::uintptr_t>(step), 0};
}

// Asks, at each head, for memory that will be needed soon. It may lie outside the tensor.
struct Prefetch {
  std::int64_t ahead{};  // in bytes; 0 asks for nothing
  int every{};           // bytes from one cache line that is asked for to the next

  ROPEKIT_INLINE void operator()(HeadCursor head, int head_bytes) const {
    if (ahead == 0) [[likely]]
      return;
    const std::uintptr_t first = head.address + static_cast<std::uintptr_t>(ahead);
    for (int at = 0; at < head_bytes; at += every) prefetch(first + static_cast<unsigned>(at));
  }
};

// What only a norm or the stage of output.hpp reads.
struct HeadExtras {
  const NormArgs* norm{};
  const float* weights{};        // of the norm, for one head
  const float* shared_factor{};  // of a norm over the whole projection, or of Q's scale alone
  float query_scale = 1;         // for the factors that a kernel finds itself
  HeadCursor scales{};           // of an 8-bit output
  Prefetch out_prefetch{};
};

// Some heads of one token, or the same heads of a few tokens.
struct Heads {
  static constexpr int most = 64;  // at a time with a norm, so that they stay in cache

  HeadWindow window{};
  int tokens = 1;  // more only without extras
  std::int64_t count{};
  HeadCursor in{}, out{};
  Prefetch prefetch{};
  const float* table{};  // each token's row of cos and sin
  const HeadExtras* extras{};
};

using HeadsKernel = void (*)(const Heads&);

}  // namespace ropekit::detail
