// The ggml adapter against ggml's own op, and against a formula in long double.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <ggml.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "ropekit/interop/ggml_adapter.hpp"
#include "ropekit/ropekit.hpp"
#include "support/checks.hpp"
#include "support/numbers.hpp"
#include "support/worst.hpp"

void use_ropekit(ggml_cgraph* graph, bool is_k_shift);

namespace test {
namespace {

using ropekit::GgmlAdapter;
using ropekit::GgmlUse;
using Op = ropekit_ggml_rope;
using Values = std::vector<float>;

// Older releases have no offset, no switch for truncation, and no bfloat16 in this op.
#ifdef ROPEKIT_NEW_GGML
constexpr bool is_new = true;
#else
constexpr bool is_new = false;
#endif

constexpr int tokens = 5;
// ggml's float32 angles are this far off at position 100.
constexpr double ggml_error = 2e-4;

constexpr Op plain{sizeof(Op), 64, 64, GGML_ROPE_TYPE_NEOX, 0, 1e4, 1, 0, 1, 32, 1, {}, {},
                   0,          0,  0};
constexpr Op yarn{sizeof(Op), 64, 64, GGML_ROPE_TYPE_NEOX, 4096, 1e4, 0.25, 1, 1, 32, 1, {}, {},
                  0,          0,  0};

class Context {
 public:
  explicit Context(bool no_alloc = false)
      : owned_(ggml_init({1 << 21, nullptr, no_alloc}), ggml_free) {}
  operator ggml_context*() const { return owned_.get(); }

