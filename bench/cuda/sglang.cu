// SGLang compiles its kernels for each width, so the shape is a template parameter here.
#include <attention/qk_norm_rope.cuh>
#include <elementwise/qknorm.cuh>
#include <elementwise/rope.cuh>
#include <elementwise/set_mla_kv_buffer.cuh>

#include "sglang_launch.cuh"

namespace bench {
namespace {

constexpr int element_bytes = sizeof(__nv_bfloat16);

template <const Shape& S>
cudaError_t rotate(const Workload& w, cudaStream_t stream) {
  using Kernels = sglang::FusedRopeKernel</*half pairing*/ !S.is_latent, S.rotary_dim,
                                          dependent_launch, __nv_bfloat16>;
  // It numbers K's heads after Q's, with one stride for both. That suits a lone rotary key too.
  static_assert(S.k_heads == 1 || S.q_dim == S.rotary_dim);
  const sglang::FusedRopeParams params{.q_ptr = w.q + S.rotary_offset(),
                                       .k_ptr = w.k - S.q_row(),
                                       .cos_sin_cache_ptr = w.table,
                                       .positions = w.positions,
                                       .q_stride_bytes = element_bytes * S.q_row(),
                                       .k_stride_bytes = element_bytes * S.k_row(),
                                       .head_stride_bytes = element_bytes * S.q_dim,
                                       .num_qo_heads = S.q_heads,
                                       .num_kv_heads = S.k_heads,
                                       .num_tokens = static_cast<std::uint32_t>(w.tokens)};
  return launch_persistent<Kernels::template _kernel_0<std::int32_t>, sglang::kBlockSize,
                           Kernels::kWorkThreads>(w, stream, params);
}

template <const Shape& S>
cudaError_t normalise(const Workload& w, cudaStream_t stream) {
  const sglang::QKNormParams params{.q = w.q,
                                    .k = w.k - S.q_row(),
                                    .q_stride = S.q_row(),
                                    .k_stride = S.k_row(),
                                    .num_qo_heads = S.q_heads,
                                    .num_kv_heads = S.k_heads,
                                    .eps = epsilon,
                                    .q_weight = w.weight,
                                    .k_weight = w.weight,
                                    .num_tokens = static_cast<std::uint32_t>(w.tokens)};
  if constexpr (sglang::kUseHalfWarp<S.q_dim>) {
    constexpr auto kernel = sglang::fused_qknorm_half_warp<dependent_launch, __nv_bfloat16>;
    return launch_persistent<kernel, sglang::kThreadsPerBlock, 16>(w, stream, params);
  } else {
    constexpr auto kernel = sglang::fused_qknorm_warp<S.q_dim, dependent_launch, __nv_bfloat16>;
    return launch_persistent<kernel, sglang::kThreadsPerBlock, 32>(w, stream, params);
  }
}

// This kernel needs an output for Q that is apart from its input.
template <const Shape& S>
cudaError_t normalise_and_rotate(const Workload& w, cudaStream_t stream) {
  constexpr auto kernel =
      sglang::qk_norm_rope_kernel<__nv_bfloat16, S.q_dim, std::int32_t, dependent_launch>;
  constexpr int threads_per_head = S.q_dim == 128 ? 16 : 32;
  const int heads = w.tokens * (S.q_heads + S.k_heads);
  return launch_persistent<kernel, 256, threads_per_head>(
      w, stream, w.q, w.k, w.spare, w.weight, w.weight, w.table, w.positions, S.q_row(), S.k_row(),
      S.q_heads, S.k_heads, heads, epsilon);
}

template <const Shape& S>
cudaError_t write_latent_cache(const Workload& w, cudaStream_t stream) {
  constexpr int latent_bytes = element_bytes * S.v_dim;
  constexpr int key_bytes = element_bytes * S.rotary_dim;
  constexpr auto kernel =
      sglang::set_mla_kv_buffer_kernel<latent_bytes, key_bytes, dependent_launch, std::int32_t>;
  const sglang::SetMlaKVBufferParams params{.k_nope = w.v,
                                            .k_rope = w.k,
                                            .kv_buffer = w.latent_cache,
                                            .loc = w.slots,
                                            .stride_nope_bytes = latent_bytes,
                                            .stride_rope_bytes = key_bytes,
                                            .stride_buffer_bytes = latent_bytes + key_bytes,
                                            .batch_size = static_cast<std::uint32_t>(w.tokens),
                                            .reserved_skip_index = no_reserved_slot,
                                            .page_size = 1};
  // A warp takes a token, and blocks grow only once every multiprocessor has one.
  static const int multiprocessors = device_attribute(cudaDevAttrMultiProcessorCount);
  int warps = 1;
  while (warps < 8 && w.tokens > warps * multiprocessors) warps *= 2;
  return launch_dependent<kernel>(divide_up(w.tokens, warps), dim3(32, warps), stream, params);
}

template <auto... Stages>
cudaError_t in_order(const Workload& w, cudaStream_t stream) {
  for (const auto stage : {Stages...}) {
    if (const cudaError_t error = stage(w, stream); error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

template <const Shape& S>
std::vector<Contestant> contestants_for(Job job) {
  if (job == Job::rotate) return {{"sglang", rotate<S>}};
  if constexpr (S.is_latent) {
    return {{"sglang", in_order<rotate<S>, write_latent_cache<S>>}};
  } else {
    return {{"sglang-separate", in_order<normalise<S>, rotate<S>, sglang_write_fp8_caches>},
            {"sglang-fused-norm", in_order<normalise_and_rotate<S>, sglang_write_fp8_caches>,
             Contestant::QueryOutput::spare}};
  }
}

}  // namespace

std::vector<Contestant> sglang_contestants(const Shape& shape, Job job) {
  if (shape.q_dim == heads_of_128.q_dim) return contestants_for<heads_of_128>(job);
  if (shape.q_dim == heads_of_64.q_dim) return contestants_for<heads_of_64>(job);
  return contestants_for<latent_attention>(job);
}

}  // namespace bench
