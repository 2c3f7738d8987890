// One head, done by a group of `lanes_per_head` threads, with the CPU's order of operations.
#pragma once

#include <cstdint>

#include "ropekit/cuda/storage.cuh"

namespace ropekit::detail::gpu {

ROPEKIT_DEVICE int lane_in_group() { return static_cast<int>(threadIdx.x) % lanes_per_head; }

template <class T>
ROPEKIT_DEVICE T from_lane_xor(T value, int distance) {
  const unsigned group = 0xffU << (threadIdx.x % 32 / lanes_per_head * lanes_per_head);
  return __shfl_xor_sync(group, value, distance);
}

ROPEKIT_DEVICE float rounded_sum(float a, float b) { return fused_multiply_add(a, 1, b); }

// Sums in 16 columns, which are then folded in half: the order of cpu/norm.hpp. No lane returns
// before all have read, so the head may then be written.
template <class ValueAt>
ROPEKIT_DEVICE float sum_of_squares(int size, const ValueAt& value_at) {
  float even = 0;
  float odd = 0;
  ROPEKIT_UNROLL(8)
  for (int at = 2 * lane_in_group(); at < size; at += max_lanes) {
    const float a = value_at(at);
    const float b = at + 1 < size ? value_at(at + 1) : 0;
    even = fused_multiply_add(a, a, even);
    odd = fused_multiply_add(b, b, odd);
  }
  ROPEKIT_UNROLL(3)
  for (int distance = lanes_per_head / 2; distance > 0; distance /= 2) {
    even = rounded_sum(even, from_lane_xor(even, distance));
    odd = rounded_sum(odd, from_lane_xor(odd, distance));
  }
  return rounded_sum(even, odd);
}

// The token's angles, in shared memory.
struct alignas(16) SharedAngles {
  float cos[max_pairs];
  float sin[max_pairs];
};

// One dim of a head as the rotation alone leaves it.
template <DType In>
ROPEKIT_DEVICE float rotated_dim(const DeviceTensor& tensor, const char* head,
                                 const SharedAngles& angles, bool adjacent, int dim) {
  using Math = Arithmetic<ScalarLanes>;
  const float x = load<In, 1>(head, dim).x[0];
  const int at = dim - tensor.rotary_offset;
  if (at < 0 || at >= 2 * tensor.pairs) return x;
  const int gap = adjacent ? 1 : tensor.pairs;
  const bool is_first = adjacent ? at % 2 == 0 : at < gap;
  const int pair = adjacent ? at / 2 : is_first ? at : at - gap;
  const float partner = load<In, 1>(head, is_first ? dim + gap : dim - gap).x[0];
  return is_first ? Math::rotate<true>(x, partner, angles.cos[pair], angles.sin[pair])
                  : Math::rotate<false>(x, partner, angles.cos[pair], angles.sin[pair]);
}

// A lane takes `Count` pairs at a time, as two runs of `Count` dims.
template <DType In, int Count>
struct HeadReader {
  using Run = Values<Count>;

  const DeviceTensor& tensor;
  const char* in;
  std::int64_t first_weight;
  float factor;  // of the norm and Q's scale
  bool is_normed_after;

  // Calls emit(dim, run) for this lane's share of the window.
  template <class Emit>
  ROPEKIT_DEVICE void rotate_window(const SharedAngles& angles, bool adjacent,
                                    const Emit& emit) const {
    for (int pair = lane_in_group() * Count; pair < tensor.pairs; pair += lanes_per_head * Count) {
      const int first = tensor.rotary_offset + (adjacent ? 2 * pair : pair);
      const int second = first + (adjacent ? Count : tensor.pairs);
      Run runs[] = {load<In, Count>(in, first), load<In, Count>(in, second)};
      const Run weight[] = {weights(first, !is_normed_after), weights(second, !is_normed_after)};
      const Run cos = load<DType::f32, Count>(angles.cos, pair);
      const Run sin = load<DType::f32, Count>(angles.sin, pair);
      if (adjacent) {
        rotate_runs<true>(runs, weight, cos, sin);
      } else {
        rotate_runs<false>(runs, weight, cos, sin);
      }
      emit(first, is_normed_after ? normed_run(runs[0], first) : runs[0]);
      emit(second, is_normed_after ? normed_run(runs[1], second) : runs[1]);
    }
  }

  // Calls visit(dim) for this lane's share of the runs outside the window.
  template <class Visit>
  ROPEKIT_DEVICE void for_each_outside(const Visit& visit) const {
    const int outside = static_cast<int>(tensor.in_layout.head_dim) - 2 * tensor.pairs;
    for (int at = lane_in_group() * Count; at < outside; at += lanes_per_head * Count) {
      visit(at < tensor.rotary_offset ? at : at + 2 * tensor.pairs);
    }
  }

