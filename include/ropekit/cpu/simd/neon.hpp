// See portable.hpp for what these do.
#pragma once

#include "ropekit/cpu/simd/batch.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

inline constexpr char isa_name[] = "neon";

using Halves = uint16x4_t;

ROPEKIT_HOT Bits to_upper_halves(Halves x) { return vshll_n_u16(x, 16); }
ROPEKIT_HOT Halves from_upper_halves(Bits x) { return vshrn_n_u32(x.data, 16); }

using Bytes = std::uint32_t;

ROPEKIT_HOT Bytes from_low_bytes(Bits x) {
  const uint16x4_t halves = vmovn_u32(x.data);
  return vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(halves, halves))), 0);
}

#define ROPEKIT_HARDWARE_F16
ROPEKIT_HOT Floats widen_f16(Halves x) { return vcvt_f32_f16(vreinterpret_f16_u16(x)); }
ROPEKIT_HOT Halves narrow_f16(Floats x) { return vreinterpret_u16_f16(vcvt_f16_f32(x.data)); }

ROPEKIT_HOT Floats swap_neighbours(Floats x) { return vrev64q_f32(x.data); }

ROPEKIT_HOT Floats even_lanes(Floats a, Floats b) { return vuzp1q_f32(a.data, b.data); }
ROPEKIT_HOT Floats odd_lanes(Floats a, Floats b) { return vuzp2q_f32(a.data, b.data); }

ROPEKIT_HOT Floats load_doubled(const float* source) {
  return vcombine_f32(vld1_dup_f32(source), vld1_dup_f32(source + 1));
}

ROPEKIT_HOT float sum_lanes(Floats x) {
  return vaddv_f32(vadd_f32(vget_low_f32(x.data), vget_high_f32(x.data)));
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
