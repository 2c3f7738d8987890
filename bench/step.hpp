// The whole step on bfloat16 with half pairing: QK-norm, RoPE, and K and V to a paged cache.
#pragma once

#include <vector>

#include "slots.hpp"
#include "workload.hpp"

namespace bench {

inline constexpr float norm_epsilon = 1e-6F;
inline constexpr float fp8_scale = 0.02F;

// The memory of one step. Q is written in place, and a contestant may overwrite K.
struct Step {
  Step(const Workload& workload, ropekit::DType cache_type);

  Workload w;
  ropekit::DType cached;  // bf16 or f8_e4m3
  std::int64_t pages;
  ropekit::BFloat16 *q, *k, *v;
  void *keys, *values;
  std::vector<std::int32_t> slots;
  std::vector<float> weight;  // Q and K share the norm's weights
};

// Each of these does its setup, and returns the work to time.

// A loop that has a ready table and checks nothing. It knows only the heads of `peer_shapes`.
std::function<void()> plain_step(const Step& step);
// It needs a bfloat16 cache, and lays out pages as vllm/kernels.hpp says. It is null without vLLM.
extern std::function<void()> (*const vllm_step)(const Step& step);

}  // namespace bench
