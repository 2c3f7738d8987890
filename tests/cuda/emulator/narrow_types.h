// CUDA's narrow types, on the tests' own conversions.
#pragma once

#include <algorithm>

#include "cuda_runtime.h"
#include "support/numbers.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
struct __half {
  unsigned short bits;
};
struct __nv_bfloat16 {
  unsigned short bits;
};
struct __nv_fp8_e4m3 {
  unsigned char bits;
};
struct __half2_raw {
  unsigned short x, y;
};
using __nv_bfloat162_raw = __half2_raw;
enum { __NV_SATFINITE, __NV_E4M3 };

namespace emulator {
inline __half2_raw narrow_both(test::DType type, float a, float b) {
  return {static_cast<unsigned short>(test::encode(type, a)),
          static_cast<unsigned short>(test::encode(type, b))};
}
}  // namespace emulator

inline __half __ushort_as_half(unsigned short bits) { return {bits}; }
inline float __half2float(__half x) {
  return static_cast<float>(test::decode(test::DType::f16, x.bits));
}
inline __half2_raw __floats2half2_rn(float a, float b) {
  return emulator::narrow_both(test::DType::f16, a, b);
}
inline __half2_raw __floats2bfloat162_rn(float a, float b) {
  return emulator::narrow_both(test::DType::bf16, a, b);
}
inline unsigned short __nv_cvt_float2_to_fp8x2(float2 x, int /*saturation*/, int /*format*/) {
  const __half2_raw codes = emulator::narrow_both(
      test::DType::f8_e4m3, std::clamp(x.x, -448.0F, 448.0F), std::clamp(x.y, -448.0F, 448.0F));
  return static_cast<unsigned short>(codes.x | codes.y << 8);
}
// NOLINTEND(bugprone-reserved-identifier)
