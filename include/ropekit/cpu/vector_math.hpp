#pragma once

#include "ropekit/call/arithmetic.hpp"
#include "ropekit/cpu/simd/batch.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

#ifndef ROPEKIT_DEVICE_PASS
using VectorMath = Arithmetic<VectorLanes>;
#else
// That pass refuses Arithmetic over vectors, and needs only to parse the CPU's kernels.
struct VectorMath {
  struct CosSin {
    Floats cos, sin;
  };
  static Bits phase_of(Ints, Bits, Floats);
  static CosSin cos_sin(Bits);
  static CosSin cos_sin(Bits, Floats);
  template <bool First>
  static Floats turn(Floats, Floats, Floats, Floats);
};
#endif

}  // namespace ropekit::detail::inline ROPEKIT_ISA
