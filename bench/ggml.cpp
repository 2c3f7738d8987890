#include "workload.hpp"

#ifndef ROPEKIT_WITH_GGML
bench::Peer bench::ggml_peer() { return {"ggml"}; }
#else

#include <ggml-cpu.h>
#include <ggml.h>

#include <memory>
#include <numeric>
#include <vector>

namespace bench {
namespace {

// The graph, its plan and its thread pool are made once, so that a step is only the op.
class Graph {
 public:
  Graph(const Workload& w, void* in, void* out)
      : context_(ggml_init({std::size_t{1} << 20, nullptr, true}), ggml_free),
        positions_(static_cast<std::size_t>(w.tokens)) {
    std::iota(positions_.begin(), positions_.end(), static_cast<std::int32_t>(w.first_position));
    ggml_context* context = context_.get();
    const ggml_type type = w.dtype == ropekit::DType::f32   ? GGML_TYPE_F32
                           : w.dtype == ropekit::DType::f16 ? GGML_TYPE_F16
                                                            : GGML_TYPE_BF16;
    ggml_tensor* x = ggml_new_tensor_3d(context, type, w.heads.width, w.heads.all(), w.tokens);
    ggml_tensor* ids = ggml_new_tensor_1d(context, GGML_TYPE_I32, w.tokens);
    x->data = in;
    ids->data = positions_.data();
    const int mode = w.pairing == ropekit::Pairing::half ? GGML_ROPE_TYPE_NEOX : 0;
    const auto rope = in == out ? ggml_rope_ext_inplace : ggml_rope_ext;
    ggml_tensor* y = rope(context, x, ids, nullptr, w.heads.width, mode, 0,
                          static_cast<float>(theta), 1, 0, 1, 32, 1);
    y->data = out;
    graph_ = ggml_new_graph(context);
    ggml_build_forward_expand(graph_, y);
    ggml_threadpool_params one_thread = ggml_threadpool_params_default(1);
    pool_.reset(ggml_threadpool_new(&one_thread));
    plan_ = ggml_graph_plan(graph_, 1, pool_.get());
    work_.resize(plan_.work_size);
    plan_.work_data = work_.data();
  }

  void compute() {
    if (ggml_graph_compute(graph_, &plan_) != GGML_STATUS_SUCCESS) std::abort();
  }

 private:
  std::unique_ptr<ggml_context, decltype(&ggml_free)> context_;
  std::unique_ptr<ggml_threadpool, decltype(&ggml_threadpool_free)> pool_{nullptr,
                                                                          ggml_threadpool_free};
  std::vector<std::int32_t> positions_;
  std::vector<std::uint8_t> work_;
  ggml_cgraph* graph_ = nullptr;
  ggml_cplan plan_{};
};

}  // namespace

Peer ggml_peer() {
  ggml_cpu_init();
  // Shown so that a build without the host's vector units does not pass for a fair one.
  std::string version = ggml_version();
  if (ggml_cpu_has_avx2() != 0) version += " AVX2";
  if (ggml_cpu_has_avx512() != 0) version += " AVX-512";
  if (ggml_cpu_has_neon() != 0) version += " NEON";
#ifdef ROPEKIT_NEW_GGML
  constexpr bool has_bf16 = true;
#else
  constexpr bool has_bf16 = false;
#endif
  return {.name = "ggml",
          .version = version,
          .has_bf16 = has_bf16,
          .prepare = [](const Workload& w, void* in, void* out) {
            return [graph = std::make_shared<Graph>(w, in, out)] { graph->compute(); };
          }};
}

}  // namespace bench
#endif
