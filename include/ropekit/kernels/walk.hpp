// Walks a tile of one tensor in the order of its memory, and hands its heads to the kernels.
#pragma once

#include <cstdint>

#include "ropekit/call/call.hpp"
#include "ropekit/kernels/norm.hpp"
#include "ropekit/kernels/tile.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// A tensor with its kernels. Either may be null; with both, heads pass between them as float32.
struct BoundKernel {
  const TensorArgs* tensor;
  // `table` holds the tile's rows of cos and sin.
  void (*walk)(const BoundKernel&, const Window& window, const Tile& tile, const float* table);
  HeadsKernel rotate, narrow;
};

// Where a token is written: its sequence and token, or its page and its place there.
struct Place {
  std::int64_t b, t;
};

// Calls visit(place) for each token that is not skipped, with `heads` at its `first_head`.
// `InPlaceSize` is the element size of a tensor that is known to be in place, or else 0.
template <int InPlaceSize, class Visit>
ROPEKIT_INLINE void for_each_token(const TensorArgs& tensor, const Tile& tile, const float* table,
                                   std::int64_t row, std::int64_t first_head, Heads& heads,
                                   Visit visit) {
  const Layout& from = tensor.in_layout;
  const Layout& to = tensor.out.layout;
  const int in_size = InPlaceSize != 0 ? InPlaceSize : size_of(tensor.in_type);
  heads.ahead = prefetch_distance(from) * in_size;
  for (int i = 0; i < tile.tokens; ++i) {
    Place place{tile.sequence, tile.first_token + i};
    heads.in = heads.out = cursor_at(tensor.in, index_of(from, place.b, place.t, first_head),
                                     from.head_stride, in_size);
    if (InPlaceSize == 0 && tensor.has_output) {
      if (tensor.has_slots) {
        const std::int64_t slot = tensor.slots[place.b * from.tokens + place.t];
        if (slot < 0) continue;
        place = {slot / to.tokens, slot % to.tokens};
      }
      heads.out = cursor_at(tensor.out.data, index_of(to, place.b, place.t, first_head),
                            to.head_stride, size_of(tensor.out_type));
    }
    heads.table = table + row * i;
    visit(place);
  }
}

// For a tensor that one kernel takes from input to output, with any weights as float32.
template <int InPlaceSize>
void walk_directly(const BoundKernel& bound, const Window& window, const Tile& tile,
                   const float* table) {
  const TensorArgs& tensor = *bound.tensor;
  const std::int64_t all = tensor.in_layout.heads;
  Heads heads(tensor, window);
  const auto walk = [&](const Tile& tokens, std::int64_t first_head,
                        std::int64_t count) ROPEKIT_HOT_LAMBDA {
    heads.count = static_cast<int>(count);
    for_each_token<InPlaceSize>(tensor, tokens, table, row_floats(window.width), first_head, heads,
                                [&](Place /*place*/) ROPEKIT_HOT_LAMBDA { bound.rotate(heads); });
  };
  // Decode and long prompts come a token at a time, and then setting up the loops is most of the
  // cost.
  if (tile.tokens == 1 && all > 0 && all <= Heads::most)
    return walk({tile.sequence, tile.first_token, 1}, 0, all);
  // [B,H,T,D] is walked a few heads at a time, which share each token's row of the table.
  const std::int64_t group = is_head_major(tensor.in_layout) ? 8 : Heads::most;
  for (std::int64_t head = 0; head < all; head += group) walk(tile, head, min(group, all - head));
}

// At a token's first head.
ROPEKIT_INLINE HeadCursor scales_of(const TensorArgs& tensor, Place place) {
  const ScaleArgs& scales = tensor.out.scales;
  if (scales.data == nullptr) return cursor_at(&scales.value, 0, 0, 4);
  if (scales.is_list) return cursor_at(scales.data, 0, scales.layout.heads == 1 ? 0 : 1, 4);
  return cursor_at(scales.data, index_of(scales.layout, place.b, place.t, 0),
                   scales.layout.head_stride, 4);
}

// Takes some heads through both kernels, by way of a buffer in the first-level cache.
ROPEKIT_INLINE void rotate_and_narrow(const BoundKernel& bound, Heads& heads, float* staging) {
  const HeadCursor in = heads.in;
  const HeadCursor out = heads.out;
  const std::int64_t ahead = heads.ahead;
  heads.out = cursor_at(staging, 0, heads.window.head_dim, 4);
  bound.rotate(heads);
  heads.in = heads.out;
  heads.out = out;
  heads.ahead = 0;
  bound.narrow(heads);
  heads.in = in;
  heads.ahead = ahead;
}

// For any tensor.
inline void walk_in_stages(const BoundKernel& bound, const Window& window, const Tile& tile,
                           const float* table) {
  const TensorArgs& tensor = *bound.tensor;
  const NormArgs& norm = tensor.norm;
  const bool whole_projection = tensor.has_norm && norm.whole_projection;
  alignas(64) float staging[max_head_dim];
  alignas(64) float weights[max_head_dim];
  float factor = 0;
  Heads heads(tensor, window);
  const int head_dim = heads.window.head_dim;
  const std::int64_t all = tensor.in_layout.heads;
  // Over the whole projection, each head has weights of its own.
  const int group = whole_projection ? 1 : min(max_head_dim / head_dim, Heads::most);
  if (tensor.has_output && prefetch_distance(tensor.in_layout) != 0) {
    // The next token mostly takes the next slot.
    heads.out_ahead = dense_stride(tensor.out.layout.token_stride, size_of(tensor.out_type));
  }
  if (whole_projection) {
    heads.shared_factor = &factor;
  } else if (tensor.has_norm) {
    heads.weights = float_weights(norm, 0, head_dim, weights);
  }
  for_each_token<0>(tensor, tile, table, row_floats(window.width), 0, heads,
                    [&](Place place) ROPEKIT_HOT_LAMBDA {
                      if (whole_projection) factor = projection_factor(tensor, heads.in);
                      if (tensor.has_output) heads.scales = scales_of(tensor, place);
                      for (std::int64_t head = 0; head < all; head += group) {
                        heads.count = static_cast<int>(min<std::int64_t>(group, all - head));
                        if (whole_projection)
                          heads.weights = float_weights(norm, head * head_dim, head_dim, weights);
                        if (bound.rotate != nullptr && bound.narrow != nullptr) {
                          rotate_and_narrow(bound, heads, staging);
                        } else {
                          (bound.rotate != nullptr ? bound.rotate : bound.narrow)(heads);
                        }
                        heads.in.advance(group);
                        heads.out.advance(group);
                        heads.scales.advance(group);
                      }
                    });
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
