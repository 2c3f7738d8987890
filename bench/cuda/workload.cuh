// The step that every contestant queues: bfloat16, 32 + 8 heads of 128, half pairing.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace bench {

inline constexpr int q_heads = 32;
inline constexpr int k_heads = 8;
inline constexpr int head_dim = 128;
inline constexpr int page_size = 16;
inline constexpr int q_row = q_heads * head_dim;
inline constexpr int k_row = k_heads * head_dim;
inline constexpr float theta = 500'000;
inline constexpr float epsilon = 1e-6F;
inline constexpr float fp8_scale = 0.0625F;

// All in device memory. The tokens are one sequence, at positions 0, 1, 2, ...
struct Workload {
  int tokens;
  __nv_bfloat16 *q, *k, *v, *weight;
  __nv_fp8_e4m3 *q_fp8, *keys, *values;  // the caches are [pages, page_size, k_heads, head_dim]
  std::int32_t *positions, *slots;
  std::int32_t *pages, *page_ends, *zeros;  // the same slots as a page table
  float* table;                             // vLLM's cos_sin_cache
  unsigned* refusals;
};

struct Contestant {
  enum class Job {
    rotate,  // Q and K in place
    step,    // QK-norm, the rotation, and K and V to an fp8 cache
  };
  std::string name;
  Job job;
  std::function<cudaError_t(const Workload&, cudaStream_t)> queue;
};

// Each is defined only if its headers were found.
std::vector<Contestant> flashinfer_contestants();
std::vector<Contestant> sglang_contestants();

}  // namespace bench
