// One head, done by a group of a warp's lanes. All lanes of the warp go through each step that
// joins a group's values, also those that have no piece.
#pragma once

#include <cstdint>

#include "ropekit/cuda/piece.cuh"

namespace ropekit::detail::gpu::inline ROPEKIT_ISA {

// Each of four lanes sums four of the 16 columns, which are then folded in half: the order of
// cpu/norm.hpp. A larger group repeats that, so all its lanes have the result.
inline constexpr int lanes_per_sum = 4;

template <bool Aligned>
ROPEKIT_DEVICE float sum_of_squares(const float* head, int size) {
  constexpr int columns = max_lanes / lanes_per_sum;
  float sums[columns] = {};
  ROPEKIT_GPU_UNROLL(4)
  for (int at = lane_in_warp() % lanes_per_sum * columns; at < size; at += max_lanes) {
    const auto four = load<DType::f32, columns>(head, at);
    ROPEKIT_GPU_UNROLL(4)
    for (int i = 0; i < columns; ++i) {
      if (Aligned || at + i < size) sums[i] = fused_multiply_add(four.x[i], four.x[i], sums[i]);
    }
  }
  ROPEKIT_GPU_UNROLL(2)
  for (int distance = lanes_per_sum / 2; distance > 0; distance /= 2) {
    ROPEKIT_GPU_UNROLL(4)
    for (float& sum : sums) sum = rounded_sum(sum, __shfl_xor_sync(whole_warp, sum, distance));
  }
  return rounded_sum(rounded_sum(sums[0], sums[2]), rounded_sum(sums[1], sums[3]));
}

// The floats of shared memory that a head of a norm takes.
ROPEKIT_HOST_DEVICE int staged_floats(const DeviceTensor& tensor) {
  return (static_cast<int>(tensor.in_layout.head_dim) + 3) & ~3;
}

// As integers, positive floats keep their order, and fast math cannot drop the test for NaN.
ROPEKIT_DEVICE bool is_usable_scale(float scale) {
  return as<std::uint32_t>(scale) >= as<std::uint32_t>(least_scale) &&
         as<std::uint32_t>(scale) <= as<std::uint32_t>(greatest_scale);
}

// One lane's part in a tensor's heads. `T` is a StaticDeviceTensor.
template <Path P, class T>
class HeadLane {
  static constexpr int count = run_length(P, T::in);
  using OwnPiece = Piece<T::in, count>;
  using OwnValues = PieceValues<count>;

 public:
  // Starts to load this lane's first piece. `warp` counts from the tensor's first, and `shared` is
  // its shared memory.
  ROPEKIT_DEVICE HeadLane(const DeviceCall& call, const DeviceTensor& tensor, const Token& token,
                          int warp, float* shared)
      : call_(call),
        tensor_(tensor),
        shared_(shared),
        head_((warp * warp_size + lane_in_warp()) >> tensor.deal.lane_bits),
        in_(tensor.in + index_of(tensor.in_layout, token.b, token.t, head_) * size_of(T::in)),
        first_(find_piece<T, count>(tensor, first_index(), call.adjacent)) {
    if (has_piece(first_index())) load_runs(first_, in_);
  }

  // Goes on to the warp's next round of heads, and returns whether it has one.
  ROPEKIT_DEVICE bool next() {
    const int step = tensor_.deal.warps * warp_size >> tensor_.deal.lane_bits;
    head_ += step;
    if (__any_sync(whole_warp, exists()) == 0) return false;
    in_ += step * tensor_.in_layout.head_stride * size_of(T::in);
    if (has_piece(first_index())) load_runs(first_, in_);
    return true;
  }

  ROPEKIT_DEVICE WarpAngles angles() const { return {shared_, shared_ + call_.angle_floats}; }
  ROPEKIT_DEVICE bool has_norm() const { return T::normed && (is_lean || tensor_.has_norm); }
  ROPEKIT_DEVICE int head() const { return head_; }
  // Whether this lane is the one that acts for its head.
  ROPEKIT_DEVICE bool leads() const { return exists() && first_index() == 0; }

  // The sum of squares that the norm takes of the head. A lane holds neighbouring dims, and the
  // sum needs columns, so they pass through shared memory.
  ROPEKIT_DEVICE float sum_for_norm() const {
    const int before = 2 * call_.angle_floats + group() * staged_floats(tensor_);
    float* const staged = shared_ + before;
    __syncwarp();  // The last head has been summed.
    for_each_piece([&](const OwnPiece& piece) {
      OwnValues values = values_of(piece);
      if (is_normed_after() && piece.is_in_window) rotate(piece, values, NoWeights{});
      ROPEKIT_GPU_UNROLL(2)
      for (int r = 0; r < 2; ++r) {
        Words<DType::f32, count>::narrowed(values.runs[r]).store(staged, piece.dim[r]);
      }
    });
    __syncwarp();  // The head is staged.
    const int size = exists() ? static_cast<int>(tensor_.in_layout.head_dim) : 0;
    return sum_of_squares<P != Path::unaligned>(staged, size);
  }

