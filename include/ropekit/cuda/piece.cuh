// One lane's piece of a head: where it lies, and what becomes of it, with the CPU's order of
// operations. Nothing here involves another lane.
#pragma once

#include <cstdint>

#include "ropekit/cuda/storage.cuh"
#include "ropekit/cuda/token.cuh"

namespace ropekit::detail::gpu::inline ROPEKIT_ISA {

ROPEKIT_DEVICE float rounded_sum(float a, float b) { return fused_multiply_add(a, 1, b); }

// Two runs of `Count` dims. In the window, one lies in each half, whatever the pairing, so that
// neighbouring lanes read neighbouring memory.
template <DType In, int Count>
struct Piece {
  int dim[2];
  bool is_in_window;
  Words<In, Count> runs[2];
};

template <int Count>
struct PieceValues {
  Values<Count> runs[2];

  ROPEKIT_DEVICE float& operator[](int i) { return runs[i / Count].x[i % Count]; }
  ROPEKIT_DEVICE float operator[](int i) const { return runs[i / Count].x[i % Count]; }
};

// Finds where a head's piece lies, without loading it.
template <class T, int Count>
ROPEKIT_DEVICE Piece<T::in, Count> find_piece(const DeviceTensor& tensor, int index,
                                              bool adjacent) {
  constexpr bool has_only_window = T::in_place && !T::normed;
  const int width = T::rotates ? 2 * tensor.pairs : 0;
  const int window_pieces = T::rotates ? tensor.deal.window_pieces : 0;
  if (T::rotates && (has_only_window || index < window_pieces)) {
    const bool is_one_adjacent_pair = Count == 1 && adjacent;
    const int first = tensor.rotary_offset + index * (is_one_adjacent_pair ? 2 : Count);
    return {{first, first + (is_one_adjacent_pair ? 1 : tensor.pairs)}, true, {}};
  }
  const auto outside = [&](int at) { return at < tensor.rotary_offset ? at : at + width; };
  const int first = (index - window_pieces) * Count;
  const int second = first + tensor.deal.outside_pieces * Count;
  // Of an odd number of runs, the last piece takes one twice.
  const bool has_second = second + width < static_cast<int>(tensor.in_layout.head_dim);
  return {{outside(first), outside(has_second ? second : first)}, false, {}};
}

template <DType In, int Count>
ROPEKIT_DEVICE void load_runs(Piece<In, Count>& piece, const char* head) {
  ROPEKIT_GPU_UNROLL(2)
  for (int r = 0; r < 2; ++r) piece.runs[r] = Words<In, Count>::load(head, piece.dim[r]);
}

template <DType In, int Count>
ROPEKIT_DEVICE PieceValues<Count> values_of(const Piece<In, Count>& piece) {
  return {piece.runs[0].widened(), piece.runs[1].widened()};
}

// What the norm multiplies each dim of a piece by, from weight `first` on.
template <DType In, int Count>
ROPEKIT_DEVICE PieceValues<Count> weights_of(const Piece<In, Count>& piece, const NormArgs& norm,
                                             std::int64_t first) {
  PieceValues<Count> weights;
  ROPEKIT_GPU_UNROLL(16)
  for (int i = 0; i < 2 * Count; ++i) weights[i] = 1;
  with_type(InputTypes{}, norm.weight_type, [&]<DType Type>() {
    weights = {load<Type, Count>(norm.weight, first + piece.dim[0]),
               load<Type, Count>(norm.weight, first + piece.dim[1])};
  });
  if (!norm.plus_one) return weights;
  ROPEKIT_GPU_UNROLL(16)
  for (int i = 0; i < 2 * Count; ++i) weights[i] = rounded_sum(weights[i], 1);
  return weights;
}

template <int Count>
ROPEKIT_DEVICE void multiply(PieceValues<Count>& values, const PieceValues<Count>& by) {
  ROPEKIT_GPU_UNROLL(16)
  for (int i = 0; i < 2 * Count; ++i) values[i] = rounded_product(values[i], by[i]);
}

template <int Count>
ROPEKIT_DEVICE void multiply(PieceValues<Count>& values, float by) {
  ROPEKIT_GPU_UNROLL(16)
  for (int i = 0; i < 2 * Count; ++i) values[i] = rounded_product(values[i], by);
}

// Stands in for the weights of a rotation that has no norm before it.
struct NoWeights {};

ROPEKIT_DEVICE float weighted(float x, NoWeights /*weights*/, int /*index*/) { return x; }

template <int Count>
ROPEKIT_DEVICE float weighted(float x, const PieceValues<Count>& weights, int index) {
  return rounded_product(x, weights[index]);
}

// `at` has the place of each run in the window. As on the CPU, a norm's weights are folded into
// cos and sin.
template <bool Adjacent, int Count, class Weights>
ROPEKIT_DEVICE void rotate_pairs(PieceValues<Count>& values, const int (&at)[2],
                                 const WarpAngles& angles, const Weights& weights) {
  using Math = Arithmetic<ScalarLanes>;
  constexpr int together = Count == 1 ? 1 : Count / 2;
  ROPEKIT_GPU_UNROLL(2)
  for (int r = 0; r < Count / together; ++r) {
    const int pair = Adjacent ? at[r] >> 1 : at[0] + r * together;
    const auto cos = load<DType::f32, together>(angles.cos, pair);
    const auto sin = load<DType::f32, together>(angles.sin, pair);
    ROPEKIT_GPU_UNROLL(4)
    for (int i = 0; i < together; ++i) {
      const int a = (Adjacent ? 2 : 1) * (r * together + i);
      const int b = a + (Adjacent ? 1 : Count);
      const float x = values[a];
      const float y = values[b];
      values[a] =
          Math::rotate<true>(x, y, weighted(cos.x[i], weights, a), weighted(sin.x[i], weights, b));
      values[b] =
          Math::rotate<false>(y, x, weighted(cos.x[i], weights, b), weighted(sin.x[i], weights, a));
    }
  }
}

}  // namespace ropekit::detail::gpu::inline ROPEKIT_ISA
