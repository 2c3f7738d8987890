// Two kernels stand for the rest of a model's layer, and leave the caches as cold as it would.
#pragma once

#include "device.cuh"

namespace bench {

// This recurses, since a compiler may decline to unroll so long a loop.
template <int Count>
__device__ __forceinline__ float multiply_add_chain(float x, float y) {
  if constexpr (Count == 1) {
    return fmaf(x, y, y);
  } else {
    return multiply_add_chain<Count / 2>(multiply_add_chain<Count / 2>(x, y), y);
  }
}

// An instruction has 16 bytes, so this is 256 KiB of code: twice the 128 KiB that a multiprocessor
// is reported to cache. The store never happens, but the compiler cannot know that.
static __global__ void evict_instructions(float zero, unsigned* sink) {
  if (multiply_add_chain<16'384>(zero, zero) != 0) *sink = 1;
}

// It only reads, so that it leaves no dirty lines for the next kernel to write back.
static __global__ void evict_data(const uint4* zeros, unsigned count, unsigned* sink) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const uint4 words = zeros[i];
  if ((words.x | words.y | words.z | words.w) != 0) *sink = 1;
}

class OtherKernels {
 public:
  // These are ordinary launches. A dependent launch after them can start only as their blocks end.
  void queue(cudaStream_t stream) const {
    // Blocks are dealt out in turn to idle multiprocessors, and each has a warp for each scheduler.
    evict_instructions<<<2 * multiprocessors_, 128, 0, stream>>>(0, sink_);
    evict_data<<<divide_up(vectors_, 512), 512, 0, stream>>>(zeros_, vectors_, sink_);
    must(cudaGetLastError());
  }

 private:
  Allocations owned_;
  int multiprocessors_ = device_attribute(cudaDevAttrMultiProcessorCount);
  // L2 does not always replace its oldest line, so three times its size is read.
  int vectors_ = 3 * (device_attribute(cudaDevAttrL2CacheSize) / static_cast<int>(sizeof(uint4)));
  const uint4* zeros_ = owned_.zeros<uint4>(vectors_);
  unsigned* sink_ = owned_.zeros<unsigned>(1);
};

}  // namespace bench
