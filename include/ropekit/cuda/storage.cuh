// Loads and stores of `Count` elements of any storage type, as float32. The address must be aligned
// to their size together, or to 16 bytes if that is less. `at` counts elements.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>
#include <type_traits>

#include "ropekit/cuda/params.cuh"

namespace ropekit {

template <>
inline constexpr DType dtype_of<__half> = DType::f16;
template <>
inline constexpr DType dtype_of<__nv_bfloat16> = DType::bf16;
template <>
inline constexpr DType dtype_of<__nv_fp8_e4m3> = DType::f8_e4m3;

}  // namespace ropekit

namespace ropekit::detail::gpu {

// `widen` takes an element's bits; `narrow` gives those of two, the first lowest.
template <DType Type>
struct Codec;

template <>
struct Codec<DType::f32> {
  ROPEKIT_DEVICE static float widen(std::uint32_t bits) { return as<float>(bits); }
};

template <>
struct Codec<DType::f16> {
  ROPEKIT_DEVICE static float widen(std::uint32_t bits) {
    return __half2float(__ushort_as_half(static_cast<unsigned short>(bits)));
  }
  ROPEKIT_DEVICE static std::uint32_t narrow(float a, float b) {
    const __half2_raw both = __floats2half2_rn(a, b);
    return both.x | std::uint32_t{both.y} << 16;
  }
};

template <>
struct Codec<DType::bf16> {
  ROPEKIT_DEVICE static float widen(std::uint32_t bits) { return as<float>(bits << 16); }
  ROPEKIT_DEVICE static std::uint32_t narrow(float a, float b) {
    const __nv_bfloat162_raw both = __floats2bfloat162_rn(a, b);
    return both.x | std::uint32_t{both.y} << 16;
  }
};

template <>
struct Codec<DType::f8_e4m3> {
  ROPEKIT_DEVICE static std::uint32_t narrow(float a, float b) {
    return __nv_cvt_float2_to_fp8x2(float2{a, b}, __NV_SATFINITE, __NV_E4M3);
  }
};

template <>
struct Codec<DType::i8> {
  ROPEKIT_DEVICE static std::uint32_t narrow(float a, float b) {
    return static_cast<std::uint32_t>((__float2int_rn(a) & 0xff) | (__float2int_rn(b) & 0xff) << 8);
  }
};

template <int Count>
struct Values {
  float x[Count];
};

template <int Bytes>
using Unsigned = std::conditional_t<Bytes == 4, std::uint32_t,
                                    std::conditional_t<Bytes == 2, std::uint16_t, std::uint8_t>>;

// The bits of `Count` elements.
template <DType Type, int Count>
struct Words {
  static constexpr int size = size_of(Type);
  static constexpr int bytes = Count * size;
  std::uint32_t word[(bytes + 3) / 4];

  ROPEKIT_DEVICE static Words load(const void* base, std::int64_t at) {
    const char* source = static_cast<const char*>(base) + at * size;
    Words raw;
    if constexpr (bytes <= 4) {
      raw.word[0] = *reinterpret_cast<const Unsigned<bytes>*>(source);
    } else if constexpr (bytes == 8) {
      const uint2 two = *reinterpret_cast<const uint2*>(source);
      raw.word[0] = two.x;
      raw.word[1] = two.y;
    } else {
      ROPEKIT_GPU_UNROLL(2)
      for (int i = 0; i < bytes / 4; i += 4) {
        const uint4 four = reinterpret_cast<const uint4*>(source)[i / 4];
        raw.word[i] = four.x;
        raw.word[i + 1] = four.y;
        raw.word[i + 2] = four.z;
        raw.word[i + 3] = four.w;
      }
    }
    return raw;
  }

  ROPEKIT_DEVICE void store(void* base, std::int64_t at) const {
    char* target = static_cast<char*>(base) + at * size;
    if constexpr (bytes <= 4) {
      *reinterpret_cast<Unsigned<bytes>*>(target) = static_cast<Unsigned<bytes>>(word[0]);
    } else if constexpr (bytes == 8) {
      *reinterpret_cast<uint2*>(target) = make_uint2(word[0], word[1]);
    } else {
      ROPEKIT_GPU_UNROLL(2)
      for (int i = 0; i < bytes / 4; i += 4) {
        reinterpret_cast<uint4*>(target)[i / 4] =
            make_uint4(word[i], word[i + 1], word[i + 2], word[i + 3]);
      }
    }
  }

  ROPEKIT_DEVICE Values<Count> widened() const {
    Values<Count> values;
    ROPEKIT_GPU_UNROLL(8)
    for (int i = 0; i < Count; ++i) {
      values.x[i] = Codec<Type>::widen(word[i * size / 4] >> i * size % 4 * 8);
    }
    return values;
  }

  ROPEKIT_DEVICE static Words narrowed(const Values<Count>& values) {
    Words raw{};
    ROPEKIT_GPU_UNROLL(8)
    for (int i = 0; i < Count; ++i) {
      if constexpr (Type == DType::f32) {
        raw.word[i] = as<std::uint32_t>(values.x[i]);
      } else if (i % 2 == 0) {
        raw.word[i * size / 4] |= Codec<Type>::narrow(values.x[i], values.x[(i + 1) % Count])
                                  << i * size % 4 * 8;
      }
    }
    return raw;
  }
};

template <DType Type, int Count>
ROPEKIT_DEVICE Values<Count> load(const void* base, std::int64_t at) {
  return Words<Type, Count>::load(base, at).widened();
}

}  // namespace ropekit::detail::gpu
