// Built against FlashInfer's headers and its own CCCL.
#include <flashinfer/norm.cuh>
#include <flashinfer/pos_enc.cuh>

#include "workload.cuh"

namespace bench {
namespace {

cudaError_t from_table(const Workload& w, cudaStream_t stream) {
  return flashinfer::BatchQKApplyRotaryPosIdsCosSinCache(
      w.q, w.k, w.q, w.k, w.table, w.positions, w.tokens, q_heads, k_heads, head_dim, head_dim,
      q_row, head_dim, k_row, head_dim, q_row, head_dim, k_row, head_dim, /*interleave=*/false,
      stream);
}

cudaError_t with_fast_sine(const Workload& w, cudaStream_t stream) {
  return flashinfer::BatchQKApplyRotaryPosIds(
      w.q, w.k, w.q, w.k, w.positions, w.tokens, q_heads, k_heads, head_dim, head_dim, q_row,
      head_dim, k_row, head_dim, q_row, head_dim, k_row, head_dim, /*interleave=*/false,
      /*rope_scale=*/1, theta, stream);
}

// Two norms, then its fused rotation and append. That writes Q as fp8, which is fewer bytes than
// ours.
cudaError_t step(const Workload& w, cudaStream_t stream) {
  const auto norm = [&](__nv_bfloat16* x, unsigned heads) {
    return flashinfer::norm::QKRMSNorm(x, w.weight, x, w.tokens, heads, head_dim, heads * head_dim,
                                       head_dim, heads * head_dim, head_dim, epsilon,
                                       /*enable_pdl=*/true, stream);
  };
  if (const cudaError_t error = norm(w.q, q_heads); error != cudaSuccess) return error;
  if (const cudaError_t error = norm(w.k, k_heads); error != cudaSuccess) return error;
  const flashinfer::paged_kv_t<__nv_fp8_e4m3, std::int32_t> cache(
      k_heads, page_size, head_dim, 1, flashinfer::QKVLayout::kNHD, w.keys, w.values, w.pages,
      w.page_ends, w.zeros);
  return flashinfer::RopeQuantizeAppendPagedKVCache(
      w.q, w.k, w.q, w.k, w.v, w.q_fp8, w.q_fp8, cache, w.zeros, w.positions, w.table, w.positions,
      w.tokens, q_heads, k_heads, head_dim, /*no_rope_dim=*/0, q_row, head_dim, q_row, head_dim,
      q_row, head_dim, q_row, head_dim, k_row, head_dim, k_row, head_dim, k_row, head_dim,
      1 / fp8_scale, 1 / fp8_scale, /*interleave=*/false, /*enable_pdl=*/true, stream);
}

}  // namespace

std::vector<Contestant> flashinfer_contestants() {
  return {{"flashinfer-table", Contestant::Job::rotate, from_table},
          {"flashinfer-fast-sine", Contestant::Job::rotate, with_fast_sine},
          {"flashinfer", Contestant::Job::step, step}};
}

}  // namespace bench
