// Stands in for the CUDA runtime, so that the kernel's own source runs on the CPU with a fiber for
// each thread. It has only what ropekit and its tests use. A launch fails if its threads misuse a
// barrier or a shuffle, or make a wide access that is not aligned.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one at a time

struct dim3 {
  unsigned x, y, z = 1;
  dim3(unsigned first = 1, unsigned second = 1) : x(first), y(second) {}
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

struct EmulatedStream;
struct EmulatedGraph;
using cudaStream_t = EmulatedStream*;
using cudaGraph_t = EmulatedGraph*;
using cudaGraphExec_t = EmulatedGraph*;
enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorLaunchFailure,
  cudaErrorStreamCaptureUnsupported
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal };

namespace emulator {

void check_alignment(const void* address, std::size_t bytes);
std::uint32_t shuffle(unsigned mask, std::uint32_t value, unsigned source_lane);
cudaError_t launch(dim3 grid, dim3 block, const std::function<void()>& thread, cudaStream_t stream);
// The next launch is refused, as by a GPU that is out of resources.
void refuse_next_launch();

// Checks its own address whenever it is read or written as a whole.
template <int Bytes>
struct Aligned {
  Aligned() = default;
  Aligned(const Aligned& from) { check_alignment(&from, Bytes); }
  Aligned& operator=(const Aligned& /*from*/) {
    check_alignment(this, Bytes);
    return *this;
  }
};

}  // namespace emulator

struct uint4 : emulator::Aligned<16> {
  unsigned x, y, z, w;
};
struct uint2 : emulator::Aligned<8> {
  unsigned x, y;
};
struct float2 {
  float x, y;
};
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {{}, x, y, z, w}; }
inline uint2 make_uint2(unsigned x, unsigned y) { return {{}, x, y}; }

void __syncthreads();
int __float2int_rn(float x);
inline void atomicOr(unsigned* word, unsigned bits) { *word |= bits; }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  bits = emulator::shuffle(mask, bits, threadIdx.x % 32 ^ static_cast<unsigned>(distance));
  std::memcpy(&value, &bits, sizeof bits);
  return value;
}
// NOLINTEND(bugprone-reserved-identifier)

template <class Parameter>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameter), dim3 grid, dim3 block, void** arguments,
                             std::size_t /*shared*/, cudaStream_t stream) {
  const auto thread = [kernel, copy = *static_cast<Parameter*>(arguments[0])] { kernel(copy); };
  return emulator::launch(grid, block, thread, stream);
}

const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaMalloc(void** memory, std::size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMemcpy(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaStreamCreate(cudaStream_t* stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph,
                                 unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable);
