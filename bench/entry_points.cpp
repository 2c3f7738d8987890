// One token through the headers, through ropekit::dispatch and through the C library.
#include <memory>

#include "agreement.hpp"
#include "ropekit/dispatch.hpp"
#include "ropekit/interop/c_api.h"
#include "tensors.hpp"

namespace bench {
namespace {

void require_ok(std::int32_t code) {
  if (code != ROPEKIT_OK) std::abort();
}

// Calls a C function that makes an object, and owns the object.
template <class T>
std::shared_ptr<T> owned(auto make, void (*release)(T*), const auto&... arguments) {
  T* object = nullptr;
  require_ok(make(arguments..., &object, nullptr));
  return {object, release};
}

// The arguments of one call, for C++ and for C.
template <class T>
struct Call {
  ropekit::Plan plan;
  ropekit::Positions positions;
  Tensors<T> x;
  std::shared_ptr<ropekit_plan> c_plan;
  ropekit_angles angles{};
  ropekit_tensor tensors[2]{};

  explicit Call(const Workload& w)
      : plan(*ropekit::make_plan(plain_spec(w))),
        positions(ropekit::Positions::start(w.first_position)),
        x(Buffer::input, w) {
    ropekit_spec spec{};
    spec.size = sizeof spec;
    spec.head_dim = w.heads.width;
    spec.theta = theta;
    spec.pairing = ROPEKIT_HALF;
    c_plan = owned(ropekit_make_plan, ropekit_free_plan, &spec);
    angles.size = sizeof angles;
    angles.plan = c_plan.get();
    angles.start = w.first_position;
    tensors[0] = c_tensor(x.q);
    tensors[1] = c_tensor(x.k);
  }

  static ropekit_tensor c_tensor(const ropekit::View<T>& view) {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, ropekit::BFloat16>);
    const std::int32_t dtype = std::is_same_v<T, float> ? ROPEKIT_F32 : ROPEKIT_BF16;
    const auto& [batch, tokens, heads, width, batch_stride, token_stride, head_stride] =
        view.layout;
    ropekit_tensor tensor{};
    tensor.size = sizeof tensor;
    tensor.in = {view.data, dtype,        batch,        tokens,     heads,
                 width,     batch_stride, token_stride, head_stride};
    return tensor;
  }
};

// Registers and checks the ways to make one call.
template <class T>
class EntryPoints {
 public:
  explicit EntryPoints(const Heads& heads) : w_(half_pairing<T>(1, heads)) {
    w_.first_position = 1000;  // at position 0, doing nothing would pass the check
  }

  // `bind` takes a Call and returns the step to time. The first one added gives the right values.
  void add(const std::string& who, const auto& bind) {
    const auto prepare = [w = w_, bind] {
      auto call = std::make_shared<const Call<T>>(w);
      return [step = bind(*call), call] { step(); };
    };
    bench::add(w_.name("entry-" + who), w_.bytes(), prepare);

    const Call<T> call(w_);
    bind(call)();
    const std::vector<double> values = values_of(call.x.q.data, w_.dtype, w_.elements());
    if (expected_.empty()) expected_ = values;
    // Kernels with and without FMA may differ in the last bit.
    const Tolerance last_bit{.absolute = 1e-6, .relative = sizeof(T) == 2 ? 0x1p-7 : 0};
    all_agree_ = matches_ropekit(w_.name(who), values, expected_, last_bit) && all_agree_;
  }

  bool all_agree() const { return all_agree_; }

 private:
  Workload w_;
  std::vector<double> expected_;
  bool all_agree_ = true;
};

template <class T>
bool add_entry_points_for(const Heads& heads) {
  EntryPoints<T> entries(heads);
  entries.add("headers", [](const Call<T>& c) {
    return [&c] { ropekit::apply(c.plan, c.positions, c.x.q, c.x.k).value(); };
  });
  entries.add("dispatch", [](const Call<T>& c) {
    return [&c] { ropekit::dispatch::apply(c.plan, c.positions, c.x.q, c.x.k).value(); };
  });
  entries.add("c", [](const Call<T>& c) {
    return [&c] { require_ok(ropekit_run(&c.angles, c.tensors, 2, 0, 1, nullptr)); };
  });
  entries.add("c_prepared", [](const Call<T>& c) {
    return [call = owned(ropekit_prepare, ropekit_free_call, &c.angles, c.tensors, 2)] {
      require_ok(ropekit_run_prepared(call.get(), 0, 1, nullptr));
    };
  });
  return entries.all_agree();
}

}  // namespace

bool add_entry_points() {
  bool all_agree = true;
  for (const Heads& heads : peer_shapes) {
    all_agree = add_entry_points_for<float>(heads) && all_agree;
    all_agree = add_entry_points_for<ropekit::BFloat16>(heads) && all_agree;
  }
  return all_agree;
}

}  // namespace bench
