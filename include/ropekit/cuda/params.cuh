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
  bad_position = 1,    ///< A position, padding or packed length is invalid. The token is skipped.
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

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = 0xffffffff;
inline constexpr int max_block_warps = 4;
inline constexpr int max_block_threads = max_block_warps * warp_size;
// A norm over the whole projection keeps a sum for each head in shared memory.
inline constexpr int max_projection_heads = 256;

// Which of a call's kernels runs.
enum class Path {
  lean,       // the rotation, a norm of each head before it, and any output
  general,    // all else too
  unaligned,  // the same, one element at a time
};

// The elements that a lane reads at once.
ROPEKIT_HOST_DEVICE constexpr int run_length(Path path, DType type) {
  return path == Path::unaligned ? 1 : 16 / size_of(type);
}

// A StaticTensor as a type, which unlike a value can be an argument of a kernel's template.
template <DType In, DType Out, bool InPlace, bool Normed, bool Rotates>
struct StaticDeviceTensor {
  static constexpr DType in = In;
  static constexpr DType out = Out;
  static constexpr bool in_place = InPlace;
  static constexpr bool normed = Normed;  // On the lean path it is, and on the others it may be.
  static constexpr bool rotates = Rotates;
};

// Divides numbers under 2^31 with a multiplication, since a GPU has no integer divider.
struct FastDivisor {
  FastDivisor() = default;
  ROPEKIT_INLINE explicit FastDivisor(std::int64_t divisor)
      : value(static_cast<std::uint32_t>(max<std::int64_t>(divisor, 1))) {
    while (std::uint64_t{1} << shift < value) ++shift;
    multiplier = static_cast<std::uint32_t>((std::uint64_t{1} << (32 + shift)) / value + 1);
  }

  ROPEKIT_HOST_DEVICE std::uint32_t quotient(std::uint32_t n) const {
    return (static_cast<std::uint32_t>(std::uint64_t{n} * multiplier >> 32) + n) >> shift;
  }

  std::uint32_t value = 1, multiplier = 0, shift = 0;
};

// How one token of a tensor is dealt out. A piece is two runs of a head, which in the window hold
// whole pairs. A head takes a power of two of lanes, and a warp takes as many heads as then fit.
struct Deal {
  int first_warp, warps;  // among those of the token
  int lane_bits;          // A head has 1 << lane_bits lanes.
  int window_pieces, outside_pieces;
};

struct DeviceTensor {
  const char* in;
  Layout in_layout;
  OutputArgs out;  // the input again, if in place
  NormArgs norm;
  SlotArgs slots;
  QueryScale query_scale;
  FastDivisor page_size;
  std::uint32_t capacity;  // in slots
  Deal deal;
  int rotary_offset, pairs;
  bool has_norm, has_query_scale, has_slots;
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
using SmallPool = PlanPool<256, 8>;
using LargePool = PlanPool<cuda::max_total_pairs, cuda::max_plans>;

struct DeviceCall {
  PositionRule positions;
  IdStrides id_strides;
  Integers plan_indices;  // empty for one plan
  unsigned* refusals;
  FastDivisor tokens;  // of one sequence
  int plan_count, pairs;
  // Each warp has this much shared memory: the cos, then the sin, then the heads of a norm.
  int warp_floats, angle_floats;
  bool index_by_token, adjacent, has_query_scale, dependent_launch;
};

template <class Pool, int Tensors>
struct Params {
  DeviceCall call;
  DeviceTensor tensors[Tensors];
  Pool plans;
};

static_assert(sizeof(Params<SmallPool, max_tensors>) <= 4096);

}  // namespace ropekit::detail::gpu
