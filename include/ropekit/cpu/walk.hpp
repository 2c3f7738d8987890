// Hands a tile's heads to a tensor's kernels, in the order of their memory.
#pragma once

#include <cstdint>

#include "ropekit/cpu/output.hpp"
#include "ropekit/cpu/query_scale.hpp"
#include "ropekit/cpu/rotate.hpp"
#include "ropekit/cpu/slots.hpp"
#include "ropekit/cpu/tiles.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// A tensor with its kernels. `rotate` or `finish` may be null. If neither is, heads pass from one
// to the other as float32.
struct BoundKernel {
  const TensorArgs* tensor{};
  // `table` holds the tile's rows of cos and sin.
  void (*walk)(const BoundKernel&, const Call& call, const Tile& tile, const float* table){};
  void (*sum_squares)(const Heads&, float* sums){};  // of what the norm takes
  HeadsKernel rotate{}, finish{};
  HeadsKernel normalise{};  // between the two, for a norm after the rotation
  bool streams{};           // `finish` is stream_heads
};

// The bytes from a head to the same one of the token that the tile prefetches.
ROPEKIT_INLINE std::uintptr_t bytes_ahead(const Tile& tile, const Layout& layout, DType type) {
  const std::int64_t stride = layout.tokens > 1 ? layout.token_stride : layout.batch_stride;
  return bytes_of(dense_stride(tile.ahead, stride), type);
}

// Another type is written by narrow_heads, which prefetches any output. The same type is written by
// a pass, which finds the output's lines from the input's.
ROPEKIT_INLINE bool can_prefetch_output(const TensorArgs& tensor) {
  return tensor.has_output && tensor.out.data != tensor.in &&
         (tensor.out_type != tensor.in_type ||
          tensor.out.layout.head_stride == tensor.in_layout.head_stride);
}

// The heads that a pass crosses should stay in the first-level cache.
ROPEKIT_INLINE int heads_per_pass(const TensorArgs& tensor, const Tile& tile) {
  // These may lie a power of two apart, and then share one set of that cache, which has 8 ways.
  if (is_head_major(tensor.in_layout)) return 6;
  // float32 waits for memory, which is quickest if passes stay within about a page.
  return tile.ahead != 0 && tensor.in_type == DType::f32 ? 8 : 32;
}

// Walks a tensor with neither slots nor a norm, which one kernel takes from input to output.
inline void walk_directly(const BoundKernel& bound, const Call& call, const Tile& tile,
                          const float* table) {
  const TensorArgs& tensor = *bound.tensor;
  const Layout& from = tensor.in_layout;
  const TokenIndex first{tile.sequence, tile.first_token};
  Heads heads{.window = window_for(tensor, call.angles.rotary),
              .tokens = tile.tokens,
              .in = cursor_at(tensor.in, from, first, tensor.in_type),
              .ahead = {bytes_ahead(tile, from, tensor.in_type)},
              .table = table};
  heads.out = tensor.has_output
                  ? cursor_at(tensor.out.data, tensor.out.layout, first, tensor.out_type)
                  : heads.in;
  if (can_prefetch_output(tensor)) {
    heads.ahead.out = bytes_ahead(tile, tensor.out.layout, tensor.out_type);
  }
  const std::int64_t group = heads_per_pass(tensor, tile);
  for (std::int64_t left = from.heads; left > 0; left -= heads.count) {
    heads.count = left <= group + 2 ? left : group;  // One or two heads do not repay a call.
    bound.rotate(heads);
    heads.in.advance(group);
    heads.out.advance(group);
  }
}

// Walks any tensor, in blocks that stay in the first-level cache from one stage to the next. A
// block is a few tokens whose outputs follow each other, or some heads of one token.
class StagedWalk {
 public:
  static void walk(const BoundKernel& bound, const Call& call, const Tile& tile,
                   const float* table) {
    Buffers buffers;
    StagedWalk(bound, call, tile, buffers).walk_tile(table);
  }

 private:
  static constexpr int staged_floats = 2 * max_head_dim;

