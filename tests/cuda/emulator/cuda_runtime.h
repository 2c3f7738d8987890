// Stands in for the CUDA runtime, so that the kernel's own source runs on the CPU with a fiber for
// each thread. It has only what ropekit and its tests use. A launch fails if its threads misuse a
// barrier or a shuffle, make a wide access that is not aligned, or write past their shared memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__  // Blocks run one at a time, so fibers.cpp has one array for all.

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
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
enum cudaLaunchAttributeID { cudaLaunchAttributeProgrammaticStreamSerialization = 6 };

struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  struct {
    int programmaticStreamSerializationAllowed;
  } val;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};
struct cudaFuncAttributes {
  int ptxVersion;
};

namespace emulator {

// What a test can know of a launch.
struct LaunchRecord {
  std::int64_t threads = 0;
  std::size_t parameter_bytes = 0;
  std::uintptr_t kernel = 0;
  bool may_start_early = false;
  bool let_next_start = false;
};
inline LaunchRecord last_launch;
// The architecture that the kernels claim to be compiled for.
inline int ptx_version = 90;

void check_alignment(const void* address, std::size_t bytes);
// Each lane gets the value of its `source_lane`, or with `all_lanes` the bits of all together.
inline constexpr unsigned all_lanes = ~0U;
std::uint32_t shuffle(unsigned mask, std::uint32_t value, unsigned source_lane);
cudaError_t launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread);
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
T __shfl_sync(unsigned mask, T value, int lane) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  bits = emulator::shuffle(mask, bits, static_cast<unsigned>(lane));
  std::memcpy(&value, &bits, sizeof bits);
  return value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x % 32) ^ distance);
}
inline int __any_sync(unsigned mask, bool holds) {
  return static_cast<int>(emulator::shuffle(mask, holds ? 1 : 0, emulator::all_lanes));
}
inline void __syncwarp() { __any_sync(~0U, false); }
// NOLINTEND(bugprone-reserved-identifier)

// Kernels run one after the other, so there is nothing to wait for.
inline void cudaGridDependencySynchronize() {}
inline void cudaTriggerProgrammaticLaunchCompletion() {
  emulator::last_launch.let_next_start = true;
}

template <class Parameter>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (* /*kernel*/)(Parameter)) {
  attributes->ptxVersion = emulator::ptx_version;
  return cudaSuccess;
}

template <class Parameter>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameter),
                               const Parameter& parameter) {
  const cudaLaunchAttribute* const first = config->numAttrs == 0 ? nullptr : config->attrs;
  emulator::last_launch = {
      .threads = std::int64_t{config->gridDim.x} * config->gridDim.y * config->blockDim.x,
      .parameter_bytes = sizeof parameter,
      .kernel = reinterpret_cast<std::uintptr_t>(kernel),
      .may_start_early = first != nullptr &&
                         first->id == cudaLaunchAttributeProgrammaticStreamSerialization &&
                         first->val.programmaticStreamSerializationAllowed != 0};
  return emulator::launch(*config, [kernel, parameter] { kernel(parameter); });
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
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph,
                                 unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable);
