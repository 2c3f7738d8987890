// This is apart from sglang.cu because SGLang's header and rope.cuh both define kBlockSize.
#include <attention/fused_fp8_qkv_kv_cache.cuh>

#include "sglang_launch.cuh"

namespace bench {

cudaError_t sglang_write_fp8_caches(const Workload& w, cudaStream_t stream) {
  using Kernels = sglang::FusedFp8QkvKvCache<__nv_bfloat16, dependent_launch>;
  constexpr auto kernel = Kernels::kernel<std::int32_t, Kernels::kVecWide, /*quantise Q*/ false>;
  const auto row = static_cast<std::uint32_t>(w.shape.k_row());
  // It takes a cache with the heads of a slot side by side as pages of one slot and one head.
  const sglang::FusedQkvParams params{.k = w.k,
                                      .v = w.v,
                                      .k_cache = w.keys,
                                      .v_cache = w.values,
                                      .cache_loc = w.slots,
                                      .k_scale = w.cache_scale,
                                      .v_scale = w.cache_scale,
                                      .k_stride = row,
                                      .v_stride = row,
                                      .k_cache_stride = row,
                                      .v_cache_stride = row,
                                      .reserved_skip_index = no_reserved_slot,
                                      .page_size = 1,
                                      .head_dim = row,
                                      .num_tokens = static_cast<std::uint32_t>(w.tokens),
                                      .kv_dim = row};
  return launch_dependent<kernel>(w.tokens, dim3(sglang::kBlockSize), stream, params);
}

}  // namespace bench
