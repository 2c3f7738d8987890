// The headline cases, and the other entry points.
#include "tensors.hpp"

namespace bench {
namespace {

using ropekit::Pairing;
using ropekit::Positions;

template <Pairing P>
constexpr ropekit::Plan static_plan = ropekit::make_plan(plain_spec(P)).value();

template <class T, Pairing P>
void add_static(const Workload& w) {
  if (w.pairing != P) return;
  add(w.name("static"), w.bytes(), [=] {
    return [x = Tensors<T>(0, w.tokens)] {
      ropekit::apply<static_plan<P>>(Positions::start(0), x.q, x.k).value();
    };
  });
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
    add_static<T, Pairing::half>(w);
    add_static<T, Pairing::adjacent>(w);
    add_in_place<T>("ropekit-d80", w, plain_spec(w.pairing, 80));
    add_in_place<T>("ropekit-d96", w, plain_spec(w.pairing, 96));
  });
}

}  // namespace bench
