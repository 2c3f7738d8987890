// vLLM's CPU kernels, without PyTorch's types. Every tensor is a dense [tokens, heads, width].
#pragma once

#include <cstdint>

#include "ropekit/core/view.hpp"

namespace bench::vllm {

// Q and K are rotated in place. A row of `table` is a position's cos, then its sin, as `dtype`.
struct Rotation {
  ropekit::DType dtype;
  bool has_half_pairing;
  int tokens, q_heads, k_heads, width;
  const std::int64_t* positions;
  const void* table;
  void *q, *k;
};

// A page of keys is [heads, width, page_size], and one of values is [heads, page_size, width].
struct CacheWrite {
  std::int64_t tokens, heads, width, pages, page_size;
  const std::int64_t* slots;
  const ropekit::BFloat16 *k, *v;
  ropekit::BFloat16 *keys, *values;
};

void rotate(const Rotation& call);
void rms_norm(ropekit::BFloat16* x, int rows, int width, const ropekit::BFloat16* weight,
              float epsilon);
// The width must be 64 or 128.
void write_cache(const CacheWrite& call);

}  // namespace bench::vllm
