// Rotations in place, from a plan and from a ready Rotation, for the heads of several models.
// Beside them is a plain loop, which has a ready table and checks nothing.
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

template <class T>
void apply_to(const Tensors<T>& x, const auto&... angles) {
  if (x.q.layout.heads == 0) return ropekit::apply(angles..., x.k).value();
  ropekit::apply(angles..., x.q, x.k).value();
}

template <class T>
void add_from_plan_and_rotation(const Workload& w) {
  add(w.name("ropekit"), w.bytes(), [w] {
    return [plan = *ropekit::make_plan(plain_spec(w)), x = Tensors<T>(Buffer::input, w),
            first = w.first_position] { apply_to(x, plan, Positions::start(first)); };
  });
  add(w.name("ready"), w.bytes(), [w] {
    return [ready = ReadyRotation(w), x = Tensors<T>(Buffer::input, w)] {
      apply_to(x, ready.rotation());
    };
  });
}

template <class T, int Width>
void add_plain(const Workload& w) {
  add(w.name("plain"), w.bytes(), [w] {
    return [table = ready_table<float>(w), x = Tensors<T>(Buffer::input, w)] {
      if (x.q.layout.heads != 0) plain_loop<T, Width>(x.q, table);
      plain_loop<T, Width>(x.k, table);
    };
  });
}

template <Heads Shape>
void add_beside_plain() {
  for (const std::int64_t tokens : {1, 512}) {
    const Workload w = half_pairing<float>(tokens, Shape);
    if (Shape != llama_heads && Shape != smollm_heads) add_from_plan_and_rotation<float>(w);
    add_plain<float, Shape.width>(w);
    add(w.name("angles"), 0,
        [w] { return [ready = ReadyRotation(w)]() mutable { ready.fill(); }; });
  }
}

}  // namespace

void add_shapes() {
  for (const Heads& heads : peer_shapes) {
    for_each_workload(heads,
                      []<class T>(T, const Workload& w) { add_from_plan_and_rotation<T>(w); });
  }
  add_beside_plain<llama_heads>();
  add_beside_plain<smollm_heads>();
  add_beside_plain<Heads{4, 1, 256}>();  // Gemma 3 1B
  add_beside_plain<Heads{0, 2, 128}>();  // Qwen2.5's keys, which ggml rotates alone
  add_plain<ropekit::Float16, llama_heads.width>(half_pairing<ropekit::Float16>(512));
}

}  // namespace bench
