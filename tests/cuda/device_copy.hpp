#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "support/sanitizers.hpp"

namespace test {

[[noreturn]] inline void stop(const char* reason) {
  std::printf("FAILED: %s\n", reason);
  std::fflush(stdout);
  std::_Exit(1);
}

inline void must(cudaError_t error) {
  if (error != cudaSuccess) stop(cudaGetErrorString(error));
}

// Ends the program as skipped if there is no GPU.
inline void require_device() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess && count > 0) return;
  std::puts("compiled, not run: there is no GPU");
  std::exit(77);
}

// Some bytes of the host in device memory, as well aligned as they were, between guards.
class DeviceCopy {
 public:
  DeviceCopy(const void* host, std::size_t size)
      : host_(static_cast<char*>(const_cast<void*>(host))),
        size_(size),
        before_(256 + reinterpret_cast<std::uintptr_t>(host) % 256) {
    must(cudaMalloc(&memory_, before_ + size_ + after));
    upload();
  }
  template <class T>
  explicit DeviceCopy(const std::vector<T>& values)
      : DeviceCopy(values.data(), values.size() * sizeof(T)) {}
  DeviceCopy(const DeviceCopy&) = delete;
  ~DeviceCopy() { cudaFree(memory_); }

  // Where a pointer into the host's bytes lies on the device.
  template <class T>
  T* at(T* host) const {
    const auto offset = reinterpret_cast<const char*>(host) - host_;
    return reinterpret_cast<T*>(static_cast<char*>(memory_) + before_ + offset);
  }

  void upload() const {
    std::vector<char> all(before_ + size_ + after, guard);
    std::copy_n(host_, size_, all.data() + before_);
    must(cudaMemcpy(memory_, all.data(), all.size(), cudaMemcpyHostToDevice));
  }

  void download() const {
    std::vector<char> all(before_ + size_ + after);
    must(cudaDeviceSynchronize());
    must(cudaMemcpy(all.data(), memory_, all.size(), cudaMemcpyDeviceToHost));
    std::copy_n(all.data() + before_, size_, host_);
    std::fill_n(all.data() + before_, size_, guard);
    if (std::count(all.begin(), all.end(), guard) != std::ssize(all))
      stop("a kernel wrote past its memory");
  }

 private:
  static constexpr char guard = 0x5a;
#ifdef ROPEKIT_TEST_ASAN
  static constexpr std::size_t after = 0;  // the sanitizer's own guard also sees reads
#else
  static constexpr std::size_t after = 256;
#endif

  char* host_;
  std::size_t size_, before_;
  void* memory_ = nullptr;
};

}  // namespace test
