// usage: ropekit_in_model MODEL.gguf
// RoPE's share of a Llama-like model's time in a ggml graph on one thread, with ggml's op and with
// that of GgmlAdapter. An op that does nothing shows what ggml adds to both.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <ggml.h>
#include <gguf.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "flush.hpp"
#include "ropekit/interop/ggml_adapter.hpp"

namespace {

constexpr int prompt_tokens = 512;

[[noreturn]] void fail(const std::string& message) {
  std::fprintf(stderr, "error: %s\n", message.c_str());
  std::exit(1);  // NOLINT(concurrency-mt-unsafe): there is one thread
}

struct Model {
  ggml_context* weights = nullptr;
  gguf_context* file;
  int layers, heads, kv_heads, head_dim;
  float epsilon, theta;
  std::vector<ggml_tensor*> caches;  // each layer's keys, then its values

  explicit Model(const char* path) : file(gguf_init_from_file(path, {false, &weights})) {
    if (file == nullptr) fail("ggml cannot read the file");
    layers = static_cast<int>(gguf_get_val_u32(file, key("block_count")));
    heads = static_cast<int>(gguf_get_val_u32(file, key("attention.head_count")));
    kv_heads = static_cast<int>(gguf_get_val_u32(file, key("attention.head_count_kv")));
    head_dim = static_cast<int>(tensor("blk.0.attn_q")->ne[1] / heads);
    epsilon = gguf_get_val_f32(file, key("attention.layer_norm_rms_epsilon"));
    theta = gguf_get_val_f32(file, key("rope.freq_base"));

    const auto size = static_cast<std::size_t>(head_dim) * static_cast<std::size_t>(kv_heads) *
                      (prompt_tokens + 1) * sizeof(ggml_fp16_t);
    ggml_context* memory =
        ggml_init({2 * static_cast<std::size_t>(layers) * (size + 1024), nullptr, false});
    caches.resize(2 * static_cast<std::size_t>(layers));
    for (ggml_tensor*& cache : caches) {
      cache = ggml_new_tensor_3d(memory, GGML_TYPE_F16, head_dim, kv_heads, prompt_tokens + 1);
    }
  }

  std::int64_t key(const std::string& name) const {
    const std::int64_t index = gguf_find_key(file, ("llama." + name).c_str());
    if (index < 0) fail("the file has no llama." + name);
    return index;
  }
  ggml_tensor* tensor(const std::string& name) const {
    return ggml_get_tensor(weights, (name + ".weight").c_str());
  }
};

enum class Op { empty, ggml, ropekit };

struct Seconds {
  double all = 0, rope = 0;
};

// One pass over `count` tokens from position `first`.
class Pass {
 public:
  Pass(const Model& model, int first, int count, Op op)
      : model_(model), first_(first), count_(count), op_(op) {
    ggml_tensor* ids = ggml_new_tensor_1d(c_, GGML_TYPE_I32, count);
    positions_ = ggml_new_tensor_1d(c_, GGML_TYPE_I32, count);
    mask_ = ggml_new_tensor_2d(c_, GGML_TYPE_F16, first + count, GGML_PAD(count, 64));
    for (ggml_tensor* input : {ids, positions_, mask_}) {
      ggml_set_input(input);
      ggml_set_output(input);  // so that its memory is not used again
    }
    ggml_tensor* x = ggml_get_rows(c_, model.tensor("token_embd"), ids);
    for (int n = 0; n < model.layers; ++n) x = layer(n, x);
    x = ggml_view_1d(c_, x, x->ne[0], x->nb[1] * static_cast<std::size_t>(count - 1));
    const char* head = model.tensor("output") != nullptr ? "output" : "token_embd";
    ggml_build_forward_expand(graph_,
                              ggml_mul_mat(c_, model.tensor(head), normed(x, "output_norm")));
    ggml_set_output(queries_);
    if (op == Op::ropekit) {
      const ropekit_error error = adapter_.replace(graph_, ropekit::GgmlUse::rotate);
      if (error.code != ROPEKIT_OK) fail(error.message);
    }
    if (!ggml_gallocr_alloc_graph(allocator_.get(), graph_)) fail("out of memory");
    fill_inputs(ids);
    cut_at_ropes();
  }

  // A flusher, if there is one, runs untimed before each rope node.
  Seconds run(const bench::CacheFlusher* flusher) {
    Seconds taken;
    for (Piece& piece : pieces_) {
      if (piece.is_rope && flusher != nullptr) flusher->flush();
      const auto start = std::chrono::steady_clock::now();
      if (ggml_graph_compute(piece.graph, &piece.plan) != GGML_STATUS_SUCCESS) fail("ggml failed");
      const std::chrono::duration<double> own = std::chrono::steady_clock::now() - start;
      taken.all += own.count();
      if (piece.is_rope) taken.rope += own.count();
    }
    return taken;
  }

