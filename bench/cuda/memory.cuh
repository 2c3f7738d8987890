// Allocates and fills the device memory of a shape.
#pragma once

#include <algorithm>
#include <numeric>
#include <random>

#include "device.cuh"
#include "plan.cuh"
#include "workload.cuh"

namespace bench {

inline std::size_t qkv_elements(const Shape& shape, std::size_t tokens) {
  return tokens * (shape.q_row() + shape.k_row() + shape.v_row());
}

// Repeating a block saves seconds of drawing. Its length is prime, so it never lines up with rows.
inline std::vector<__nv_bfloat16> random_values(std::size_t count) {
  constexpr std::size_t block = 1'000'003;
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<__nv_bfloat16> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = i < block ? __float2bfloat16(uniform(random)) : values[i - block];
  }
  return values;
}

// There is one row too many, since FlashInfer's loads for adjacent pairs pass the end of a row.
inline std::vector<float> cos_sin_table(const Shape& shape) {
  const auto plan = ropekit::cuda::device_plan(plan_of(shape)).value();
  const int pairs = shape.rotary_dim / 2;
  std::vector<float> table((most_tokens + 1) * shape.rotary_dim);
  for (int position = 0; position < most_tokens; ++position) {
    for (int pair = 0; pair < pairs; ++pair) {
      const ropekit::cuda::CosSin angle = ropekit::cuda::cos_sin(plan, pair, position);
      table[position * shape.rotary_dim + pair] = angle.cos;
      table[position * shape.rotary_dim + pairs + pair] = angle.sin;
    }
  }
  return table;
}

// Two objects of one shape start with the same contents.
class Memory {
 public:
  explicit Memory(const Shape& shape) {
    std::vector<std::int32_t> pages(page_count);
    std::iota(pages.begin(), pages.end(), 0);
    std::shuffle(pages.begin(), pages.end(), std::mt19937(1));
    std::vector<std::int32_t> indices;
    std::vector<std::int32_t> slots;
    std::vector<std::int32_t> low_positions;
    for (int token = 0; token < most_tokens; ++token) {
      indices.push_back(token);
      slots.push_back(pages[token / page_size] * page_size + token % page_size);
      low_positions.push_back(1 + token % 31);
    }
    fresh_ = owned_.upload(random_values(qkv_elements(shape, most_tokens)));
    low_positions_ = owned_.upload(low_positions);

    const std::size_t tokens = most_tokens;
    all_.shape = shape;
    all_.q = owned_.zeros<__nv_bfloat16>(qkv_elements(shape, tokens));
    all_.weight = owned_.upload(std::vector(shape.q_dim, __float2bfloat16(0.5F)));
    all_.spare = owned_.zeros<__nv_bfloat16>(tokens * (shape.q_row() + shape.k_row()));
    all_.q_fp8 = owned_.zeros<__nv_fp8_e4m3>(tokens * shape.q_row());
    if (shape.is_latent) {
      all_.latent_cache = owned_.zeros<__nv_bfloat16>(cache_elements());
    } else {
      all_.keys = owned_.zeros<__nv_fp8_e4m3>(cache_elements());
      all_.values = owned_.zeros<__nv_fp8_e4m3>(cache_elements());
    }
    all_.cache_scale = owned_.upload(std::vector<float>{fp8_scale});
    all_.positions = owned_.upload(indices);
    all_.slots = owned_.upload(slots);
    all_.pages = owned_.upload(pages);
    all_.page_ends = owned_.upload(std::vector<std::int32_t>{0, page_count});
    all_.token_indices = owned_.upload(indices);
    all_.zeros = owned_.zeros<std::int32_t>(tokens);
    all_.table = owned_.upload(cos_sin_table(shape));
    all_.refusals = owned_.zeros<unsigned>(1);
  }

  // Each cache of the shape has this many elements.
  std::size_t cache_elements() const {
    const Shape& s = all_.shape;
    return std::size_t{most_tokens} * (s.is_latent ? s.latent_cache_row() : s.k_row());
  }

  // The positions are 0, 1, 2 and so on.
  Workload workload(int tokens) const {
    Workload w = all_;
    w.tokens = tokens;
    w.k = w.q + tokens * w.shape.q_row();
    w.v = w.k + tokens * w.shape.k_row();
    return w;
  }

  void restore_inputs(int tokens) const {
    must(cudaMemcpy(all_.q, fresh_, qkv_elements(all_.shape, tokens) * sizeof *fresh_,
                    cudaMemcpyDeviceToDevice));
  }

  // Outputs are cleared, so that no contestant passes with what another wrote. Positions stay
  // under 32, since a peer's fast sine is not accurate at high ones.
  Workload workload_to_check(int tokens) const {
    Workload w = workload(tokens);
    w.positions = low_positions_;
    restore_inputs(tokens);
    clear(w.spare, tokens * w.shape.q_row());
    clear(w.q_fp8, tokens * w.shape.q_row());
    clear(w.keys, cache_elements());
    clear(w.values, cache_elements());
    clear(w.latent_cache, cache_elements());
    return w;
  }

 private:
  template <class T>
  static void clear(T* memory, std::size_t count) {
    if (memory != nullptr) must(cudaMemset(memory, 0, count * sizeof(T)));
  }

  Allocations owned_;
  __nv_bfloat16* fresh_;
  std::int32_t* low_positions_;
  Workload all_{};
};

}  // namespace bench
