// Hands vLLM's kernels a workload, with a ready table in the tensors' own type as vLLM keeps it.
#include "step.hpp"

#ifndef ROPEKIT_WITH_VLLM
bench::Peer bench::vllm_peer() { return {"vllm"}; }
std::function<void()> (*const bench::vllm_step)(const Step&) = nullptr;
#else

#include <bit>
#include <memory>
#include <numeric>

#include "tensors.hpp"
#include "vllm/kernels.hpp"

namespace bench {
namespace {

using ropekit::BFloat16;
using ropekit::DType;

// K follows Q in `data`.
template <class T>
auto rotation_of(const Workload& w, void* data) {
  const auto rows = std::make_shared<std::vector<std::int64_t>>(w.tokens);
  std::iota(rows->begin(), rows->end(), 0);
  const vllm::Rotation call{.dtype = w.dtype,
                            .has_half_pairing = w.pairing == ropekit::Pairing::half,
                            .tokens = static_cast<int>(w.tokens),
                            .q_heads = static_cast<int>(w.heads.q),
                            .k_heads = static_cast<int>(w.heads.k),
                            .width = w.heads.width,
                            .positions = rows->data(),
                            .table = ready_table<T>(w),
                            .q = data,
                            .k = static_cast<T*>(data) + w.q_elements()};
  return [call, rows] { vllm::rotate(call); };
}

std::function<void()> prepare_rotation(const Workload& w, void* in, void* /*out*/) {
  if (w.dtype == DType::f32) return rotation_of<float>(w, in);
  if (w.dtype == DType::f16) return rotation_of<ropekit::Float16>(w, in);
  return rotation_of<BFloat16>(w, in);
}

// These are the four kernels that vLLM runs for a layer with QK-norm.
std::function<void()> prepare_step(const Step& step) {
  const Workload& w = step.w;
  std::vector<BFloat16> weight;
  weight.reserve(step.weight.size());
  for (const float value : step.weight) {
    weight.push_back({static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(value) >> 16)});
  }
  const auto slots =
      std::make_shared<std::vector<std::int64_t>>(step.slots.begin(), step.slots.end());
  const vllm::CacheWrite write{.tokens = w.tokens,
                               .heads = w.heads.k,
                               .width = w.heads.width,
                               .pages = step.pages,
                               .page_size = page_size,
                               .slots = slots->data(),
                               .k = step.k,
                               .v = step.v,
                               .keys = static_cast<BFloat16*>(step.keys),
                               .values = static_cast<BFloat16*>(step.values)};
  return
      [w, q = step.q, k = step.k, weight, rotate = rotation_of<BFloat16>(w, step.q), slots, write] {
        const auto norm = [&](BFloat16* x, std::int64_t heads) {
          vllm::rms_norm(x, static_cast<int>(w.tokens * heads), w.heads.width, weight.data(),
                         norm_epsilon);
        };
        norm(q, w.heads.q);
        norm(k, w.heads.k);
        rotate();
        vllm::write_cache(write);
      };
}

}  // namespace

Peer vllm_peer() {
  return {.name = "vllm",
          .version = ROPEKIT_VLLM_VERSION,
          .has_bf16 = true,
          .truncates_bf16 = true,
          .takes_table = true,
          .takes_q_and_k_apart = true,
          .is_only_in_place = true,
          .prepare = prepare_rotation};
}

std::function<void()> (*const vllm_step)(const Step&) = prepare_step;

}  // namespace bench
#endif
