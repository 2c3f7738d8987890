// The dims outside the rotary window. Unless they are normalised or narrowed, they keep their bits.
#pragma once

#include "ropekit/kernels/norm.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

template <DType In, DType Out, bool Normed>
[[gnu::noinline]] void copy_rest(const Heads& heads, const float* scales) {
  constexpr bool as_bits = !Normed && In == Out;
  constexpr int step = as_bits ? int{sizeof(Bits)} / size_of(In) : lanes;
  const RmsNorm norm = heads.task.norm;
  const Window window = heads.window;
  const int begins[] = {0, window.offset + window.width};
  const int ends[] = {window.offset, static_cast<int>(heads.task.in_layout.head_dim)};
  HeadCursor<In, Out> head(heads);
  for (int h = 0; h < heads.count; ++h, head.next()) {
    for (int side = 0; side < 2; ++side) {
      for (int at = begins[side]; at < ends[side]; at += step) {
        const int count = ends[side] - at;
        if constexpr (as_bits) {
          store_raw<In>(head.out, at, load_raw<Bits::register_type, In>(head.in, at, count), count);
        } else {
          Floats x = load<In>(head.in, at, count);
          if constexpr (Normed) {
            x = x * full_weight(norm, load<DType::f32>(norm.weight, at, count)) * Floats(scales[h]);
          }
          store<Out>(head.out, at, x, count);
        }
      }
    }
  }
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
