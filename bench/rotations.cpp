// The headline cases, and the other ways in.
#include <vector>

#include "tensors.hpp"

namespace bench {
namespace {

using ropekit::Pairing;
using ropekit::Positions;

template <Pairing P, int Width>
constexpr ropekit::Plan static_plan = ropekit::make_plan(plain_spec(P, Width)).value();

template <class T, Pairing P, int Width>
void add_static(const std::string& suffix, const Workload& w) {
  if (w.pairing != P) return;
  add(w.name("static" + suffix), w.bytes() / head_dim * Width, [=] {
    return [x = Tensors<T>(0, w.tokens, Width), first = w.first_position] {
      ropekit::apply<static_plan<P, Width>>(Positions::start(first), x.q, x.k).value();
    };
  });
}

template <class T, int Width>
void add_width(const Workload& w) {
  const std::string suffix = "-d" + std::to_string(Width);
  if (Width != head_dim) add_in_place<T>("ropekit" + suffix, w, plain_spec(w.pairing, Width));
  add_static<T, Pairing::half, Width>(suffix, w);
  add_static<T, Pairing::adjacent, Width>(suffix, w);
}

}  // namespace

void add_rotations() {
  using ropekit::BFloat16;
  using ropekit::Float16;
  for_each_workload<float, Float16, BFloat16>(token_counts, []<class T>(T, const Workload& w) {
    add_in_place<T>("ropekit", w, plain_spec(w.pairing));
    add(w.name("ropekit-copy"), w.bytes(), [w] {
      return [plan = *ropekit::make_plan(plain_spec(w.pairing)), x = Tensors<T>(0, w.tokens),
              y = Tensors<T>(1, w.tokens)] {
        ropekit::apply(plan, Positions::start(0), into(x.q, y.q), into(x.k, y.k)).value();
      };
    });
  });

  constexpr std::int64_t counts[] = {1, 512};
  for_each_workload<float, Float16>(counts, []<class T>(T, const Workload& w) {
    add_width<T, 64>(w);
    add_width<T, 128>(w);
    add_width<T, 256>(w);
    add_in_place<T>("ropekit-d80", w, plain_spec(w.pairing, 80));
    add_in_place<T>("ropekit-d96", w, plain_spec(w.pairing, 96));
    add(w.name("ropekit-rotation"), w.bytes(), [w] {
      const ropekit::Plan plan = *ropekit::make_plan(plain_spec(w.pairing));
      std::vector<float> storage(rotation_floats_per_token(plan) *
                                 static_cast<std::size_t>(w.tokens));
      const auto rotation = *make_rotation(plan, Positions::start(0), 1, w.tokens, storage);
      return [rotation, kept = std::move(storage), x = Tensors<T>(0, w.tokens)] {
        ropekit::apply(rotation, x.q, x.k).value();
      };
    });
  });
}

}  // namespace bench
