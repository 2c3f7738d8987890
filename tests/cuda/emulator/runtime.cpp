// Memory, streams and graphs. A launch runs at once, unless a graph is being captured.
#include <cmath>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "fibers.hpp"

struct EmulatedGraph {
  std::vector<std::function<cudaError_t()>> launches;
};
struct EmulatedStream {};

namespace {

std::string last_fault;
bool refuses_next = false;
cudaStream_t capturing = nullptr;
EmulatedGraph captured;
bool capture_is_spoilt = false;

// As on a GPU, whatever allocates or waits spoils a capture.
cudaError_t outside_capture() {
  capture_is_spoilt = capturing != nullptr;
  return capture_is_spoilt ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

}  // namespace

void emulator::refuse_next_launch() { refuses_next = true; }

cudaError_t emulator::launch(const cudaLaunchConfig_t& config,
                             const std::function<void()>& thread) {
  const dim3 grid = config.gridDim;
  if (std::exchange(refuses_next, false) || grid.x == 0 || grid.y == 0 || grid.y > 65535 ||
      config.dynamicSmemBytes > max_shared_bytes) {
    return cudaErrorInvalidValue;
  }
  const auto run = [=] {
    last_fault = run_grid(grid, config.blockDim, config.dynamicSmemBytes, thread);
    return last_fault.empty() ? cudaSuccess : cudaErrorLaunchFailure;
  };
  if (capturing == nullptr) return run();
  if (config.stream != capturing) return outside_capture();
  captured.launches.emplace_back(run);
  return cudaSuccess;
}

int __float2int_rn(float x) {
  return static_cast<int>(std::lrint(x));
}  // NOLINT(bugprone-reserved-identifier)

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorLaunchFailure ? last_fault.c_str() : "invalid argument";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  return posix_memalign(memory, 256, bytes) == 0 ? outside_capture() : cudaErrorInvalidValue;
}

cudaError_t cudaFree(void* memory) {
  std::free(memory);
  return outside_capture();
}

cudaError_t cudaMemcpy(void* target, const void* source, std::size_t bytes,
                       cudaMemcpyKind /*kind*/) {
  std::memcpy(target, source, bytes);
  return outside_capture();
}

cudaError_t cudaDeviceSynchronize() { return outside_capture(); }

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  *stream = new EmulatedStream;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  capturing = stream;
  capture_is_spoilt = false;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const bool is_active = capturing != nullptr && stream == capturing;
  *status = is_active ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t /*stream*/, cudaGraph_t* graph) {
  capturing = nullptr;
  *graph = new EmulatedGraph(std::exchange(captured, {}));
  return capture_is_spoilt ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *runnable = new EmulatedGraph(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t /*stream*/) {
  for (const auto& launch : runnable->launches) {
    if (const cudaError_t error = launch(); error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) { return cudaGraphDestroy(runnable); }
