// A short cut for decoding one sequence. So few heads take no longer to turn than run.hpp takes to
// measure their views and cut them into tiles. It only accepts: whatever it is unsure of goes the
// usual way, which names any error.
#pragma once

#include <cstdint>

#include "ropekit/call/check_angles.hpp"
#include "ropekit/cpu/heads.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// The bytes of a tensor that is one token's heads side by side, or else an empty range.
ROPEKIT_HOT ByteRange bytes_of_token(const TensorArgs& tensor, const Window& window, int size) {
  const Layout& layout = tensor.in_layout;
  const bool is_dense = layout.batch == 1 && layout.tokens == 1 && layout.heads > 0 &&
                        layout.heads <= 1 << 20 && layout.head_dim == window.head_dim &&
                        layout.head_stride == window.head_dim && window.head_dim > 0;
  if (!is_dense || tensor.in == nullptr || tensor.turning != Turning::as_planned) return {};
  const auto begin = reinterpret_cast<std::uintptr_t>(tensor.in);
  return {begin, begin + static_cast<std::uint64_t>(layout.heads * layout.head_dim * size)};
}

// The token's cos and sin, or null unless its angles are valid and lie apart from what is written.
template <class Source, int Count>
ROPEKIT_NOINLINE const float* checked_row(const AngleSource& angles, const ByteRange* written,
                                          float* scratch) {
  if (!check_window(angles.window) || !check_angle_shape(Source::kind, angles, 1, 1)) {
    return nullptr;
  }
  for (int i = 0; i < Count; ++i) {
    if (reads_from(written[i], Source::kind, angles)) return nullptr;
  }
  if (!Source::check_values(angles, 1, 1)) return nullptr;
  return Source(angles, 1, 1).rows(0, 0, 1, scratch);
}

// For tensors that only turn, in place. Returns false if it wrote nothing.
template <class Source, class Known, Handling... H>
ROPEKIT_HOT bool turned_one_token(const AngleSource& angles, const Operand<H>&... operands) {
  constexpr int count = sizeof...(H);
  const Window window = angles.window;
  const ByteRange written[] = {bytes_of_token(operands.args, window, size_of(H.in))...};
  for (int i = 0; i < count; ++i) {
    if (written[i].end <= written[i].begin) return false;
    for (int earlier = 0; earlier < i; ++earlier) {
      if (overlap(written[earlier], written[i])) return false;
    }
  }
  alignas(64) float scratch[row_floats(max_head_dim)];
  const float* const row = checked_row<Source, count>(angles, written, scratch);
  if (row == nullptr) return false;
  const auto turn = [&](HeadsKernel kernel, const TensorArgs& tensor, int size) ROPEKIT_HOT_LAMBDA {
    const HeadCursor at = cursor_at(tensor.in, window.head_dim * size);
    kernel({.window = {window.head_dim, window.offset, window.width},
            .count = tensor.in_layout.heads,
            .in = at,
            .out = at,
            .table = row});
  };
  (turn(Known::template kernel<H.in, H.in, false>(window), operands.args, size_of(H.in)), ...);
  return true;
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