  struct Buffers {
    alignas(64) float staged[staged_floats];
    alignas(64) float weights[max_head_dim];
    alignas(64) float factors[Heads::most];
  };

  ROPEKIT_HOT StagedWalk(const BoundKernel& bound, const Call& call, const Tile& tile,
                         Buffers& buffers)
      : bound_(bound), tensor_(*bound.tensor), call_(call), tile_(tile), buffers_(buffers) {
    heads_.window = window_for(tensor_, call.angles.rotary);
    heads_.ahead.in = bytes_ahead(tile, tensor_.in_layout, tensor_.in_type);
    heads_.extras = &extras_;
    if (tensor_.has_slots) slots_ = live_slots(tensor_, call.angles);
    const int head_dim = heads_.window.head_dim;
    // Streaming takes little at a time, so that memory is read and written at once.
    const int floats = bound.streams ? max(256, head_dim)
                       : is_staged() ? staged_floats
                                     : 2 * staged_floats;
    const std::int64_t heads = tensor_.in_layout.heads;
    const bool all_fit =
        tile.tokens * heads <= Heads::most && tile.tokens * heads * head_dim <= floats;
    const int room = all_fit ? Heads::most : min(floats / head_dim, Heads::most);
    group_ = weighs_each_head() ? 1 : static_cast<int>(min<std::int64_t>(room, heads));
    const bool has_factor_by_token =
        tensor_.has_query_scale || (tensor_.has_norm && tensor_.norm.whole_projection);
    if (tile.tokens > 1 && !has_factor_by_token && !bound.streams && room > heads) {
      most_tokens_ = room / static_cast<int>(heads);
    }
  }

  ROPEKIT_HOT bool is_staged() const {
    return bound_.rotate != nullptr && bound_.finish != nullptr;
  }
  ROPEKIT_HOT bool weighs_each_head() const {
    return tensor_.has_norm && tensor_.norm.size > heads_.window.head_dim;
  }

  ROPEKIT_HOT void walk_tile(const float* table) {
    const int head_dim = heads_.window.head_dim;
    if (has_factors(tensor_) && !weighs_each_head()) {
      full_weights(tensor_, 0, head_dim, buffers_.weights);
    }
    for (int i = 0; i < tile_.tokens; i += heads_.tokens) {
      const TokenIndex token{tile_.sequence, tile_.first_token + i};
      heads_.tokens = min(most_tokens_, tile_.tokens - i);
      heads_.in = heads_.out = cursor_at(tensor_.in, tensor_.in_layout, token, tensor_.in_type);
      if (tensor_.has_output && !find_output(token)) continue;
      heads_.table = table + row_floats(call_.angles.rotary.width) * i;
      if (tensor_.has_query_scale) {
        token_factor_ = query_scale_of(tensor_, call_.angles, token.b, token.t);
      }
      if (tensor_.has_norm && tensor_.norm.whole_projection) {
        token_factor_ = projection_factor(bound_, heads_, buffers_,
                                          tensor_.has_query_scale ? token_factor_ : 1);
      }
      for (std::int64_t head = 0;;) {
        heads_.count = min<std::int64_t>(group_, tensor_.in_layout.heads - head);
        if (weighs_each_head()) {
          full_weights(tensor_, head * head_dim, head_dim, buffers_.weights);
        }
        run_stages();
        head += group_;
        if (head >= tensor_.in_layout.heads) break;
        heads_.in.advance(group_);
        heads_.out.advance(group_);
        extras_.scales.advance(group_);
      }
    }
  }