  // The first layer's, whose input is the same whichever op rotates it.
  std::span<const float> queries() const {
    return {static_cast<const float*>(queries_->data), ggml_nbytes(queries_) / sizeof(float)};
  }

 private:
  struct Piece {
    ggml_cgraph* graph;
    bool is_rope;
    ggml_cplan plan{};
  };

  ggml_tensor* normed(ggml_tensor* x, const std::string& name) {
    return ggml_mul(c_, ggml_rms_norm(c_, x, model_.epsilon), model_.tensor(name));
  }

  ggml_tensor* rotated(ggml_tensor* x) {
    if (op_ == Op::empty) {
      // It is in place, so that the rest of the graph still gets ordinary numbers.
      const auto nothing = [](ggml_tensor*, const ggml_tensor*, const ggml_tensor*, int, int,
                              void*) {};
      return ggml_map_custom2_inplace(c_, x, positions_, nothing, GGML_N_TASKS_MAX, nullptr);
    }
    return ggml_rope_ext(c_, x, positions_, nullptr, model_.head_dim, 0, 0, model_.theta, 1, 0, 1,
                         32, 1);
  }

  // Appends `x` to the cache, and returns all that is cached as [head_dim, tokens, heads].
  ggml_tensor* cached(ggml_tensor* x, int which) {
    ggml_tensor* cache = model_.caches[static_cast<std::size_t>(which)];
    const auto tokens = [&](int from, int count) {
      return ggml_view_3d(c_, cache, cache->ne[0], cache->ne[1], count, cache->nb[1], cache->nb[2],
                          cache->nb[2] * static_cast<std::size_t>(from));
    };
    ggml_build_forward_expand(graph_, ggml_cpy(c_, x, tokens(first_, count_)));
    return ggml_permute(c_, tokens(0, first_ + count_), 0, 2, 1, 3);
  }

  ggml_tensor* layer(int n, ggml_tensor* x) {
    const std::string prefix = "blk." + std::to_string(n) + ".";
    const auto project = [&](const char* name, ggml_tensor* in) {
      return ggml_mul_mat(c_, model_.tensor(prefix + name), in);
    };
    ggml_tensor* in = normed(x, prefix + "attn_norm");
    const auto heads = [&](const char* name, int count) {
      return ggml_reshape_3d(c_, project(name, in), model_.head_dim, count, count_);
    };
    ggml_tensor* q = rotated(heads("attn_q", model_.heads));
    if (n == 0) queries_ = q;
    q = ggml_permute(c_, q, 0, 2, 1, 3);
    ggml_tensor* k = cached(rotated(heads("attn_k", model_.kv_heads)), 2 * n);
    ggml_tensor* v = cached(heads("attn_v", model_.kv_heads), 2 * n + 1);
    const float scale = 1 / std::sqrt(static_cast<float>(model_.head_dim));
    ggml_tensor* mixed = ggml_flash_attn_ext(c_, q, k, v, mask_, scale, 0, 0);
    mixed = ggml_reshape_2d(c_, mixed, mixed->ne[0] * mixed->ne[1], count_);
    x = ggml_add(c_, x, project("attn_output", mixed));
    in = normed(x, prefix + "ffn_norm");
    ggml_tensor* gated = ggml_swiglu_split(c_, project("ffn_gate", in), project("ffn_up", in));
    return ggml_add(c_, x, project("ffn_down", gated));
  }

  void fill_inputs(const ggml_tensor* ids) {
    auto* mask = static_cast<ggml_fp16_t*>(mask_->data);
    for (int row = 0; row < mask_->ne[1]; ++row) {
      for (int column = 0; column < mask_->ne[0]; ++column) {
        *mask++ = ggml_fp32_to_fp16(column <= first_ + row ? 0 : -INFINITY);
      }
    }
    for (int t = 0; t < count_; ++t) {
      static_cast<std::int32_t*>(ids->data)[t] = 1000 + (first_ + t) % 37 * 11;
      static_cast<std::int32_t*>(positions_->data)[t] = first_ + t;
    }
  }

