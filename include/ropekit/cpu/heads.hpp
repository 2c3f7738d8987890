// What one call of a CPU kernel is given: some heads in memory, and their cos and sin.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ropekit/call/call.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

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

ROPEKIT_INLINE std::uintptr_t bytes_of(std::int64_t elements, DType type) {
  return static_cast<std::uintptr_t>(dense_stride(elements, size_of(type)));
}

ROPEKIT_INLINE HeadCursor cursor_at(const void* data, const Layout& layout, TokenIndex token,
                                    DType type) {
  return {reinterpret_cast<std::uintptr_t>(data) +
              bytes_of(index_of(layout, token.b, token.t, 0), type),
          bytes_of(layout.head_stride, type), bytes_of(layout.token_stride, type)};
}

// A cursor over heads that lie `step` bytes apart, with `heads` of them to a token.
ROPEKIT_INLINE HeadCursor cursor_at(const void* data, int step, int heads = 0) {
  return {reinterpret_cast<std::uintptr_t>(data), static_cast<std::uintptr_t>(step),
          static_cast<std::uintptr_t>(step) * static_cast<std::uintptr_t>(heads)};
}

// The bytes from a head to memory that will be needed soon, or 0 if none is to be prefetched.
struct Ahead {
  std::uintptr_t in{}, out{};
};

ROPEKIT_INLINE void prefetch_lines(std::uintptr_t first, int bytes) {
  for (int at = 0; at < bytes; at += 64) prefetch(first + static_cast<unsigned>(at));
}

// What only a norm or the stage of output.hpp reads.
struct HeadExtras {
  const float* weights{};  // of the norm, for one head, from full_weights
  const float* factors{};  // of the norm and Q's scale, for each head of each token
  HeadCursor scales{};     // of an 8-bit output
};

// The same heads of a few tokens.
struct Heads {
  static constexpr int most = 64;  // in all tokens together, if there are extras

  HeadWindow window{};
  int tokens = 1;
  std::int64_t count{};  // of heads in each token; like `tokens`, it is never 0
  HeadCursor in{}, out{};
  Ahead ahead{};
  const float* table{};  // each token's row of cos and sin
  const HeadExtras* extras{};
};

using HeadsKernel = void (*)(const Heads&);

// One head of a Heads.
struct HeadAt {
  HeadCursor in, out;
  int token;
  std::int64_t head, index;  // within its token, and among all
};

// `heads` is a copy, so the compiler knows that no store changes it.
template <class Visit>
ROPEKIT_INLINE void for_each_head(Heads heads, const Visit& visit) {
  for (HeadAt at{}; at.token < heads.tokens; ++at.token) {
    at.in = heads.in;
    at.out = heads.out;
    for (at.head = 0; at.head < heads.count; ++at.head, ++at.index) {
      visit(at);
      at.in.advance();
      at.out.advance();
    }
    heads.in.next_token();
    heads.out.next_token();
  }
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