  // Writes the head to token `t` of row `b` of the output. `factor` is the norm's, times Q's scale.
  ROPEKIT_DEVICE void write(std::uint32_t b, std::uint32_t t, float factor) const {
    const ScaleArgs& scales = tensor_.out.scales;
    float scale = scales.value;
    if constexpr (scale_of(T::out) == Scale::computed) {
      scale = int8_scale(factor);
      if (leads()) scales.data[index_of(scales.layout, b, t, head_)] = scale;
    } else if (scale_of(T::out) == Scale::given && scales.is_list && exists()) {
      scale = scales.data[scales.layout.heads == 1 ? 0 : head_];
      if (!is_usable_scale(scale)) {
        if (leads()) atomicOr(call_.refusals, cuda::bad_scale);
        return;
      }
    }
    for_each_piece([&](const OwnPiece& piece) {
      char* const out = T::in_place
                            ? const_cast<char*>(in_)
                            : static_cast<char*>(tensor_.out.data) +
                                  index_of(tensor_.out.layout, b, t, head_) * size_of(T::out);
      if (T::in == T::out && !piece.is_in_window && !has_factors()) {  // These keep their bits.
        ROPEKIT_GPU_UNROLL(2)
        for (int r = 0; r < 2; ++r) piece.runs[r].store(out, piece.dim[r]);
        return;
      }
      OwnValues values = result_of(piece, factor);
      if constexpr (scale_of(T::out) != Scale::none) quantise(values, scale);
      ROPEKIT_GPU_UNROLL(2)
      for (int r = 0; r < 2; ++r) {
        Words<T::out, count>::narrowed(values.runs[r]).store(out, piece.dim[r]);
      }
    });
  }

 private:
  static constexpr bool is_lean = P == Path::lean;

  ROPEKIT_DEVICE int lanes() const { return 1 << tensor_.deal.lane_bits; }
  ROPEKIT_DEVICE int group() const { return lane_in_warp() >> tensor_.deal.lane_bits; }
  ROPEKIT_DEVICE int first_index() const { return lane_in_warp() & (lanes() - 1); }
  ROPEKIT_DEVICE bool has_factors() const {
    return has_norm() || (T::normed && tensor_.has_query_scale);
  }
  ROPEKIT_DEVICE bool is_normed_after() const { return !is_lean && tensor_.norm.after_rotation; }

  ROPEKIT_DEVICE bool exists() const { return head_ < static_cast<int>(tensor_.in_layout.heads); }
  ROPEKIT_DEVICE bool has_piece(int index) const {
    return exists() && index < tensor_.deal.window_pieces + tensor_.deal.outside_pieces;
  }

  // Only a head with more pieces than a warp has lanes takes a second turn, and none on the lean
  // path has.
  template <class Visit>
  ROPEKIT_DEVICE void for_each_piece(const Visit& visit) const {
    OwnPiece piece = first_;
    ROPEKIT_GPU_UNROLL(1)
    for (int index = first_index(); has_piece(index); index += warp_size) {
      if (!is_lean && index >= warp_size) {
        piece = find_piece<T, count>(tensor_, index, call_.adjacent);
        load_runs(piece, in_);
      }
      visit(piece);
      if (is_lean) break;
    }
  }

  template <class Weights>
  ROPEKIT_DEVICE void rotate(const OwnPiece& piece, OwnValues& values,
                             const Weights& weights) const {
    const int at[] = {piece.dim[0] - tensor_.rotary_offset, piece.dim[1] - tensor_.rotary_offset};
    if (call_.adjacent) {
      rotate_pairs<true>(values, at, angles(), weights);
    } else {
      rotate_pairs<false>(values, at, angles(), weights);
    }
  }

  ROPEKIT_DEVICE OwnValues result_of(const OwnPiece& piece, float factor) const {
    OwnValues values = values_of(piece);
    if (piece.is_in_window && (!has_factors() || is_normed_after())) {
      rotate(piece, values, NoWeights{});
    }
    if (!has_factors()) return values;
    const std::int64_t head_dim = tensor_.in_layout.head_dim;
    const OwnValues weights =
        weights_of(piece, tensor_.norm, tensor_.norm.size > head_dim ? head_ * head_dim : 0);
    if (piece.is_in_window && !is_normed_after()) {
      rotate(piece, values, weights);
    } else {
      multiply(values, weights);
    }
    multiply(values, factor);
    return values;
  }

  // Computes the head once without writing it, to find its largest magnitude.
  ROPEKIT_DEVICE float int8_scale(float factor) const {
    std::uint32_t largest = 0;
    for_each_piece([&](const OwnPiece& piece) {
      const OwnValues values = result_of(piece, factor);
      ROPEKIT_GPU_UNROLL(16)
      for (int i = 0; i < 2 * count; ++i) {
        largest = max(largest, as<std::uint32_t>(values[i]) & ~sign_bit);
      }
    });
    ROPEKIT_GPU_UNROLL(1)
    for (int distance = lanes() / 2; distance > 0; distance /= 2) {
      largest = max(largest, __shfl_xor_sync(whole_warp, largest, distance));
    }
    return int8_scale_of(largest);
  }

  // A true division takes about ten instructions, but a reciprocal would not give the CPU's bits.
  ROPEKIT_DEVICE static void quantise(OwnValues& values, float scale) {
    const bool is_void =
        scale_of(T::out) == Scale::computed && as<std::uint32_t>(scale) > infinity_bits;
    ROPEKIT_GPU_UNROLL(16)
    for (int i = 0; i < 2 * count; ++i) {
      const float quotient = rounded_quotient(values[i], scale);
      values[i] = is_void ? 0 : quotient;
    }
  }

  const DeviceCall& call_;
  const DeviceTensor& tensor_;
  float* shared_;
  int head_;  // It may lie past the last, and then this lane reads and writes nothing.
  const char* in_;
  OwnPiece first_;
};

}  // namespace ropekit::detail::gpu::inline ROPEKIT_ISA
