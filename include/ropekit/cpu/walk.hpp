// Cuts a call into tiles, picks each tensor's kernels, and hands them a tile's heads in the order
// of their memory.
#pragma once

#include <cstdint>

#include "ropekit/core/part.hpp"
#include "ropekit/cpu/output.hpp"
#include "ropekit/cpu/query_scale.hpp"
#include "ropekit/cpu/rotate.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// A few consecutive tokens of one sequence, whose cos and sin stay in the first-level cache.
struct Tile {
  std::int64_t sequence, first_token;
  int tokens;
};

// Calls visit(tile) over a range of a batch's tokens, at most `most` at a time.
template <class Visit>
ROPEKIT_INLINE void for_each_tile(Range range, std::int64_t tokens, int most, Visit visit) {
  std::int64_t b = range.begin == 0 ? 0 : range.begin / tokens;
  std::int64_t t = range.begin - b * tokens;
  for (std::int64_t left = range.end - range.begin; left > 0;) {
    const auto count = static_cast<int>(min(min(left, tokens - t), std::int64_t{most}));
    visit(Tile{b, t, count});
    left -= count;
    t += count;
    if (t == tokens) {
      t = 0;
      ++b;
    }
  }
}

ROPEKIT_INLINE bool is_head_major(const Layout& layout) {
  return layout.tokens > 1 && layout.heads > 1 &&
         abs(layout.head_stride) > abs(layout.token_stride);
}

// Whether a call's first tensor probably comes from memory, and not from a cache.
ROPEKIT_INLINE bool is_long(const Layout& layout) {
  return layout.tokens > 1 && layout.tokens * layout.heads * layout.head_dim >= 1 << 22;
}

// The room for a tile's cos and sin. It is fixed, so memory use does not grow with the context.
inline constexpr int tile_floats = 4096;

ROPEKIT_INLINE int tokens_per_tile(const Layout& layout, const RotaryArgs& rotary) {
  if (layout.tokens == 1) return 1;
  const int fit = tile_floats / max(static_cast<int>(row_floats(rotary.width)), 1);
  if (!is_long(layout) || is_head_major(layout)) return fit;
  // Memory stands idle during a long stretch of cos and sin, so these come a little at a time.
  const std::int64_t tokens = 4096 / (layout.heads * layout.head_dim);
  return min(max(static_cast<int>(tokens), 1), fit);
}

// A tensor with its kernels. `rotate` or `finish` may be null. If neither is, heads pass from one
// to the other as float32.
struct BoundKernel {
  const TensorArgs* tensor{};
  // `table` holds the tile's rows of cos and sin.
  void (*walk)(const BoundKernel&, const Call& call, const Tile& tile, const float* table){};
  HeadsKernel rotate{}, finish{};
  HeadsKernel normalise{};  // between the two, for a norm after the rotation
  bool streams{};           // `finish` is stream_heads
};

ROPEKIT_INLINE bool is_normed_after_rotation(const TensorArgs& tensor, const RotaryArgs& rotary) {
  return tensor.has_norm && tensor.norm.after_rotation && window_for(tensor, rotary).width != 0;
}

// Zen's own prefetcher follows one steady stream best if only one line of each head is asked for.
// It does not keep up with the many streams of [B,H,T,D], nor with the pauses between two stages.
// Skylake needs every line asked for.
ROPEKIT_INLINE Prefetch prefetch_for(const Call& call, const BoundKernel& bound) {
  if (!is_long(call.shape())) return {};
  const TensorArgs& tensor = *bound.tensor;
  const int size = size_of(tensor.in_type);
  const std::int64_t token_bytes = tensor.in_layout.token_stride * size;
  const int every = tensor.has_norm ? 128 : 64;  // see find_norm_factors
  if (is_head_major(tensor.in_layout)) return {8 * token_bytes, every};
  if (bound.streams) return {std::int64_t{1024} * size, every};
  if (tensor.has_norm || (bound.rotate != nullptr && bound.finish != nullptr)) {
    return {token_bytes, every};
  }
  return {std::int64_t{1024} * size, is_tuned_for_zen ? max_head_dim * size : every};
}

// Walks a tensor with neither slots nor a norm, which one kernel takes from input to output.
inline void walk_in_blocks(const BoundKernel& bound, const Call& call, const Tile& tile,
                           const float* table) {
  const TensorArgs& tensor = *bound.tensor;
  const Layout& from = tensor.in_layout;
  const TokenIndex first{tile.sequence, tile.first_token};
  Heads heads{.window = window_for(tensor, call.angles.rotary),
              .tokens = tile.tokens,
              .in = cursor_at(tensor.in, from, first, tensor.in_type),
              .prefetch = prefetch_for(call, bound),
              .table = table};
  heads.out = tensor.has_output
                  ? cursor_at(tensor.out.data, tensor.out.layout, first, tensor.out_type)
                  : heads.in;
  // [B,H,T,D] is walked a few heads at a time, which share each token's row of the table. Heads
  // that lie a power of two apart share a set of the first-level cache too, which has 8 ways.
  const std::int64_t group = is_head_major(from) ? 6 : from.heads;
  for (std::int64_t left = from.heads; left > 0; left -= heads.count) {
    heads.count = left <= group + 2 ? left : group;
    bound.rotate(heads);
    heads.in.advance(group);
    heads.out.advance(group);
  }
}

