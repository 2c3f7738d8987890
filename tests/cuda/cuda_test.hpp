#pragma once

#include <string_view>

#include "cpu/kernel_test.hpp"
#include "device_copy.hpp"
#include "ropekit/cuda.cuh"

namespace test {

namespace cuda = ropekit::cuda;

// A CPU without FMA has other bits. This status tells ctest that the test was skipped.
inline void require_fma() {
  if (std::string_view(kernels::instruction_set()) == "sse2") std::exit(77);
}

}  // namespace test
