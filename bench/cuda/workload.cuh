// The shapes and jobs that are timed, and what a contestant is given. Q, K and V are bfloat16.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace bench {

// The last rotary_dim dims of a head of Q rotate, and a head of K has only those.
struct Shape {
  const char* name;
  int q_heads, k_heads;
  int q_dim, rotary_dim, v_dim;
  float theta;
  bool is_latent;  // V is then the latent, and pairs are adjacent instead of half a head apart.

  constexpr int rotary_offset() const { return q_dim - rotary_dim; }
  constexpr int q_row() const { return q_heads * q_dim; }
  constexpr int k_row() const { return k_heads * rotary_dim; }
  constexpr int v_row() const { return k_heads * v_dim; }
  constexpr int latent_cache_row() const { return v_dim + rotary_dim; }
};

// These have the sizes of Llama 3 8B, of gpt-oss, and of DeepSeek V3 on one of 8 ranks.
inline constexpr Shape heads_of_128{"heads-128", 32, 8, 128, 128, 128, 500'000, false};
inline constexpr Shape heads_of_64{"heads-64", 64, 8, 64, 64, 64, 150'000, false};
inline constexpr Shape latent_attention{"latent", 16, 1, 192, 64, 512, 10'000, true};

enum class Job {
  // Q and K rotate in place.
  rotate,
  // Q and K are normalised and rotated, and K and V go to fp8 caches. In latent attention there is
  // no norm, and the latent and the rotated key go to one row of a bfloat16 cache.
  step,
};

inline constexpr int most_tokens = 16'384;
inline constexpr int page_size = 16;
inline constexpr int page_count = most_tokens / page_size;
inline constexpr float epsilon = 1e-6F;
inline constexpr float fp8_scale = 0.0625F;

// Every pointer is to device memory. The tokens are the start of one sequence.
struct Workload {
  Shape shape;
  int tokens;
  __nv_bfloat16 *q, *k, *v;      // Each is dense, and they lie one after the other.
  __nv_bfloat16* weight;         // Both norms share it.
  __nv_bfloat16* spare;          // It has room for Q and K, for whatever cannot work in place.
  __nv_fp8_e4m3* q_fp8;          // It holds Q / fp8_scale, for a peer that quantises Q.
  __nv_fp8_e4m3 *keys, *values;  // Each is [pages, page_size, k_heads, rotary_dim].
  __nv_bfloat16* latent_cache;   // It is [pages, page_size, latent_cache_row].
  float* cache_scale;            // It holds fp8_scale.
  std::int32_t *positions, *slots;
  std::int32_t *pages, *page_ends, *token_indices, *zeros;  // These give the slots by page table.
  float* table;                                             // It is vLLM's cos_sin_cache.
  unsigned* refusals;
};

struct Contestant {
  enum class QueryOutput { in_place, spare, fp8 };

  std::string name;
  std::function<cudaError_t(const Workload&, cudaStream_t)> queue;
  QueryOutput query_output = QueryOutput::in_place;
};

std::vector<Contestant> ropekit_contestants(const Shape& shape, Job job);
// Each of these is defined only if its headers were found.
std::vector<Contestant> flashinfer_contestants(const Shape& shape, Job job);
std::vector<Contestant> sglang_contestants(const Shape& shape, Job job);

}  // namespace bench