// The scale of a token's first head, and the step to that of the next.
ROPEKIT_INLINE HeadCursor scales_of(const TensorArgs& tensor, TokenIndex token) {
  const ScaleArgs& scales = tensor.out.scales;
  if (scales.data == nullptr) return cursor_at(&scales.value, 0);
  if (scales.is_list) return cursor_at(scales.data, scales.layout.heads == 1 ? 0 : 4);
  return cursor_at(scales.data, scales.layout, token, DType::f32);
}

// Takes some heads through both kernels, by way of a buffer in the first-level cache.
ROPEKIT_INLINE void rotate_and_finish(const BoundKernel& bound, Heads& heads, HeadCursor buffer) {
  const HeadCursor in = heads.in;
  const HeadCursor out = heads.out;
  const Prefetch prefetch = heads.prefetch;
  heads.out = buffer;
  bound.rotate(heads);
  heads.in = buffer;
  heads.prefetch = {};
  if (bound.normalise != nullptr) bound.normalise(heads);
  heads.out = out;
  bound.finish(heads);
  heads.in = in;
  heads.prefetch = prefetch;
}

// The factor of a norm over the whole projection, for the token whose first head is `heads.in`.
ROPEKIT_NOINLINE inline float projection_factor(const BoundKernel& bound, Heads heads,
                                                HeadCursor buffer) {
  const TensorArgs& tensor = *bound.tensor;
  const std::int64_t count = tensor.in_layout.heads;
  const int head_dim = heads.window.head_dim;
  double sum = 0;
  if (bound.normalise == nullptr) {
    sum = sum_squares_of_heads(tensor.in_type, heads.in, count, head_dim);
  } else {
    heads.count = 1;
    heads.out = buffer;
    for (std::int64_t h = 0; h < count; ++h, heads.in.advance()) {
      bound.rotate(heads);
      sum += sum_squares_of_heads(DType::f32, buffer, 1, head_dim);
    }
  }
  return norm_factor(sum, count * head_dim, tensor.norm.epsilon, heads.extras->query_scale);
}

// Walks any tensor, one token at a time.
inline void walk_by_token(const BoundKernel& bound, const Call& call, const Tile& tile,
                          const float* table) {
  const TensorArgs& tensor = *bound.tensor;
  const Layout& from = tensor.in_layout;
  const Layout& to = tensor.out.layout;
  const NormArgs& norm = tensor.norm;
  const bool whole_projection = tensor.has_norm && norm.whole_projection;
  const bool is_staged = bound.rotate != nullptr && bound.finish != nullptr;
  alignas(64) float staging[max_head_dim];
  alignas(64) float weights[max_head_dim];
  float factor = 0;
  HeadExtras extras{.norm = &norm};
  Heads heads{.window = window_for(tensor, call.angles.rotary),
              .prefetch = prefetch_for(call, bound),
              .extras = &extras};
  const int head_dim = heads.window.head_dim;
  const HeadCursor buffer = cursor_at(staging, 4 * head_dim);
  // Streaming takes little at a time, so that memory is read and written at once.
  const int staged_floats = bound.streams ? max(256, head_dim) : max_head_dim;
  int group = is_staged ? min(staged_floats / head_dim, Heads::most) : Heads::most;
  const bool weighs_each_head = tensor.has_norm && norm.size > head_dim;
  if (weighs_each_head) {
    group = 1;
  } else if (has_factors(tensor)) {
    extras.weights = float_weights(norm, 0, head_dim, weights);
  }
  if (whole_projection || !tensor.has_norm) extras.shared_factor = &factor;
  if (tensor.has_output && !bound.streams && heads.prefetch.ahead != 0) {
    // The next token mostly takes the next slot.
    extras.out_prefetch = {dense_stride(to.token_stride, size_of(tensor.out_type)), 64};
  }
  for (int i = 0; i < tile.tokens; ++i) {
    TokenIndex token{tile.sequence, tile.first_token + i};
    heads.in = heads.out = cursor_at(tensor.in, from, token, tensor.in_type);
    if (tensor.has_query_scale) {
      factor = extras.query_scale = query_scale_of(tensor, call.angles, token.b, token.t);
    }
    if (tensor.has_slots) {
      const std::int64_t slot = tensor.slots[token.b * from.tokens + token.t];
      if (slot < 0) continue;
      token = {slot / to.tokens, slot % to.tokens};
    }
    if (tensor.has_output) {
      heads.out = cursor_at(tensor.out.data, to, token, tensor.out_type);
      extras.scales = scales_of(tensor, token);
    }
    heads.table = table + row_floats(call.angles.rotary.width) * i;
    if (whole_projection) factor = projection_factor(bound, heads, buffer);
    for (std::int64_t head = 0; head < from.heads; head += group) {
      heads.count = min<std::int64_t>(group, from.heads - head);
      if (weighs_each_head) {
        extras.weights = float_weights(norm, head * head_dim, head_dim, weights);
      }
      if (is_staged) {
        rotate_and_finish(bound, heads, buffer);
      } else {
        (bound.rotate != nullptr ? bound.rotate : bound.finish)(heads);
      }
      heads.in.advance(group);
      heads.out.advance(group);
      extras.scales.advance(group);
    }
  }
}

