// The one kernel. A warp takes a few heads of one tensor of one token, and needs no other warp: it
// starts to load its heads, computes the token's angles while they arrive, and rotates them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "ropekit/cuda/head.cuh"

namespace ropekit::detail::gpu {

// Each warp's own part, and then the sums of a norm over the whole projection.
extern __shared__ uint4 block_memory[];

}  // namespace ropekit::detail::gpu

namespace ropekit::detail::gpu::inline ROPEKIT_ISA {

ROPEKIT_DEVICE float* shared_memory_of(const DeviceCall& call, int warp_in_block) {
  const int before = warp_in_block * call.warp_floats;
  return reinterpret_cast<float*>(block_memory) + before;
}

// The sum of squares of all heads of a token. Such a tensor has a block to itself.
template <class Lane>
ROPEKIT_DEVICE double sum_of_projection(const DeviceCall& call, const DeviceTensor& tensor,
                                        Lane lane) {
  float* const sums = shared_memory_of(call, max_block_warps);
  ROPEKIT_GPU_UNROLL(1)
  do {
    const float sum = lane.sum_for_norm();
    if (lane.leads()) sums[lane.head()] = sum;
  } while (lane.next());
  __syncthreads();  // The sums are ready.
  double total = 0;
  for (int head = 0; head < tensor.in_layout.heads; ++head) total += sums[head];
  return total;
}

// Whether the token has no bad value. One that has is skipped in all tensors.
template <Path P, class... All, class Pool, int Tensors>
ROPEKIT_DEVICE bool accept(const Params<Pool, Tensors>& params, Token& token) {
  bool has_bad_slot = false;
  int i = 0;
  ((has_bad_slot |= !All::in_place && is_past_cache(params.tensors[i], token), ++i), ...);
  unsigned refusals = locate<P>(params.call, params.plans, token);
  if (has_bad_slot && !token.is_padding) refusals |= cuda::bad_slot;
  if (__any_sync(whole_warp, refusals != 0) == 0) return true;
  if (refusals != 0) atomicOr(params.call.refusals, refusals);
  return false;
}

// `warp` counts from the tensor's first.
template <Path P, class T, class... All, class Pool, int Tensors>
ROPEKIT_DEVICE void do_heads(const Params<Pool, Tensors>& params, const DeviceTensor& tensor,
                             int warp, float* shared) {
  const DeviceCall& call = params.call;
  const std::uint32_t sequence = call.tokens.quotient(blockIdx.x);
  Token token{blockIdx.x, sequence, blockIdx.x - sequence * call.tokens.value};
  HeadLane<P, T> lane(call, tensor, token, warp, shared);

  if (!accept<P, All...>(params, token)) return;
  std::uint32_t b = token.b;
  std::uint32_t t = token.t;
  if (!T::in_place && tensor.has_slots) {
    const std::int64_t slot = tensor.slots[token.index];
    if (slot < 0 || token.is_padding) return;
    b = tensor.page_size.quotient(static_cast<std::uint32_t>(slot));
    t = static_cast<std::uint32_t>(slot) - b * tensor.page_size.value;
  }
  if constexpr (T::rotates) compute_angles<P>(call, params.plans, token, lane.angles());

  constexpr bool may_do_more = T::normed && P != Path::lean;
  const bool is_whole = may_do_more && tensor.norm.whole_projection;
  const std::int64_t head_dim = tensor.in_layout.head_dim;
  const float query_scale = may_do_more && tensor.has_query_scale
                                ? query_scale_at(tensor.query_scale, token.scale_position)
                                : 1;
  float factor = query_scale;
  if (is_whole) {
    factor = norm_factor(sum_of_projection(call, tensor, lane), tensor.in_layout.heads * head_dim,
                         tensor.norm.epsilon, query_scale);
  }
  ROPEKIT_GPU_UNROLL(1)
  do {
    if (lane.has_norm() && !is_whole) {
      factor = norm_factor(lane.sum_for_norm(), head_dim, tensor.norm.epsilon, query_scale);
    }
    lane.write(b, t, factor);
  } while (lane.next());
}

// Bit i is set if tensor i is a T.
template <class T, class... All>
inline constexpr unsigned tensors_of_type = [] {
  unsigned bit = 1;
  unsigned found = 0;
  ((found |= std::is_same_v<T, All> ? bit : 0, bit *= 2), ...);
  return found;
}();

// The blocks that must fit on a multiprocessor, which caps a thread's registers: at 48 to rotate in
// place, at 80 for the rest of the lean path, and at 168. Left to itself, ptxas spills.
template <Path P, class... T>
inline constexpr int blocks_at_once = P != Path::lean                        ? 3
                                      : ((T::in_place && !T::normed) && ...) ? 10
                                                                             : 6;

// The grid has a row for each token. Tensors of one type, as Q and K mostly are, share their code.
template <Path P, class Pool, class... T>
__global__ void ROPEKIT_LAUNCH_BOUNDS(max_block_threads, (blocks_at_once<P, T...>))
    rotate_heads(const __grid_constant__ Params<Pool, sizeof...(T)> params) {
  // The shuffle tells the compiler that a warp's lanes agree in all that follows from this.
  const int warp_in_block = __shfl_sync(whole_warp, static_cast<int>(threadIdx.x / warp_size), 0);
  const int warp = static_cast<int>(blockIdx.y * blockDim.x / warp_size) + warp_in_block;
  int index = 0;
  ROPEKIT_GPU_UNROLL(3)
  for (int i = 1; i < int{sizeof...(T)}; ++i) index += warp >= params.tensors[i].deal.first_warp;
  const DeviceTensor& tensor = params.tensors[index];
  const int own_warp = warp - tensor.deal.first_warp;
#ifdef ROPEKIT_HAS_DEPENDENT_LAUNCH
  cudaGridDependencySynchronize();  // No memory may be touched before this.
  if (params.call.dependent_launch) cudaTriggerProgrammaticLaunchCompletion();
#endif
  if (own_warp >= tensor.deal.warps) return;
  float* const shared = shared_memory_of(params.call, warp_in_block);
  // The first T that is this tensor's type takes it, so a later one of that type is dead code.
  (void)(((tensors_of_type<T, T...> >> index & 1) != 0 &&
          (do_heads<P, T, T...>(params, tensor, own_warp, shared), true)) ||
         ...);
}

}  // namespace ropekit::detail::gpu::inline ROPEKIT_ISA
