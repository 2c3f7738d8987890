// The heads of models that CPUs run, beside a plain loop that has a ready table and checks nothing.
#include <sstream>

#include "tensors.hpp"

namespace bench {
namespace {

using ropekit::Positions;
using ropekit::detail::Floats;

// Half pairing. Each token's row of the table is its cos, then its sin.
template <class T, int Width>
[[gnu::noinline]] void plain_loop(ropekit::View<T> x, const float* row) {
  using namespace ropekit::detail;  // NOLINT(google-build-using-namespace)
  constexpr ropekit::DType type = ropekit::dtype_of<T>;
  constexpr int pairs = Width / 2;
  for (std::int64_t t = 0; t < x.layout.tokens; ++t, row += Width) {
    for (std::int64_t h = 0; h < x.layout.heads; ++h, x.data += Width) {
#pragma GCC unroll 16
      for (int i = 0; i < pairs; i += lanes) {
        const Floats a = unfused(load<type>(x.data, i));
        const Floats b = unfused(load<type>(x.data, pairs + i));
        const Floats cos = unfused(Floats::load_unaligned(row + i));
        const Floats sin = unfused(Floats::load_unaligned(row + pairs + i));
        store<type>(x.data, i, mul_sub(a, cos, b * sin));
        store<type>(x.data, pairs + i, mul_add(b, cos, a * sin));
      }
    }
  }
}

template <class T, int Width>
struct Shape {
  ropekit::Plan plan;
  ropekit::View<T> q, k;
  float* table;
  ropekit::Rotation rotation;

  Shape(const Workload& w, std::int64_t own_q_heads, std::int64_t own_k_heads)
      : plan(*ropekit::make_plan(plain_spec(w.pairing, Width))),
        table(static_cast<float*>(buffer(1, ropekit::DType::f32, w.tokens * Width))) {
    const std::int64_t head = w.tokens * Width;
    auto* data = static_cast<T*>(buffer(0, w.dtype, (own_q_heads + own_k_heads) * head));
    q = ropekit::thd(data, w.tokens, own_q_heads, Width);
    k = ropekit::thd(data + own_q_heads * head, w.tokens, own_k_heads, Width);
    fill_table();
  }

  void fill_table() {
    const std::span storage(table, static_cast<std::size_t>(k.layout.tokens) * Width);
    rotation = *make_rotation(plan, Positions::start(100'000), 1, k.layout.tokens, storage);
  }

  void apply(const auto&... angles) const {
    if (q.layout.heads == 0) return ropekit::apply(angles..., k).value();
    ropekit::apply(angles..., q, k).value();
  }
};

template <class T, int Width>
void add_shape(const Workload& w, std::int64_t q_count, std::int64_t k_count) {
  using S = Shape<T, Width>;
  const std::string shape =
      (std::ostringstream() << '-' << q_count << '+' << k_count << 'x' << Width).str();
  const auto add_step = [&](const std::string& name, auto step) {
    add(name, w.tokens * (q_count + k_count) * Width * std::int64_t{sizeof(T)},
        [=] { return [x = S(w, q_count, k_count), step]() mutable { step(x); }; });
  };
  add_step(w.name("ropekit" + shape), [](S& x) { x.apply(x.plan, Positions::start(100'000)); });
  add_step(w.name("ready" + shape), [](S& x) { x.apply(x.rotation); });
  if (w.pairing != ropekit::Pairing::half) return;
  add_step(w.short_name("plain" + shape), [](S& x) {
    if (x.q.layout.heads != 0) plain_loop<T, Width>(x.q, x.table);
    plain_loop<T, Width>(x.k, x.table);
  });
  add_step(w.short_name("angles" + shape), [](S& x) { x.fill_table(); });
}

}  // namespace

void add_shapes() {
  constexpr std::int64_t counts[] = {1, 512};
  for_each_workload<float, ropekit::Float16>(counts, []<class T>(T, const Workload& w) {
    add_shape<T, head_dim>(w, q_heads, k_heads);
    add_shape<T, 64>(w, 9, 3);   // SmolLM2
    add_shape<T, 256>(w, 4, 1);  // Gemma 3 1B
    add_shape<T, 128>(w, 0, 2);  // Qwen2.5's keys, which ggml rotates alone
  });
}

}  // namespace bench
