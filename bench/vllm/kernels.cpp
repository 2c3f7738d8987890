// Calls the templates behind vLLM's operators, so that it pays nothing for PyTorch's dispatcher.
#ifdef ROPEKIT_WITH_VLLM
#include "kernels.hpp"

// The templates have internal linkage, so only including their sources reaches them.
#include <cpu/cpu_attn_vec.hpp>
#include <cpu/layernorm.cpp>     // NOLINT(bugprone-suspicious-include)
#include <cpu/pos_encoding.cpp>  // NOLINT(bugprone-suspicious-include)

namespace bench::vllm {
namespace {

template <class T>
void rotate_as(const Rotation& call) {
  const auto kernel =
      call.has_half_pairing ? rotary_embedding_impl<T> : rotary_embedding_gptj_impl<T>;
  kernel(call.positions, static_cast<T*>(call.q), static_cast<T*>(call.k),
         static_cast<const T*>(call.table), call.width, std::int64_t{call.q_heads} * call.width,
         std::int64_t{call.k_heads} * call.width, call.q_heads, call.k_heads, call.width,
         call.tokens);
}

c10::BFloat16* as_torch(ropekit::BFloat16* x) { return reinterpret_cast<c10::BFloat16*>(x); }
const c10::BFloat16* as_torch(const ropekit::BFloat16* x) {
  return reinterpret_cast<const c10::BFloat16*>(x);
}

// On x86, vLLM writes its cache with this kernel unless it uses AMX.
template <std::int64_t Width>
void write_cache_of(const CacheWrite& call) {
  using cpu_attention::ISA;
  using Attention = cpu_attention::AttentionImpl<ISA::VEC, c10::BFloat16, Width, c10::BFloat16>;
  const std::int64_t row = call.heads * Width;
  Attention::reshape_and_cache(as_torch(call.k), as_torch(call.v), as_torch(call.keys),
                               as_torch(call.values), call.slots, call.tokens, row, row, call.heads,
                               Width, Width, call.pages, call.page_size * row,
                               call.page_size * Width, call.page_size, Width);
}

}  // namespace

void rotate(const Rotation& call) {
  if (call.dtype == ropekit::DType::f32) return rotate_as<float>(call);
  if (call.dtype == ropekit::DType::f16) return rotate_as<c10::Half>(call);
  rotate_as<c10::BFloat16>(call);
}

// vLLM gives this kernel a new tensor to write. Working in place spares it that memory.
void rms_norm(ropekit::BFloat16* x, int rows, int width, const ropekit::BFloat16* weight,
              float epsilon) {
  rms_norm_impl(as_torch(x), as_torch(x), as_torch(weight), true, 0, rows, epsilon, rows, width);
}

void write_cache(const CacheWrite& call) {
  if (call.width == 64) return write_cache_of<64>(call);
  write_cache_of<128>(call);
}

}  // namespace bench::vllm
#endif