 private:
  std::unique_ptr<ggml_context, decltype(&ggml_free)> owned_;
};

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

ggml_tensor* randomised(ggml_tensor* x) {
  Random random(2);
  for (int i = 0; i < ggml_nelements(x); ++i) ggml_set_f32_1d(x, i, random.unit());
  return x;
}

ggml_tensor* make_keys(ggml_context* context, ggml_type type = GGML_TYPE_F32, int width = 64) {
  return randomised(ggml_new_tensor_3d(context, type, width, 3, tokens));
}

int planes_of(const Op& op) { return (op.mode & GGML_ROPE_TYPE_MROPE) != 0 ? 4 : 1; }

// They lie from 0 to 100, and each token is then moved by `delta` times its number plus one.
ggml_tensor* make_positions(ggml_context* context, int planes = 1, int delta = 0) {
  ggml_tensor* const positions =
      ggml_new_tensor_1d(context, GGML_TYPE_I32, std::int64_t{planes} * tokens);
  for (int i = 0; i < planes * tokens; ++i) {
    ggml_set_i32_1d(positions, i, i * 37 % 101 + delta * (i % tokens + 1));
  }
  return positions;
}

ggml_tensor* make_deltas(ggml_context* context, int delta) {
  ggml_tensor* const deltas = ggml_new_tensor_1d(context, GGML_TYPE_I32, tokens);
  for (int t = 0; t < tokens; ++t) ggml_set_i32_1d(deltas, t, delta * (t + 1));
  return deltas;
}

ggml_tensor* make_factors(ggml_context* context, int count) {
  ggml_tensor* const factors = ggml_new_tensor_1d(context, GGML_TYPE_F32, count);
  for (int i = 0; i < count; ++i) ggml_set_f32_1d(factors, i, 1 + static_cast<float>(i % 7) / 4);
  return factors;
}

// ggml has no backward op in place.
ggml_tensor* rope(ggml_context* context, ggml_tensor* x, ggml_tensor* positions, Op op,
                  ggml_tensor* factors = nullptr, bool in_place = false) {
  const auto forward = in_place ? ggml_rope_ext_inplace : ggml_rope_ext;
  const auto forward_multi = in_place ? ggml_rope_multi_inplace : ggml_rope_multi;
  ggml_tensor* const out =
      planes_of(op) == 4
          ? (op.backward != 0 ? ggml_rope_multi_back : forward_multi)(
                context, x, positions, factors, op.n_dims, op.sections, op.mode, op.n_ctx_orig,
                op.freq_base, op.freq_scale, op.ext_factor, op.attn_factor, op.beta_fast,
                op.beta_slow)
          : (op.backward != 0 ? ggml_rope_ext_back : forward)(
                context, x, positions, factors, op.n_dims, op.mode, op.n_ctx_orig, op.freq_base,
                op.freq_scale, op.ext_factor, op.attn_factor, op.beta_fast, op.beta_slow);
#ifdef ROPEKIT_NEW_GGML
  if (op.n_offs != 0) ggml_rope_set_offset(out, op.n_offs);
  ggml_rope_set_truncate(out, op.no_truncate == 0);
#endif
  return out;
}

ggml_cgraph* graph_of(ggml_context* context, ggml_tensor* node) {
  ggml_cgraph* const graph = ggml_new_graph_custom(context, 64, false);
  ggml_build_forward_expand(graph, node);
  return graph;
}

void compute(ggml_context* context, ggml_cgraph* graph, int threads = 1) {
  REQUIRE(ggml_graph_compute_with_ctx(context, graph, threads) == GGML_STATUS_SUCCESS);
}

Values values_of(const ggml_tensor* x) {
  Values values;
  for (int i = 0; i < ggml_nelements(x); ++i) values.push_back(ggml_get_f32_1d(x, i));
  return values;
}

Values by_ggml(ggml_context* context, ggml_tensor* node) {
  compute(context, graph_of(context, node));
  return values_of(node);
}

Values by_adapter(ggml_context* context, ggml_tensor* node, GgmlAdapter& adapter, int threads = 1) {
  ggml_cgraph* const graph = graph_of(context, node);
  REQUIRE(std::string(adapter.replace(graph, GgmlUse::rotate).message).empty());
  REQUIRE(node->op == GGML_OP_CUSTOM);
  compute(context, graph, threads);
  return values_of(node);
}

double distance(const Values& a, const Values& b) {
  REQUIRE(a.size() == b.size());
  WorstError worst;
  for (std::size_t i = 0; i < a.size(); ++i) worst.add(a[i] - b[i]);
  return worst.value();
}

// The largest difference between the two ops. `skew` spoils ropekit's base.
double difference(GgmlAdapter& adapter, Op op, bool has_factors, ggml_type type, Strides strides,
                  bool in_place, float skew = 1) {
  const Context context;
  ggml_tensor* const x = make_input(context, type, op.head_dim, strides);
  ggml_tensor* const positions = make_positions(context, planes_of(op));
  ggml_tensor* const factors = has_factors ? make_factors(context, op.head_dim / 2) : nullptr;
  const Values want = by_ggml(context, rope(context, x, positions, op, factors));
  op.freq_base *= skew;
  const int threads = strides == Strides::padded && has_factors ? 2 : 1;
  return distance(want, by_adapter(context, rope(context, x, positions, op, factors, in_place),
                                   adapter, threads));
}

// The window and the sections.
std::vector<Op> shapes() {
  std::vector<Op> all;
  const auto add = [&](int mode, int head_dim, int n_dims, int n_offs,
                       std::array<int, 4> sections = {}) {
    if (n_offs != 0 && !is_new) return;
    all.push_back({sizeof(Op),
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
std::vector<Op> ops() {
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
  std::vector<Op> all;
  for (Op op : shapes()) {
    for (const Scaling& s : scalings) {
      std::tie(op.n_ctx_orig, op.freq_base, op.freq_scale, op.ext_factor, op.attn_factor,
               op.beta_fast, op.beta_slow, op.no_truncate) =
          std::tie(s.n_ctx_orig, s.base, s.scale, s.ext, s.attn, s.fast, s.slow, s.no_truncate);
      for (op.backward = 0; op.backward < 2; ++op.backward) all.push_back(op);
    }
  }
  return all;
}

// One adapter serves all cases, so a plan that is found under the wrong key fails too.
TEST_CASE("the op is ggml's") {
  // The narrow types may differ by one step at 2.
  const std::pair<ggml_type, double> types[] = {
      {GGML_TYPE_F32, ggml_error}, {GGML_TYPE_F16, 0x1p-9}, {GGML_TYPE_BF16, 0x1p-6}};
  GgmlAdapter adapter;
  int count = 0;
  for (const Op& op : ops()) {
    for (const auto& [type, bound] : types) {
      if (type == GGML_TYPE_BF16 && !is_new) continue;
      for (int i = 0; i < (op.backward != 0 ? 6 : 12); ++i, ++count) {
        INFO("case " << count << ": mode " << op.mode << ", n_dims " << op.n_dims << ", sections "
                     << op.sections[0] << ", scale " << op.freq_scale << ", type " << type);
        CHECK(difference(adapter, op, i % 2 == 0, type, static_cast<Strides>(i / 2 % 3), i >= 6) <=
              bound);
      }
    }
  }
  std::printf("%d cases\n", count);
  CHECK(difference(adapter, plain, false, GGML_TYPE_F32, Strides::dense, false, 1.001F) >
        ggml_error);
}

TEST_CASE("far and negative positions have exact angles, on more threads than tokens") {
  const Context context;
  GgmlAdapter adapter;
  ggml_tensor* const x = make_keys(context);
  ggml_tensor* const positions = make_positions(context);
  const int far[tokens] = {-1, -70'000, 131'071, 1'000'003, 16'777'217};
  std::memcpy(positions->data, far, sizeof far);
  const Values in = values_of(x);
  const Values got = by_adapter(context, rope(context, x, positions, plain), adapter, tokens + 1);
  WorstError worst;
  for (std::size_t i = 0; i < in.size(); ++i) {
    const int position = far[i / 64 / 3];
    const long double angle = position * std::pow(1e4L, -static_cast<long double>(i % 32) / 32);
    const float partner = i % 64 < 32 ? -in[i + 32] : in[i - 32];
    worst.add(got[i] - (in[i] * std::cos(angle) + partner * std::sin(angle)));
  }
  CHECK(worst.value() <= 0x1p-21);
}

enum class Engine { ggml, ropekit };

// The K-shift as llama.cpp builds it. Sections give way to NEOX. A quantised cache goes through
// float32, and any other is rotated in place, in a view of the rotary dims alone. A backward op
// has no form in place, so it goes through float32 too.
void shift_cache(ggml_context* context, ggml_tensor* cache, int delta, Op op, Engine engine,
                 ggml_tensor* factors = nullptr) {
  ggml_tensor* const deltas = make_deltas(context, delta);
  if (planes_of(op) == 4) op.mode = GGML_ROPE_TYPE_NEOX;
  ggml_tensor* node = nullptr;
  if (ggml_is_quantized(cache->type) || op.backward != 0) {
    ggml_tensor* const wide = ggml_cast(context, cache, GGML_TYPE_F32);
    node = ggml_cpy(context, rope(context, wide, deltas, op, factors), cache);
  } else {
    ggml_tensor* const window =
        ggml_view_3d(context, cache, op.n_dims, cache->ne[1], cache->ne[2], cache->nb[1],
                     cache->nb[2], ggml_row_size(cache->type, op.n_offs));
    op.n_offs = 0;
    node = rope(context, window, deltas, op, factors, true);
  }
  ggml_cgraph* const graph = graph_of(context, node);
  if (engine == Engine::ropekit) use_ropekit(graph, true);
  compute(context, graph, 2);
}

Values dequantised(ggml_context* context, ggml_tensor* x) {
  return by_ggml(context, ggml_cast(context, x, GGML_TYPE_F32));
}

// Returns a copy in another type that depends on no node, as a cache does not.
ggml_tensor* cache_of(ggml_context* context, ggml_tensor* x, ggml_type type) {
  ggml_tensor* const cache = ggml_new_tensor(context, type, GGML_MAX_DIMS, x->ne);
  compute(context, graph_of(context, ggml_cpy(context, x, cache)));
  return cache;
}

// What one store can move a pair whose norm is at most 2. q8_0 has 127 steps and a float16 scale.
constexpr std::pair<ggml_type, double> cache_types[] = {{GGML_TYPE_F32, 0x1p-21},
                                                        {GGML_TYPE_F16, 0x1p-10},
                                                        {GGML_TYPE_BF16, 0x1p-7},
                                                        {GGML_TYPE_Q8_0, 0.0125}};

TEST_CASE("seven shifts of a YaRN cache that sum to nothing leave it unchanged") {
  for (const auto& [type, rounding] : cache_types) {
    INFO("type " << type);
    const auto change = [stored = type](Engine engine) {
      const Context context;
      ggml_tensor* const keys = rope(context, make_keys(context), make_positions(context), yarn);
      ggml_tensor* const cache = cache_of(context, keys, stored);
      const Values before = dequantised(context, cache);
      for (const int delta : {5, -3, 1100, -7, 2, -1093, -4}) {
        shift_cache(context, cache, delta, yarn, engine);
      }
      return distance(before, dequantised(context, cache));
    };
    CHECK(change(Engine::ropekit) <= 7 * rounding);
    // ggml's op applies the gain of 1.14 each time, which makes the keys 2.5 times as large.
    if (is_new || type != GGML_TYPE_BF16) CHECK(change(Engine::ggml) > 1);
  }
}

TEST_CASE("a shifted key is the key rotated at its new position") {
  int count = 0;
  for (const Op& op : ops()) {
    // A vision tower has no cache.
    if (op.mode == GGML_ROPE_TYPE_VISION) continue;
    for (const auto& [type, rounding] : cache_types) {
      if (op.head_dim % ggml_blck_size(type) != 0) continue;
      INFO("mode " << op.mode << ", n_dims " << op.n_dims << ", n_offs " << op.n_offs << ", scale "
                   << op.freq_scale << ", type " << type);
      const Context context;
      ggml_tensor* const x = make_keys(context, GGML_TYPE_F32, op.head_dim);
      ggml_tensor* const factors =
          ++count % 3 == 0 ? make_factors(context, op.n_dims / 2) : nullptr;
      const auto keys_at = [&](int delta) {
        return rope(context, x, make_positions(context, planes_of(op), delta), op, factors);
      };
      ggml_tensor* const cache = cache_of(context, keys_at(3), type);
      shift_cache(context, cache, -3, op, Engine::ropekit, factors);
      CHECK(distance(by_ggml(context, keys_at(0)), dequantised(context, cache)) <=
            2 * (ggml_error + rounding));
    }
  }
}

TEST_CASE("a shift of a narrow view touches no other dim") {
  const Context context;
  Op op = yarn;
  std::tie(op.n_dims, op.n_offs) = std::pair(16, 32);
  ggml_tensor* const cache = make_keys(context, GGML_TYPE_F16);
  const Values before = values_of(cache);
  shift_cache(context, cache, 9, op, Engine::ropekit);
  Values after = values_of(cache);
  CHECK(distance(before, after) > 0.5);
  for (std::size_t i = 0; i < after.size(); ++i) {
    if (i % 64 >= 32 && i % 64 < 48) after[i] = before[i];
  }
  CHECK(distance(before, after) == 0);
}

TEST_CASE("equal parameters share a plan, and each other value makes one") {
  GgmlAdapter adapter;
  Op base = yarn;
  std::tie(base.mode, base.n_dims) = std::pair(GGML_ROPE_TYPE_MROPE, 32);
  std::ranges::fill(base.sections, 4);
  std::vector<Op> all{base};
  const auto other = [&]() -> Op& { return all.emplace_back(base); };
  for (float Op::*field : {&Op::freq_base, &Op::freq_scale, &Op::ext_factor, &Op::attn_factor,
                           &Op::beta_fast, &Op::beta_slow}) {
    other().*field *= 0.5F;
  }
  for (int Op::*field : {&Op::head_dim, &Op::n_dims, &Op::n_ctx_orig}) other().*field /= 2;
  for (const int i : {0, 1, 2, 3}) other().sections[i] = 2;
  other().mode = GGML_ROPE_TYPE_IMROPE;
  other().backward = 1;
  if (is_new) other().n_offs = 8;
  if (is_new) other().no_truncate = 1;
  for (const bool is_again : {false, true}) {
    for (std::size_t i = 0; i < all.size(); ++i) {
      INFO("op " << i);
      CHECK(difference(adapter, all[i], false, GGML_TYPE_F32, Strides::dense, false) <= ggml_error);
      CHECK(adapter.plan_count() == (is_again ? all.size() : i + 1));
    }
  }
}

TEST_CASE("freq_factors are read at each run, and found by their values") {
  const Context context;
  GgmlAdapter adapter;
  ggml_tensor* const x = make_keys(context);
  ggml_tensor* const positions = make_positions(context);
  ggml_tensor* const factors = make_factors(context, 33);
  ggml_tensor* const node = rope(context, x, positions, plain, factors);
  ggml_cgraph* const graph = graph_of(context, node);
  void* const data = std::exchange(factors->data, nullptr);
  REQUIRE(adapter.replace(graph, GgmlUse::rotate).code == ROPEKIT_OK);
  factors->data = data;

  // One plan is that without factors. No pair reads factor 32.
  const std::tuple<int, float, std::size_t> steps[] = {
      {0, 1, 2}, {0, 3, 3}, {0, 1, 3}, {31, 0.125F, 4}, {32, 9, 4}};
  for (const auto& [index, value, plans] : steps) {
    ggml_set_f32_1d(factors, index, value);
    compute(context, graph, 3);
    CHECK(distance(values_of(node),
                   by_ggml(context, rope(context, x, positions, plain, factors))) <= ggml_error);
    CHECK(adapter.plan_count() == plans);
  }
  by_adapter(context, rope(context, x, positions, plain, make_factors(context, 32)), adapter);
  CHECK(adapter.plan_count() == 4);
}

TEST_CASE("threads that build and run their own graphs share an adapter") {
  GgmlAdapter adapter;
  const auto run = [&](int round, Engine engine) {
    const Context context;
    Op op = yarn;
    op.freq_base += static_cast<float>(1000 * (round % 8));
    ggml_tensor* const node =
        rope(context, make_keys(context), make_positions(context), op, make_factors(context, 32));
    // Catch2's assertions are for one thread, so a failure gives no values.
    if (engine == Engine::ropekit && adapter.replace(node, GgmlUse::rotate).code != 0)
      return Values();
    ggml_graph_compute_with_ctx(context, graph_of(context, node), 1);
    return values_of(node);
  };
  std::array<std::array<Values, 24>, 4> got;
  std::vector<std::thread> threads;
  threads.reserve(got.size());
  ggml_cpu_init();
  for (auto& own : got) {
    threads.emplace_back([&] {
      int round = 0;
      for (Values& values : own) values = run(round++, Engine::ropekit);
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const auto& own : got) {
    int round = 0;
    for (const Values& values : own)
      CHECK(distance(values, run(round++, Engine::ggml)) <= ggml_error);
  }
  CHECK(adapter.plan_count() == 16);
}

TEST_CASE("ggml's allocator may give a node the memory of its input") {
  const Context inputs;
  ggml_tensor* const x = make_keys(inputs);
  ggml_tensor* const positions = make_positions(inputs);
  const Values want = by_ggml(inputs, rope(inputs, ggml_scale(inputs, x, 0.5), positions, yarn));
  for (const bool replaces_first : {true, false}) {
    const Context context(true);
    ggml_tensor* const node = rope(context, ggml_scale(context, x, 0.5), positions, yarn);
    ggml_cgraph* const graph = graph_of(context, node);
    const std::unique_ptr<ggml_gallocr, decltype(&ggml_gallocr_free)> allocator(
        ggml_gallocr_new(ggml_backend_cpu_buffer_type()), ggml_gallocr_free);
    if (replaces_first) use_ropekit(graph, false);
    REQUIRE(ggml_gallocr_alloc_graph(allocator.get(), graph));
    if (!replaces_first) {
      REQUIRE(node->data == node->src[0]->data);
      use_ropekit(graph, false);
    }
    REQUIRE(node->op == GGML_OP_CUSTOM);
    compute(inputs, graph, 2);
    CHECK(distance(want, values_of(node)) <= ggml_error);
  }
}

TEST_CASE("an empty tensor is accepted, and nothing is written") {
  const Context context;
  GgmlAdapter adapter;
  ggml_tensor* const all = make_keys(context);
  const Values before = values_of(all);
  for (const auto& [heads, count, batch] : {std::array{0, tokens, 1}, {3, 0, 2}, {3, tokens, 0}}) {
    ggml_tensor* const x = ggml_view_4d(context, all, 64, heads, count, batch, all->nb[1],
                                        all->nb[1] * static_cast<std::size_t>(heads), 0, 0);
    ggml_tensor* const positions = ggml_view_1d(context, make_positions(context), count, 0);
    by_adapter(context, rope(context, x, positions, yarn, nullptr, true), adapter);
    CHECK(distance(before, values_of(all)) == 0);
  }
}

TEST_CASE("a node that cannot be run is an error, which leaves the graph as it was") {
  const Context context;
  GgmlAdapter adapter;
  ggml_tensor* const x = make_keys(context);
  ggml_tensor* const positions = make_positions(context);
  const auto refuses = [&](ggml_tensor* node, const char* words, GgmlUse use = GgmlUse::rotate) {
    ggml_tensor* const sound = rope(context, x, positions, plain);
    ggml_cgraph* const graph = graph_of(context, sound);
    ggml_build_forward_expand(graph, ggml_set_name(node, "Kcur-3"));
    const ropekit_error error = adapter.replace(graph, use);
    const std::string message = error.message;
    INFO(message << "; expected " << words);
    CHECK((error.code != ROPEKIT_OK && message.starts_with("node 'Kcur-3': ")));
    CHECK(message.find(words) != std::string::npos);
    CHECK((sound->op == GGML_OP_ROPE && node->op == GGML_OP_ROPE));
  };
  Op op = plain;
  op.n_dims = 63;
  refuses(rope(context, x, positions, op), "n_dims is 63");
  op = plain;
  op.freq_base = NAN;
  refuses(rope(context, x, positions, op), "freq_base");

  refuses(rope(context, cache_of(context, x, GGML_TYPE_Q8_0), positions, plain),
          "cast a quantised");
  for (const std::size_t stride : {std::size_t{0}, std::size_t{258}}) {
    refuses(rope(context, ggml_view_3d(context, x, 64, 2, tokens, stride, x->nb[2], 0), positions,
                 plain),
            "strides");
  }
  ggml_tensor* const square = ggml_new_tensor_3d(context, GGML_TYPE_F32, 64, 64, tokens);
  refuses(rope(context, ggml_transpose(context, square), positions, plain), "contiguous");

  op = plain;
  std::ranges::fill(op.sections, 8);
  op.mode = GGML_ROPE_TYPE_MROPE;
  refuses(rope(context, x, make_positions(context, 4), op), "NEOX mode", GgmlUse::shift);
  std::tie(op.mode, op.n_dims) = std::pair(GGML_ROPE_TYPE_VISION, 32);
  refuses(rope(context, x, make_positions(context, 4), op, make_factors(context, 31)), "each pair");

  // These stand for a later ggml that gives a meaning to an idle word, or to another input.
  for (const int word : {0, 3, 11, 15}) {
    if (word == 15 && is_new) continue;
    op = plain;
    op.n_dims = 32;
    ggml_tensor* const node = rope(context, x, positions, op);
    node->op_params[word] = word == 3 && !is_new ? 1 : 2;
    refuses(node, "layout");
  }
  ggml_tensor* const node = rope(context, x, positions, plain);
  node->src[3] = x;
  refuses(node, "an input beyond");
  CHECK(adapter.replace(x, GgmlUse::rotate).code == ROPEKIT_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace test
