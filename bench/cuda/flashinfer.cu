// Built against FlashInfer's headers and its own CCCL.
#include <flashinfer/norm.cuh>
#include <flashinfer/page.cuh>
#include <flashinfer/pos_enc.cuh>

#include "workload.cuh"

namespace bench {
namespace {

// Both rotations see only the rotary dims of Q, as heads that lie q_dim apart. Neither offers
// dependent launch.
cudaError_t rotate_from_table(const Workload& w, cudaStream_t stream) {
  const Shape& s = w.shape;
  __nv_bfloat16* q = w.q + s.rotary_offset();
  return flashinfer::BatchQKApplyRotaryPosIdsCosSinCache(
      q, w.k, q, w.k, w.table, w.positions, w.tokens, s.q_heads, s.k_heads, s.rotary_dim,
      /*head_dim=*/s.rotary_dim, s.q_row(), s.q_dim, s.k_row(), s.rotary_dim, s.q_row(), s.q_dim,
      s.k_row(), s.rotary_dim, /*interleave=*/s.is_latent, stream);
}

cudaError_t rotate_with_fast_sine(const Workload& w, cudaStream_t stream) {
  const Shape& s = w.shape;
  __nv_bfloat16* q = w.q + s.rotary_offset();
  return flashinfer::BatchQKApplyRotaryPosIds(
      q, w.k, q, w.k, w.positions, w.tokens, s.q_heads, s.k_heads, s.rotary_dim,
      /*head_dim=*/s.rotary_dim, s.q_row(), s.q_dim, s.k_row(), s.rotary_dim, s.q_row(), s.q_dim,
      s.k_row(), s.rotary_dim, /*interleave=*/s.is_latent, /*rope_scale=*/1, s.theta, stream);
}

// Two norms come before its fused rotation and append. That writes Q as fp8, which is fewer bytes
// than ours.
cudaError_t step(const Workload& w, cudaStream_t stream) {
  const Shape& s = w.shape;
  const int dim = s.q_dim;
  const auto norm = [&](__nv_bfloat16* x, unsigned heads) {
    return flashinfer::norm::QKRMSNorm(x, w.weight, x, w.tokens, heads, dim, heads * dim, dim,
                                       heads * dim, dim, epsilon, /*enable_pdl=*/true, stream);
  };
  if (const cudaError_t error = norm(w.q, s.q_heads); error != cudaSuccess) return error;
  if (const cudaError_t error = norm(w.k, s.k_heads); error != cudaSuccess) return error;
  const flashinfer::paged_kv_t<__nv_fp8_e4m3, std::int32_t> cache(
      s.k_heads, page_size, dim, /*batch_size=*/1, flashinfer::QKVLayout::kNHD, w.keys, w.values,
      w.pages, w.page_ends, w.zeros);
  return flashinfer::RopeQuantizeAppendPagedKVCache(
      w.q, w.k, w.q, w.k, w.v, w.q_fp8, w.q_fp8, cache, /*batch_indices=*/w.zeros, w.token_indices,
      w.table, w.positions, w.tokens, s.q_heads, s.k_heads, dim, /*no_rope_dim=*/0, s.q_row(), dim,
      s.q_row(), dim, s.q_row(), dim, s.q_row(), dim, s.k_row(), dim, s.k_row(), dim, s.v_row(),
      dim, 1 / fp8_scale, 1 / fp8_scale, /*interleave=*/false, /*enable_pdl=*/true, stream);
}

// Its fused kernel for latent attention needs heads of Q as wide as the cached row, so this shape
// takes a rotation and then an append.
template <auto Rotate>
cudaError_t latent_step(const Workload& w, cudaStream_t stream) {
  if (const cudaError_t error = Rotate(w, stream); error != cudaSuccess) return error;
  const Shape& s = w.shape;
  const std::int64_t strides[] = {page_size * s.latent_cache_row(), s.latent_cache_row()};
  const flashinfer::paged_kv_mla_t<__nv_bfloat16, std::int32_t> cache(
      page_size, s.v_dim, s.rotary_dim, /*batch_size=*/1, w.latent_cache, strides,
      w.latent_cache + s.v_dim, strides, w.pages, w.page_ends, w.zeros);
  return flashinfer::AppendPagedKVMlaCache(cache, w.v, w.k, /*batch_indices=*/w.zeros,
                                           w.token_indices, w.tokens, s.v_row(), s.k_row(), stream);
}

}  // namespace

std::vector<Contestant> flashinfer_contestants(const Shape& shape, Job job) {
  if (job == Job::rotate) {
    return {{"flashinfer-table", rotate_from_table},
            {"flashinfer-fast-sine", rotate_with_fast_sine}};
  }
  if (shape.is_latent) {
    return {{"flashinfer-table", latent_step<rotate_from_table>},
            {"flashinfer-fast-sine", latent_step<rotate_with_fast_sine>}};
  }
  return {{"flashinfer", step, Contestant::QueryOutput::fp8}};
}

}  // namespace bench
