// docs/examples/ggml_op.cpp against ggml's own op, over a grid of parameters, types and strides.
#include <ggml-cpu.h>
#include <ggml.h>

#include <array>
#include <cstdio>
#include <tuple>
#include <vector>

#include "ropekit/interop/c_api.h"
#include "support/checks.hpp"
#include "support/numbers.hpp"

ggml_tensor* rope(ggml_context* context, ggml_tensor* x, ggml_tensor* positions,
                  ropekit_plan* plan);

namespace test {
namespace {

// Older releases have no offset, no switch for truncation, and no bfloat16 in this op.
#ifdef ROPEKIT_NEW_GGML
constexpr bool is_new = true;
#else
constexpr bool is_new = false;
#endif

constexpr int tokens = 5;

enum class Strides { dense, padded, heads_first };

ggml_tensor* make_input(ggml_context* context, ggml_type type, int width, Strides strides) {
  ggml_tensor* const all = ggml_new_tensor_4d(context, type, width + 6, tokens, tokens, 2);
  Random random(1);
  for (int i = 0; i < ggml_nelements(all); ++i) ggml_set_f32_1d(all, i, random.unit());
  const bool swaps = strides == Strides::heads_first;
  ggml_tensor* const view =
      ggml_view_4d(context, all, width, swaps ? tokens : 3, swaps ? 3 : tokens, 2, all->nb[1],
                   all->nb[2], all->nb[3], 0);
  if (swaps) return ggml_permute(context, view, 0, 2, 1, 3);
  return strides == Strides::dense ? ggml_cont(context, view) : view;
}

ggml_tensor* ggml_op(ggml_context* context, ggml_tensor* x, ggml_tensor* positions,
                     ggml_tensor* factors, ropekit_ggml_rope op) {
  ggml_tensor* const out =
      (op.mode & GGML_ROPE_TYPE_MROPE) != 0
          ? (op.backward != 0 ? ggml_rope_multi_back : ggml_rope_multi)(
                context, x, positions, factors, op.n_dims, op.sections, op.mode, op.n_ctx_orig,
                op.freq_base, op.freq_scale, op.ext_factor, op.attn_factor, op.beta_fast,
                op.beta_slow)
          : (op.backward != 0 ? ggml_rope_ext_back : ggml_rope_ext)(
                context, x, positions, factors, op.n_dims, op.mode, op.n_ctx_orig, op.freq_base,
                op.freq_scale, op.ext_factor, op.attn_factor, op.beta_fast, op.beta_slow);
#ifdef ROPEKIT_NEW_GGML
  if (op.n_offs != 0) ggml_rope_set_offset(out, op.n_offs);
  ggml_rope_set_truncate(out, op.no_truncate == 0);
#endif
  return out;
}

// The largest difference between the two ops. `skew` spoils ropekit's base.
double difference(ropekit_ggml_rope op, bool has_factors, ggml_type type, Strides strides,
                  float skew = 1) {
  ggml_context* const context = ggml_init({1 << 20, nullptr, false});
  ggml_tensor* const x = make_input(context, type, op.head_dim, strides);
  const int planes = (op.mode & GGML_ROPE_TYPE_MROPE) != 0 ? 4 : 1;
  ggml_tensor* const positions =
      ggml_new_tensor_1d(context, GGML_TYPE_I32, std::int64_t{planes} * tokens);
  for (int i = 0; i < planes * tokens; ++i) ggml_set_i32_1d(positions, i, i * 37 % 101);
  ggml_tensor* const factors = ggml_new_tensor_1d(context, GGML_TYPE_F32, op.head_dim / 2);
  for (int i = 0; i < op.head_dim / 2; ++i)
    ggml_set_f32_1d(factors, i, 1 + static_cast<float>(i % 7) / 4);
  if (has_factors) op.freq_factors = {factors->data, op.head_dim / 2, ROPEKIT_F32};

  ggml_tensor* const want = ggml_op(context, x, positions, has_factors ? factors : nullptr, op);
  op.freq_base *= skew;
  ropekit_plan* plan = nullptr;
  ropekit_error error{};
  ropekit_ggml_plan(&op, &plan, &error);
  REQUIRE(std::string(error.message).empty());
  ggml_tensor* const got = rope(context, x, positions, plan);
  ggml_cgraph* const graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, want);
  ggml_build_forward_expand(graph, got);
  REQUIRE(ggml_graph_compute_with_ctx(context, graph,
                                      strides == Strides::padded && has_factors ? 2 : 1) ==
          GGML_STATUS_SUCCESS);
  WorstError worst;
  for (int i = 0; i < ggml_nelements(want); ++i)
    worst.add(ggml_get_f32_1d(want, i) - ggml_get_f32_1d(got, i));
  ropekit_free_plan(plan);
  ggml_free(context);
  return worst.value();
}

// The window and the sections.
std::vector<ropekit_ggml_rope> shapes() {
  std::vector<ropekit_ggml_rope> all;
  const auto add = [&](int mode, int head_dim, int n_dims, int n_offs,
                       std::array<int, 4> sections = {}) {
    if (n_offs != 0 && !is_new) return;
    all.push_back({sizeof(ropekit_ggml_rope),
                   head_dim,
                   n_dims,
                   mode,
                   0,
                   1e4,
                   1,
                   0,
                   1,
                   32,
                   1,
                   {sections[0], sections[1], sections[2], sections[3]},
                   {},
                   n_offs,
                   0,
                   0});
  };
  for (const int mode : {GGML_ROPE_TYPE_NORMAL, GGML_ROPE_TYPE_NEOX}) {
    add(mode, 64, 64, 0);
    add(mode, 80, 20, 0);
    add(mode, 80, 32, 48);
  }
  for (const int mode : {GGML_ROPE_TYPE_MROPE, GGML_ROPE_TYPE_IMROPE}) {
    add(mode, 128, 128, 0, {24, 20, 20, 0});
    add(mode, 64, 40, 0, {3, 2, 1, 2});
    add(mode, 64, 32, 16, {0, 5, 6, 0});
  }
  for (const auto& sections :
       {std::array{20, 20, 20, 20}, {3, 4, 5, 6}, {0, 7, 0, 5}, {6, 0, 4, 0}}) {
    add(GGML_ROPE_TYPE_VISION, 80, 40, 0, sections);
  }
  return all;
}

// Each shape with each scaling, forward and backward.
std::vector<ropekit_ggml_rope> ops() {
  struct Scaling {
    int n_ctx_orig;
    float base, scale, ext, attn, fast, slow;
    int no_truncate;
  };
  const Scaling scalings[] = {{0, 1e4F, 1, 0, 1, 0, 0, 0},
                              {0, 5e5F, 0.3F, 0, 1.4F, 32, 1, 0},
                              {4096, 1e4F, 0.25F, 1, 0.9F, 32, 1, 0},
                              {4096, 1.5e5F, 0.03125F, 1, 1, 32, 1, is_new ? 1 : 0},
                              {512, 1e4F, 0.5F, 0.7465F, 1, 16, 2, 0},
                              {0, 1e4F, 1.4245F, 0.7465F, 1.4245F, 1, 1, 0},
                              {4096, 100, 0.25F, 1, 1, 1, 32, 0}};
  std::vector<ropekit_ggml_rope> all;
  for (ropekit_ggml_rope op : shapes()) {
    for (const Scaling& s : scalings) {
      std::tie(op.n_ctx_orig, op.freq_base, op.freq_scale, op.ext_factor, op.attn_factor,
               op.beta_fast, op.beta_slow, op.no_truncate) =
          std::tie(s.n_ctx_orig, s.base, s.scale, s.ext, s.attn, s.fast, s.slow, s.no_truncate);
      for (op.backward = 0; op.backward < 2; ++op.backward) all.push_back(op);
    }
  }
  return all;
}

TEST_CASE("the op is ggml's") {
  // ggml's float32 angles at position 100, and then one step of the type at 2.
  const std::pair<ggml_type, double> types[] = {
      {GGML_TYPE_F32, 2e-4}, {GGML_TYPE_F16, 0x1p-9}, {GGML_TYPE_BF16, 0x1p-6}};
  int count = 0;
  for (const ropekit_ggml_rope& op : ops()) {
    for (const auto& [type, bound] : types) {
      for (int i = 0; i < 6 && (is_new || type != GGML_TYPE_BF16); ++i, ++count) {
        INFO("case " << count << ": mode " << op.mode << ", n_dims " << op.n_dims << ", sections "
                     << op.sections[0] << ", scale " << op.freq_scale << ", type " << type);
        CHECK(difference(op, i % 2 == 0, type, static_cast<Strides>(i / 2)) <= bound);
      }
    }
  }
  std::printf("%d cases\n", count);
  CHECK(difference(ops()[0], false, GGML_TYPE_F32, Strides::dense, 1.001F) > types[0].second);
}

}  // namespace
}  // namespace test
