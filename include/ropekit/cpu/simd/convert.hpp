// Converts between float32 and the storage types. Narrowing rounds to nearest even. With 16 bits,
// NaN, infinities and subnormals survive both ways, also when the CPU is set to flush float32
// subnormals.
#pragma once

#include "ropekit/core/numbers.hpp"
#include "ropekit/core/view.hpp"

// The compiler's flags pick the instruction set.
#if defined(ROPEKIT_SIMD_AVX512)
#include "ropekit/cpu/simd/avx512.hpp"
#elif defined(ROPEKIT_SIMD_AVX2)
#include "ropekit/cpu/simd/avx2.hpp"
#elif defined(ROPEKIT_SIMD_SSE2)
#include "ropekit/cpu/simd/sse2.hpp"
#elif defined(ROPEKIT_SIMD_NEON)
#include "ropekit/cpu/simd/neon.hpp"
#else
#include "ropekit/cpu/simd/portable.hpp"
#endif

namespace ropekit::inline ROPEKIT_ISA {

/// The kernels that this translation unit's flags select: "sse2", "avx2", "avx512", "neon", or
/// "portable" on any other xsimd target.
constexpr const char* instruction_set() noexcept { return detail::isa_name; }

}  // namespace ropekit::inline ROPEKIT_ISA