  // Ends the block where its slots stop following each other. Returns false for padding.
  ROPEKIT_HOT bool find_output(TokenIndex token) {
    const Layout& to = tensor_.out.layout;
    const auto cursor_of = [&](TokenIndex place) ROPEKIT_HOT_LAMBDA {
      return cursor_at(tensor_.out.data, to, place, tensor_.out_type);
    };
    const bool prefetches = tile_.ahead != 0 && !bound_.streams && can_prefetch_output(tensor_);
    if (tensor_.has_slots) {
      const std::int64_t index = token.b * tensor_.in_layout.tokens + token.t;
      const std::int64_t slot = slots_[index];
      const std::int64_t most = heads_.tokens;
      heads_.tokens = 1;
      if (slot < 0) return false;
      token = {slot / to.tokens, slot % to.tokens};
      while (heads_.tokens < min(most, to.tokens - token.t) &&
             slots_[index + heads_.tokens] == slot + heads_.tokens) {
        ++heads_.tokens;
      }
      const std::int64_t later = prefetches ? slots_[index + tile_.ahead] : -1;
      heads_.ahead.out = later < 0 ? 0
                                   : cursor_of({later / to.tokens, later % to.tokens}).address -
                                         cursor_of(token).address;
    } else if (prefetches) {
      heads_.ahead.out = bytes_ahead(tile_, to, tensor_.out_type);
    }
    heads_.out = cursor_of(token);
    const ScaleArgs& scales = tensor_.out.scales;
    extras_.scales = scales.data == nullptr ? cursor_at(&scales.value, 0)
                     : scales.is_list ? cursor_at(scales.data, scales.layout.heads == 1 ? 0 : 4)
                                      : cursor_at(scales.data, scales.layout, token, DType::f32);
    return true;
  }

  ROPEKIT_HOT void run_stages() {
    if (has_factors(tensor_) && bound_.normalise == nullptr) find_factors(heads_);
    if (!is_staged()) return (bound_.rotate != nullptr ? bound_.rotate : bound_.finish)(heads_);
    Heads stage = heads_;
    stage.out =
        cursor_at(buffers_.staged, 4 * stage.window.head_dim, static_cast<int>(stage.count));
    stage.ahead.out = 0;
    bound_.rotate(stage);
    stage.in = stage.out;
    stage.ahead.in = 0;
    if (bound_.normalise != nullptr) {
      find_factors(stage);
      stage.window = {stage.window.head_dim, 0, 0};
      bound_.normalise(stage);
    }
    stage.out = heads_.out;
    stage.ahead.out = heads_.ahead.out;
    bound_.finish(stage);
  }

  // Sums all heads before it takes any square root, so that no head waits for one.
  ROPEKIT_HOT void find_factors(const Heads& heads) const {
    const auto count = static_cast<int>(heads.tokens * heads.count);
    if (!tensor_.has_norm || tensor_.norm.whole_projection) {
      for (int h = 0; h < count; ++h) buffers_.factors[h] = token_factor_;
      return;
    }
    bound_.sum_squares(heads, buffers_.factors);
    to_norm_factors(buffers_.factors, count, heads.window.head_dim, tensor_.norm.epsilon,
                    token_factor_);
  }

  // The factor of a norm over the whole projection, for the token whose first head is `heads.in`.
  ROPEKIT_NOINLINE static float projection_factor(const BoundKernel& bound, Heads heads,
                                                  Buffers& buffers, float scale) {
    const std::int64_t count = bound.tensor->in_layout.heads;
    heads.count = 1;
    heads.out = cursor_at(buffers.staged, 0);
    heads.ahead = {};
    double sum = 0;
    for (std::int64_t h = 0; h < count; ++h, heads.in.advance()) {
      Heads summed = heads;
      if (bound.normalise != nullptr) {
        bound.rotate(heads);
        summed.in = heads.out;
      }
      bound.sum_squares(summed, buffers.factors);
      sum += buffers.factors[0];
    }
    return norm_factor(sum, count * heads.window.head_dim, bound.tensor->norm.epsilon, scale);
  }

  const BoundKernel& bound_;
  const TensorArgs& tensor_;
  const Call& call_;
  const Tile& tile_;
  Buffers& buffers_;
  HeadExtras extras_{.weights = buffers_.weights, .factors = buffers_.factors};
  Heads heads_;
  SlotArgs slots_{};
  int group_ = 1, most_tokens_ = 1;  // the heads and the tokens of a block
  float token_factor_ = 1;           // Q's scale, times a norm's over the whole projection
};

}  // namespace ropekit::detail::inline ROPEKIT_ISA
