// What a launch takes: the caller's options, and the Call as the kernel's parameter. The plans
// travel in that parameter, so nothing is uploaded or kept.
#pragma once

#include <cuda_runtime.h>
#include <cstdint>

#include "ropekit/call/operand.hpp"
#include "ropekit/call/positions.hpp"
#include "ropekit/cuda/device_plan.hpp"

namespace ropekit::cuda {

/// Why a kernel left something unwritten: a bad value in device memory, which the host cannot
/// check. These are bits.
enum Refusal : unsigned {
  bad_position = 1,    ///< Out of range, bad padding or lengths, or none for Q's scale: skipped.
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
  /// Asks for programmatic dependent launch: the kernel may start while the one before it ends,
  /// and lets the next one start early. It takes effect in code compiled for sm_90 or newer.
  bool dependent_launch = false;
  /// Lets a graph capture positions or a delta that are numbers on the host, which every replay
  /// then repeats.
  bool fixed_positions = false;
};

/// Most plans in one call.
inline constexpr int max_plans = 32;
/// Most pairs in all plans of one call together.
inline constexpr int max_total_pairs = 2048;

}  // namespace ropekit::cuda

namespace ropekit::detail::gpu {

inline constexpr int block_threads = 128;
// Each of a head's lanes holds two of the norm's 16 columns.
inline constexpr int lanes_per_head = 8;
inline constexpr int heads_per_pass = block_threads / lanes_per_head;
// Elements in one access, where alignment allows: 16 bytes of a 16-bit type.
inline constexpr int wide = 8;
// A norm over the whole projection keeps a sum for each head in shared memory.
inline constexpr int max_projection_heads = 256;

struct DeviceTensor {
  const char* in;
  Layout in_layout;
  OutputArgs out;  // the input again, if in place
  NormArgs norm;
  Integers slots;
  QueryScale query_scale;
  int rotary_offset, pairs;
  bool has_norm, has_query_scale, has_factors, has_slots;
  bool is_aligned;  // for wide accesses
};

// The pairs of plan i follow those of plan i - 1.
template <int Pairs, int Plans>
struct PlanPool {
  static constexpr int most_pairs = Pairs;
  static constexpr int most_plans = Plans;

  cuda::DevicePlan<Pairs> all;
  float gain[Plans];
  std::int32_t last_position[Plans];
};

// A launch carries its whole parameter, so the usual one is kept small.
using SmallPool = PlanPool<128, 1>;
using LargePool = PlanPool<cuda::max_total_pairs, cuda::max_plans>;

struct DeviceCall {
  PositionRule positions;
  Integers plan_indices;  // empty for one plan
  unsigned* refusals;
  std::uint32_t tokens;  // of one sequence
  int plan_count, pairs;
  bool index_by_token, adjacent, has_query_scale;
};

template <class Pool, int Tensors>
struct Params {
  DeviceCall call;
  DeviceTensor tensors[Tensors];
  Pool plans;
};

}  // namespace ropekit::detail::gpu
