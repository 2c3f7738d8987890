// SGLang's kernel, on the persistent grid and with the dependent launch that its own host code
// uses.
#include <algorithm>
#include <elementwise/rope.cuh>

#include "workload.cuh"

namespace bench {
namespace {

cudaError_t rotate(const Workload& w, cudaStream_t stream) {
  using Kernel = sglang::FusedRopeKernel</*half pairing*/ true, head_dim, /*dependent launch*/ true,
                                         __nv_bfloat16, __nv_bfloat16>;
  const auto kernel = Kernel::_kernel_0<std::int32_t>;
  static const int most_blocks = [&] {
    int processors = 0;
    int each = 0;
    cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, sglang::kBlockSize, 0);
    return processors * each;
  }();
  constexpr int heads_per_block = sglang::kBlockSize / Kernel::kWorkThreads;
  const int blocks = (w.tokens * (q_heads + k_heads) + heads_per_block - 1) / heads_per_block;
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{
      dim3(std::min(blocks, most_blocks)), dim3(sglang::kBlockSize), 0, stream, &early, 1};
  // It numbers K's heads after Q's, and counts strides in bytes.
  const sglang::FusedRopeParams params{
      w.q,       w.k - q_row,  w.table, w.positions, 2 * q_row,
      2 * k_row, 2 * head_dim, q_heads, k_heads,     static_cast<std::uint32_t>(w.tokens)};
  return cudaLaunchKernelEx(&config, kernel, params);
}

}  // namespace

std::vector<Contestant> sglang_contestants() {
  return {{"sglang", Contestant::Job::rotate, rotate}};
}

}  // namespace bench
