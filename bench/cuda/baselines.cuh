// What a rotation is measured against: moving its bytes, launching a kernel, and doing nothing.
#pragma once

#include "device.cuh"
#include "workload.cuh"

namespace bench {

// A rotation reads and writes this many bytes. It has no need to touch the other dims of Q.
inline int rotated_bytes(const Workload& w) {
  const int heads = w.shape.q_heads + w.shape.k_heads;
  return w.tokens * heads * w.shape.rotary_dim * static_cast<int>(sizeof *w.q);
}

static __global__ void copy_vectors(const uint4* from, uint4* to, unsigned count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) to[i] = from[i];
}

static __global__ void empty_kernel() {}

inline cudaError_t queue_memcpy(const Workload& w, cudaStream_t stream) {
  return cudaMemcpyAsync(w.spare, w.q, rotated_bytes(w), cudaMemcpyDeviceToDevice, stream);
}

// A graph may give a memcpy to a copy engine, so a kernel can be the faster copy.
inline cudaError_t queue_copy_kernel(const Workload& w, cudaStream_t stream) {
  const int count = rotated_bytes(w) / static_cast<int>(sizeof(uint4));
  copy_vectors<<<divide_up(count, 256), 256, 0, stream>>>(reinterpret_cast<const uint4*>(w.q),
                                                          reinterpret_cast<uint4*>(w.spare), count);
  return cudaGetLastError();
}

inline cudaError_t queue_empty_kernel(const Workload& /*w*/, cudaStream_t stream) {
  empty_kernel<<<1, 1, 0, stream>>>();
  return cudaGetLastError();
}

// Its true time is zero, so what is reported for it is the error of the method.
inline cudaError_t queue_nothing(const Workload& /*w*/, cudaStream_t /*stream*/) {
  return cudaSuccess;
}

inline std::vector<Contestant> baselines() {
  return {{"memcpy", queue_memcpy},
          {"copy-kernel", queue_copy_kernel},
          {"empty-kernel", queue_empty_kernel},
          {"nothing", queue_nothing}};
}

}  // namespace bench