  // Each rope node becomes a graph of its own, and so is timed where it stands.
  void cut_at_ropes() {
    std::size_t work_size = 0;
    for (int n = 0; n < ggml_graph_n_nodes(graph_); ++n) {
      ggml_tensor* node = ggml_graph_node(graph_, n);
      const bool is_rope =
          node->op == GGML_OP_ROPE || node->op == GGML_OP_CUSTOM || node->op == GGML_OP_MAP_CUSTOM2;
      if (pieces_.empty() || is_rope || pieces_.back().is_rope) {
        pieces_.push_back({ggml_new_graph_custom(c_, 64, false), is_rope});
      }
      ggml_graph_add_node(pieces_.back().graph, node);
    }
    for (Piece& piece : pieces_) {
      piece.plan = ggml_graph_plan(piece.graph, 1, pool_.get());
      work_size = std::max(work_size, piece.plan.work_size);
    }
    work_.resize(work_size);
    for (Piece& piece : pieces_) piece.plan.work_data = work_.data();
  }

  const Model& model_;
  int first_, count_;
  Op op_;
  ropekit::GgmlAdapter adapter_;
  std::unique_ptr<ggml_context, decltype(&ggml_free)> context_{
      ggml_init({std::size_t{16} << 20, nullptr, true}), ggml_free};
  ggml_context* c_ = context_.get();
  ggml_cgraph* graph_ = ggml_new_graph_custom(c_, 8192, false);
  std::unique_ptr<ggml_gallocr, decltype(&ggml_gallocr_free)> allocator_{
      ggml_gallocr_new(ggml_backend_cpu_buffer_type()), ggml_gallocr_free};
  ggml_threadpool_params one_thread_ = ggml_threadpool_params_default(1);
  std::unique_ptr<ggml_threadpool, decltype(&ggml_threadpool_free)> pool_{
      ggml_threadpool_new(&one_thread_), ggml_threadpool_free};
  ggml_tensor *positions_{}, *mask_{}, *queries_{};
  std::vector<Piece> pieces_;
  std::vector<std::uint8_t> work_;
};

void require_alike(std::span<const float> theirs, std::span<const float> ours) {
  double gap = 0;
  double size = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    gap += std::pow(ours[i] - theirs[i], 2);
    size += std::pow(theirs[i], 2);
  }
  // ggml's float32 angles drift by 1e-7 radians a position.
  if (!(std::sqrt(gap / size) <= 1e-7 * prompt_tokens)) fail("the two ops rotate differently");
}

struct Contestant {
  Pass pass;
  Seconds least{1e9, 1e9};

  void run(const bench::CacheFlusher* flusher) {
    const Seconds taken = pass.run(flusher);
    least = {std::min(least.all, taken.all), std::min(least.rope, taken.rope)};
  }
  double rest() const { return least.all - least.rope; }
};

void report(const Model& model, const char* name, int first, int count, int rounds,
            const bench::CacheFlusher* flusher = nullptr) {
  Contestant empty{{model, first, count, Op::empty}};
  Contestant theirs{{model, first, count, Op::ggml}};
  Contestant ours{{model, first, count, Op::ropekit}};
  for (int round = 0; round < rounds; ++round) {
    for (Contestant* contestant : {&empty, &theirs, &ours}) contestant->run(flusher);
  }
  require_alike(theirs.pass.queries(), ours.pass.queries());

  // The rest of the graph is the same for both.
  const double rest = std::min(theirs.rest(), ours.rest());
  const auto percent = [&](const Contestant& x) {
    return 100 * x.least.rope / (rest + x.least.rope);
  };
  // Each layer has one node for Q and one for K.
  const auto microseconds = [&](const Contestant& x) {
    return 1e6 * x.least.rope / (2 * model.layers);
  };
  std::printf("| %s | %.4g | %.2f%% | %.2f%% | %.2f | %.2f | %.2f | %.2f | %.2f |\n", name,
              1e3 * rest, percent(theirs), percent(ours), microseconds(empty), microseconds(theirs),
              microseconds(ours), ours.least.rope / theirs.least.rope,
              (ours.least.rope - empty.least.rope) / (theirs.least.rope - empty.least.rope));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: ropekit_in_model MODEL.gguf\n", stderr);
    return 2;
  }
  ggml_cpu_init();
  const Model model(argv[1]);
  std::puts(
      "| Pass | All but RoPE, ms | RoPE's share, ggml's op | RoPE's share, ropekit "
      "| Empty op, µs | ggml's op, µs | ropekit, µs | ropekit / ggml | The same, less the empty op "
      "|");
  std::puts("|---|---|---|---|---|---|---|---|---|");
  report(model, "Prefill of 512 tokens", 0, prompt_tokens, 3);
  report(model, "Decode of the next", prompt_tokens, 1, 100);
  const bench::CacheFlusher flusher;
  report(model, "Decode, caches flushed", prompt_tokens, 1, 10, &flusher);
}
