// Runs the loop body over a few tokens of one tensor, and picks its instantiation.
#pragma once

#include <cstdint>

#include "ropekit/kernels/angles.hpp"
#include "ropekit/kernels/head.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Consecutive tokens of one sequence, and their rows of cos and sin.
struct Tile {
  std::int64_t sequence, first_token;
  int tokens;
  const float* table;
};

ROPEKIT_INLINE bool is_head_major(const Layout& layout) {
  return layout.tokens > 1 && layout.heads > 1 && abs(layout.head_stride) > abs(layout.token_stride);
}

template <Form F>
void rotate_tile(const Task& task, const Window& window, const Tile& tile) {
  const Layout& from = task.in_layout;
  const Layout& to = task.out_layout;
  const HeadKernel<F> kernel(task, window);
  const std::ptrdiff_t pairs = padded_pairs(window.width);
  const std::int64_t in_step = from.heads > 1 ? from.head_stride * size_of(F.in) : 0;
  const std::int64_t out_step = from.heads > 1 ? to.head_stride * size_of(F.out) : 0;
  // Walks memory in its own order: [B,H,T,D] a few heads at a time, anything else by token.
  const std::int64_t group = tile.tokens > 1 && is_head_major(from) ? 4 : from.heads;

  for (std::int64_t head = 0; head < from.heads; head += group) {
    const std::int64_t heads = min(group, from.heads - head);
    for (int i = 0; i < tile.tokens; ++i) {
      std::int64_t b = tile.sequence;
      std::int64_t t = tile.first_token + i;
      const char* in = static_cast<const char*>(task.in) + head * in_step +
                       (b * from.batch_stride + t * from.token_stride) * size_of(F.in);
      if (task.has_slots) {
        const std::int64_t slot = task.slots[b * from.tokens + t];
        if (slot < 0) continue;
        b = slot / to.tokens;
        t = slot % to.tokens;
      }
      char* out = static_cast<char*>(task.out) + head * out_step +
                  (b * to.batch_stride + t * to.token_stride) * size_of(F.out);
      typename HeadKernel<F>::Turns turns;
      kernel.load_turns(tile.table + 2 * pairs * i, tile.table + 2 * pairs * i + pairs, turns);
      for (std::int64_t h = 0; h < heads; ++h) {
        kernel.run(in + h * in_step, out + h * out_step, turns);
      }
    }
  }
}

using TileKernel = void (*)(const Task&, const Window&, const Tile&);

template <class X>
constexpr Form form_of(Pairing pairing, Numerics numerics, int pairs) {
  return {X::in_type, X::out_type, X::normed, pairing, numerics, pairs};
}

// The common widths get the instantiations that a compile-time plan would.
template <class X, Pairing P>
ROPEKIT_INLINE TileKernel kernel_for(const Window& window) {
  if constexpr (!X::normed) {
    if (window.numerics != Numerics::exact) {
      return rotate_tile<form_of<X>(P, Numerics::transformers, 0)>;
    }
  }
  switch (window.width) {
    case 64: return rotate_tile<form_of<X>(P, Numerics::exact, 32)>;
    case 128: return rotate_tile<form_of<X>(P, Numerics::exact, 64)>;
    case 256: return rotate_tile<form_of<X>(P, Numerics::exact, 128)>;
    default: return rotate_tile<form_of<X>(P, Numerics::exact, 0)>;
  }
}

template <class X>
ROPEKIT_INLINE TileKernel kernel_for(const Window& window) {
  return window.pairing == Pairing::half ? kernel_for<X, Pairing::half>(window)
                                         : kernel_for<X, Pairing::adjacent>(window);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
