// Small helpers over the CUDA runtime.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

namespace bench {

inline void must(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "error: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

// Owns device memory until it is destroyed.
class Allocations {
 public:
  template <class T>
  T* zeros(std::size_t count) {
    void* memory = nullptr;
    must(cudaMalloc(&memory, count * sizeof(T)));
    blocks_.emplace_back(memory, cudaFree);
    must(cudaMemset(memory, 0, count * sizeof(T)));
    return static_cast<T*>(memory);
  }

  template <class T>
  T* upload(const std::vector<T>& values) {
    T* memory = zeros<T>(values.size());
    must(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return memory;
  }

 private:
  std::vector<std::unique_ptr<void, cudaError_t (*)(void*)>> blocks_;
};

// This waits for earlier work, since the benchmark's streams synchronise with the default one.
inline unsigned read_word(const unsigned* word) {
  unsigned value = 0;
  must(cudaMemcpy(&value, word, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

inline int device_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  must(cudaDeviceGetAttribute(&value, attribute, 0));
  return value;
}

constexpr int divide_up(int count, int each) { return (count + each - 1) / each; }

}  // namespace bench