ROPEKIT_BEGIN_INTRINSICS
namespace ropekit::detail::inline ROPEKIT_ISA {

// `then` in the lanes where `magnitude` exceeds `limit`. Both are below 2^31.
ROPEKIT_HOT Bits where_above(Bits magnitude, std::uint32_t limit, Bits then, Bits otherwise) {
  const auto above = as<Ints>(magnitude) > Ints(static_cast<std::int32_t>(limit));
  return as<Bits>(where(above, as<Ints>(then), as<Ints>(otherwise)));
}

// Adds what rounds x to nearest even when its lowest `Dropped` bits are cut off.
template <int Dropped>
ROPEKIT_HOT Bits round_bits(Bits x) {
  return x + Bits((1U << (Dropped - 1)) - 1) + ((x >> Dropped) & Bits(1));
}

#ifndef ROPEKIT_HARDWARE_F16
inline constexpr std::uint32_t f16_rebias = (127 - 15) << 23;
inline constexpr std::uint32_t f16_least_normal = 0x38800000;  // 2^-14 as a float32

ROPEKIT_HOT Floats widen_f16(Halves x) {
  const Bits upper = to_upper_halves(x);
  const Bits rebiased = ((upper & Bits(~sign_bit)) >> 3) + Bits(f16_rebias);
  // Gives a subnormal the implicit one of the least exponent, and subtracts that again.
  const Bits subnormal = as<Bits>(as<Floats>(rebiased + Bits(1U << 23)) - Floats(0x1p-14F));
  const Bits finite = where_above(rebiased, f16_least_normal - 1, rebiased, subnormal);
  const Bits any = where_above(rebiased, 0x477fffff, rebiased | Bits(infinity_bits), finite);
  return as<Floats>(any | (upper & Bits(sign_bit)));
}

ROPEKIT_HOT Halves narrow_f16(Floats x) {
  const Bits magnitude = as<Bits>(x) & Bits(~sign_bit);
  const Bits normal = round_bits<13>(magnitude - Bits(f16_rebias)) << 3;
  // Beside 0.5, a float32's last bit is worth 2^-24: the addition does the rounding.
  const Bits subnormal = as<Bits>(as<Floats>(magnitude) + Floats(0.5F)) << 16;
  Bits upper = where_above(magnitude, f16_least_normal - 1, normal, subnormal);
  upper = where_above(magnitude, 0x477fffff, Bits(0x7c000000), upper);
  upper = where_above(magnitude, infinity_bits, Bits(0x7e000000), upper);
  return from_upper_halves(upper | (as<Bits>(x) & Bits(sign_bit)));
}
#endif

// Rounding to bfloat16 would carry a NaN's payload into its sign, or cut it down to an infinity.
ROPEKIT_HOT Floats with_plain_nan(Floats x) {
  const Bits bits = as<Bits>(x);
  return as<Floats>(where_above(bits & Bits(~sign_bit), infinity_bits, Bits(0x7fc00000), bits));
}

#ifndef ROPEKIT_OWN_ROUND_AND_MERGE
// Each lane's lower half from `even` and its upper half from `odd`, both rounded to 16 bits.
ROPEKIT_HOT Bits round_and_merge(Bits even, Bits odd) {
  return (round_bits<16>(even) >> 16) | (round_bits<16>(odd) & Bits(0xffff0000));
}
#endif

ROPEKIT_HOT Halves narrow_bf16(Floats x) {
  return from_upper_halves(round_bits<16>(as<Bits>(with_plain_nan(x))));
}

// Saturates at 448. A NaN becomes 0x7f.
ROPEKIT_HOT Bytes narrow_e4m3(Floats x) {
  const Bits magnitude = as<Bits>(x) & Bits(~sign_bit);
  const Ints bounded = xsimd::min(as<Ints>(magnitude), Ints(0x43e00000));
  const Bits power =
      as<Bits>(xsimd::max(bounded & Ints(0x7f800000), Ints(0x3c800000)));  // from 2^-6
  // Beside 2^20 times that, a float32's last bit is one step: the addition rounds, and counts
  // steps. Each power of two adds 8 to the code, and the 56 makes 2^-6 add 0 to its low byte.
  const Bits steps = as<Bits>(as<Floats>(bounded) + as<Floats>(power + Bits((20 << 23) + 56)));
  const Bits code = ((steps + (power >> 20)) & Bits(0x7f)) | (as<Bits>(x) ^ magnitude) >> 24;
  return from_low_bytes(where_above(magnitude, infinity_bits, Bits(0x7f), code));
}

// x must round to between -127 and 127. Beside 1.5 x 2^23, a float32's last bit is worth 1.
ROPEKIT_HOT Bytes narrow_i8(Floats x) {
  return from_low_bytes(as<Bits>(x + Floats(0x1.8p23F)) & Bits(0xff));
}

// Each storage type as vectors: `Raw` is a vector's worth in memory. Outputs need no `widen`.
template <DType Type>
struct Codec;

template <>
struct Codec<DType::f32> {
  using Raw = Floats::register_type;
  ROPEKIT_HOT static Floats widen(Raw x) { return x; }
  ROPEKIT_HOT static Raw narrow(Floats x) { return x.data; }
};

template <>
struct Codec<DType::f16> {
  using Raw = Halves;
  ROPEKIT_HOT static Floats widen(Raw x) { return widen_f16(x); }
  ROPEKIT_HOT static Raw narrow(Floats x) { return narrow_f16(x); }
};

template <>
struct Codec<DType::bf16> {
  using Raw = Halves;
  ROPEKIT_HOT static Floats widen(Raw x) { return as<Floats>(to_upper_halves(x)); }
  ROPEKIT_HOT static Raw narrow(Floats x) { return narrow_bf16(x); }
};

template <>
struct Codec<DType::f8_e4m3> {
  using Raw = Bytes;
  ROPEKIT_HOT static Raw narrow(Floats x) { return narrow_e4m3(x); }
};

template <>
struct Codec<DType::i8> {
  using Raw = Bytes;
  ROPEKIT_HOT static Raw narrow(Floats x) { return narrow_i8(x); }
};

// x as it would be after a trip through memory of that type.
template <DType Type>
ROPEKIT_HOT Floats round_to(Floats x) {
  if constexpr (Type == DType::f32) {  // NOLINT(bugprone-branch-clone): they are no clones
    return unfused(x);
  } else {
    return unfused(Codec<Type>::widen(Codec<Type>::narrow(unfused(x))));
  }
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
ROPEKIT_END_INTRINSICS
