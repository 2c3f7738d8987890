#pragma once

#include "ropekit/dispatch.hpp"

namespace ropekit::detail {

extern const Kernels baseline_kernels;
extern const Kernels avx2_kernels;
extern const Kernels avx512_kernels;

}  // namespace ropekit::detail
