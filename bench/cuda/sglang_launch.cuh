// SGLang's host code takes TVM tensors, so the benchmark launches its kernels itself, with the same
// grids and with dependent launch.
#pragma once

#include <algorithm>

#include "device.cuh"
#include "workload.cuh"

namespace bench {

inline constexpr bool dependent_launch = true;
// SGLang skips one slot as padding, and this value names none.
inline constexpr int no_reserved_slot = -1;

template <auto Kernel, class... Arguments>
cudaError_t launch_dependent(int blocks, dim3 threads, cudaStream_t stream,
                             const Arguments&... arguments) {
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(blocks), threads, 0, stream, &early, 1};
  return cudaLaunchKernelEx(&config, Kernel, arguments...);
}

// The kernel loops over the heads of Q and K, so it gets no more blocks than can run at once.
template <auto Kernel, int Threads, int ThreadsPerHead, class... Arguments>
cudaError_t launch_persistent(const Workload& w, cudaStream_t stream,
                              const Arguments&... arguments) {
  static const int most_blocks = [] {
    int each = 0;
    must(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, Kernel, Threads, 0));
    return each * device_attribute(cudaDevAttrMultiProcessorCount);
  }();
  const int heads = w.tokens * (w.shape.q_heads + w.shape.k_heads);
  const int blocks = std::min(divide_up(heads, Threads / ThreadsPerHead), most_blocks);
  return launch_dependent<Kernel>(blocks, dim3(Threads), stream, arguments...);
}

cudaError_t sglang_write_fp8_caches(const Workload& w, cudaStream_t stream);

}  // namespace bench