  ROPEKIT_DEVICE Run outside_window(int dim) const {
    const Run run = load<In, Count>(in, dim);
    return tensor.has_factors ? normed_run(run, dim) : run;
  }

 private:
  ROPEKIT_DEVICE Run normed_run(Run run, int dim) const {
    const Run weight = weights(dim, true);
    ROPEKIT_UNROLL(8)
    for (int i = 0; i < Count; ++i) {
      run.x[i] = rounded_product(rounded_product(run.x[i], weight.x[i]), factor);
    }
    return run;
  }

  ROPEKIT_DEVICE Run weights(int dim, bool are_due) const {
    const NormArgs& norm = tensor.norm;
    Run weight;
    ROPEKIT_UNROLL(8)
    for (int i = 0; i < Count; ++i) weight.x[i] = 1;
    if (!tensor.has_norm || !are_due) return weight;
    with_type(InputTypes{}, norm.weight_type,
              [&]<DType Type>() { weight = load<Type, Count>(norm.weight, first_weight + dim); });
    ROPEKIT_UNROLL(8)
    for (int i = 0; i < Count; ++i) {
      weight.x[i] = norm.plus_one ? rounded_sum(weight.x[i], 1) : weight.x[i];
    }
    return weight;
  }

  // As on the CPU, a norm's weights are folded into cos and sin. Without a norm before the
  // rotation, they are 1.
  template <bool Adjacent>
  ROPEKIT_DEVICE void rotate_runs(Run (&runs)[2], const Run (&weight)[2], const Run& cos,
                                  const Run& sin) const {
    using Math = Arithmetic<ScalarLanes>;
    const float own_factor = is_normed_after ? 1 : factor;
    ROPEKIT_UNROLL(8)
    for (int i = 0; i < Count; ++i) {
      const int a = Adjacent ? 2 * i : i;
      const int b = Adjacent ? 2 * i + 1 : i + Count;
      float& x = runs[a / Count].x[a % Count];
      float& y = runs[b / Count].x[b % Count];
      const float x_weight = weight[a / Count].x[a % Count];
      const float y_weight = weight[b / Count].x[b % Count];
      const float rotated_x = Math::rotate<true>(x, y, rounded_product(cos.x[i], x_weight),
                                                 rounded_product(sin.x[i], y_weight));
      const float rotated_y = Math::rotate<false>(y, x, rounded_product(cos.x[i], y_weight),
                                                  rounded_product(sin.x[i], x_weight));
      x = rounded_product(rotated_x, own_factor);
      y = rounded_product(rotated_y, own_factor);
    }
  }
};

// Rotates the head once without writing it, to find its largest magnitude.
template <DType In, int Count>
ROPEKIT_DEVICE float int8_scale(const HeadReader<In, Count>& head, const SharedAngles& angles,
                                bool adjacent) {
  std::uint32_t largest = 0;
  const auto note = [&](int /*dim*/, const Values<Count>& run) {
    ROPEKIT_UNROLL(8)
    for (int i = 0; i < Count; ++i) largest = max(largest, as<std::uint32_t>(run.x[i]) & ~sign_bit);
  };
  head.rotate_window(angles, adjacent, note);
  head.for_each_outside([&](int dim) { note(dim, head.outside_window(dim)); });
  for (int distance = lanes_per_head / 2; distance > 0; distance /= 2) {
    largest = max(largest, from_lane_xor(largest, distance));
  }
  return int8_scale_of(largest);
}

// `scale` holds the head's given scale, or takes the computed one.
template <DType Out, DType In, int Count>
ROPEKIT_DEVICE void write_head(const HeadReader<In, Count>& head, const SharedAngles& angles,
                               bool adjacent, char* out, float& scale) {
  constexpr Scale kind = scale_of(Out);
  if constexpr (kind == Scale::computed) scale = int8_scale(head, angles, adjacent);
  const auto put = [&](int dim, Values<Count> run) {
    if constexpr (kind != Scale::none) {
      const bool is_void = kind == Scale::computed && as<std::uint32_t>(scale) > infinity_bits;
      ROPEKIT_UNROLL(8)
      for (int i = 0; i < Count; ++i) run.x[i] = is_void ? 0 : rounded_quotient(run.x[i], scale);
    }
    store<Out, Count>(out, dim, run);
  };
  head.rotate_window(angles, adjacent, put);
  if (In != Out || head.tensor.has_factors) {
    head.for_each_outside([&](int dim) { put(dim, head.outside_window(dim)); });
  } else if (head.in != out) {  // these dims keep their bits
    head.for_each_outside([&](int dim) { Words<In, Count>::load(head.in, dim).store(out, dim); });
  }
}

}  // namespace ropekit::detail::gpu