// These two pick the kernel that rotates. A plan that is known at compile time needs only one.
struct RunTimePlan {
  static constexpr bool may_be_exact = true;

  template <DType In, DType Out, bool Normed>
  ROPEKIT_INLINE static HeadsKernel kernel(const RotaryArgs& rotary) {
    return rotary.pairing == Pairing::half
               ? kernel_for_width<In, Out, Normed, Pairing::half>(rotary)
               : kernel_for_width<In, Out, Normed, Pairing::adjacent>(rotary);
  }
};

template <const Plan& P>
struct StaticPlan {
  static_assert(check_rotary(rotary_args_of(P)), "the plan must come from make_plan");
  static constexpr bool may_be_exact = P.numerics == Numerics::exact;

  template <DType In, DType Out, bool Normed>
  ROPEKIT_INLINE static HeadsKernel kernel(const RotaryArgs& /*rotary*/) {
    static_assert(may_be_exact || !Normed, "a fused norm needs a plan with exact numerics");
    return rotate_heads<StaticKernel{In, Out, Normed, P.pairing, P.numerics, P.rotary_dim}>;
  }
};

// Picks a tensor's kernels. Only those that its types and its plan can need are compiled.
template <class Plans, StaticTensor Tensor>
ROPEKIT_INLINE BoundKernel bind(const TensorArgs& tensor, const RotaryArgs& rotary) {
  constexpr bool changes = Tensor.rotates || Tensor.normed;
  constexpr DType rotated = Tensor.in == Tensor.out ? Tensor.in : DType::f32;
  BoundKernel bound{.tensor = &tensor};
  if constexpr (Tensor.rotates) {
    bound.rotate = Plans::template kernel<Tensor.in, rotated, Tensor.normed>(rotary);
  } else if constexpr (Tensor.normed) {
    bound.rotate = normalise_heads<Tensor.in, rotated>;
  }
  if constexpr (only_rotates_in_place<Tensor>) {
    bound.walk = walk_in_blocks;
  } else if constexpr (!changes || rotated != Tensor.out) {
    bound.finish = narrow_heads<(changes ? rotated : Tensor.in), Tensor.out>;
    bound.walk = walk_by_token;
  } else {
    bound.streams = is_worth_streaming(tensor);
    bound.finish = bound.streams ? stream_heads : nullptr;
    bound.walk =
        Tensor.normed || tensor.has_slots || bound.streams ? walk_by_token : walk_in_blocks;
  }
  return bound;
}

// A norm after the rotation is a stage of its own, so it sees what a gain or a table really gave.
// `ins` and `outs` list the types that the tensor may have.
template <class Plans, class Ins, class Outs>
ROPEKIT_INLINE BoundKernel bind_norm_after_rotation(Ins ins, Outs outs, const TensorArgs& tensor,
                                                    const RotaryArgs& rotary) {
  constexpr DType staged = DType::f32;
  BoundKernel bound{.tensor = &tensor, .walk = walk_by_token, .normalise = normalise_rotated};
  with_type(ins, tensor.in_type,
            [&]<DType In>() { bound.rotate = Plans::template kernel<In, staged, false>(rotary); });
  with_type(outs, tensor.out_type, [&]<DType Out>() { bound.finish = narrow_heads<staged, Out>; });
  return bound;
}

// As bind, and for a tensor in a layer too, whose norm is known only at run time.
template <class Plans, StaticTensor Tensor>
ROPEKIT_INLINE BoundKernel bind_operand(const TensorArgs& tensor, const RotaryArgs& rotary) {
  if constexpr (Tensor.in_layer && Plans::may_be_exact) {
    if constexpr (Tensor.rotates) {
      if (is_normed_after_rotation(tensor, rotary)) {
        return bind_norm_after_rotation<Plans>(DTypes<Tensor.in>{}, DTypes<Tensor.out>{}, tensor,
                                               rotary);
      }
    }
    if (has_factors(tensor)) return bind<Plans, Tensor>(tensor, rotary);
  }
  return bind<Plans, without_layer(Tensor)>(tensor, rotary);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
