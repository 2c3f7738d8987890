#pragma once

#include <cuda_runtime.h>

namespace ropekit::cuda {

/// Why a kernel left something unwritten: a bad value in device memory, which the host cannot
/// check. These are bits.
enum Refusal : unsigned {
  bad_position = 1,    ///< Out of range, or bad padding or lengths. The token is skipped.
  bad_slot = 2,        ///< Past the cache. The token is skipped, in every tensor.
  bad_plan_index = 4,  ///< The token is skipped.
  bad_scale = 8,       ///< An fp8 scale outside 1e-30 to 1e30. Its heads are not written.
};

/// Where a call runs, and where it reports.
struct Launch {
  cudaStream_t stream{};
  /// One word that the device can write. Kernels only ever set Refusal bits in it; clear it once,
  /// and read it whenever you synchronise anyway. Required.
  unsigned* refusals{};
};

/// Most plans in one call.
inline constexpr int max_plans = 32;
/// Most pairs in all plans of one call together.
inline constexpr int max_total_pairs = 2048;

}  // namespace ropekit::cuda
