// Rotations out of place, and from a constexpr plan.
#include "tensors.hpp"

namespace bench {
namespace {

using ropekit::Positions;

constexpr ropekit::Plan static_plan =
    ropekit::make_plan(plain_spec(half_pairing<float>(1))).value();

template <class T>
void add_static(const Workload& w) {
  add(w.name("static"), w.bytes(), [=] {
    return [x = Tensors<T>(Buffer::input, w)] {
      ropekit::apply<static_plan>(Positions::start(0), x.q, x.k).value();
    };
  });
}

}  // namespace

void add_rotations() {
  for_each_workload(llama_heads, []<class T>(T, const Workload& w) {
    add(w.name("ropekit-copy"), w.bytes(), [w] {
      return [plan = *ropekit::make_plan(plain_spec(w)), x = Tensors<T>(Buffer::input, w),
              y = Tensors<T>(Buffer::output, w)] {
        ropekit::apply(plan, Positions::start(0), into(x.q, y.q), into(x.k, y.k)).value();
      };
    });
  });
  for (const std::int64_t tokens : {1, 512}) {
    add_static<float>(half_pairing<float>(tokens));
    add_static<ropekit::Float16>(half_pairing<ropekit::Float16>(tokens));
  }
}

}  // namespace bench
