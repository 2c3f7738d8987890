// Schemes, positions, layouts and threads, each to be read against the plain case.
#include <atomic>
#include <memory>
#include <numeric>
#include <thread>
#include <vector>

#include "ropekit/dispatch.hpp"
#include "tensors.hpp"

namespace bench {
namespace {

using ropekit::Positions;

// A second thread that spins between steps, as an engine's pool does.
class TwoThreads {
 public:
  explicit TwoThreads(std::function<void(ropekit::Part)> work)
      : work_(std::move(work)), worker_([this](const std::stop_token& stop) {
          while (!stop.stop_requested()) {
            if (!pending_) continue;
            work_({1, 2});
            pending_ = false;
          }
        }) {}

  void operator()() {
    pending_ = true;
    work_({0, 2});
    while (pending_) {
    }
  }

 private:
  std::function<void(ropekit::Part)> work_;
  alignas(64) std::atomic<bool> pending_ = false;
  std::jthread worker_;
};

template <class T>
void add_schemes(const Workload& w) {
  ropekit::Spec yarn = plain_spec(w);
  // Any other gain costs the same, but repeated in place it would end in infinities.
  yarn.scaling =
      ropekit::Yarn{.factor = 4, .original_max_position_embeddings = 32768, .attention_factor = 1};
  add_in_place<T>("ropekit-yarn", w, yarn);
  add(w.name("ropekit-mrope"), w.bytes(), [w] {
    ropekit::Spec mrope = plain_spec(w);
    mrope.axes = ropekit::Interleaved{24, 20, 20};
    std::vector<std::int32_t> ids(static_cast<std::size_t>(3 * w.tokens));
    std::iota(ids.begin(), ids.end(), 0);
    return [ids, plan = *ropekit::make_plan(mrope), x = Tensors<T>(Buffer::input, w)] {
      ropekit::apply(plan, Positions::axes(ids, 3), x.q, x.k).value();
    };
  });
}

template <class T>
void add_layouts(const Workload& w) {
  const ropekit::Plan plan = *ropekit::make_plan(plain_spec(w));
  add(w.name("ropekit-bhtd"), w.bytes(), [=] {
    const Tensors<T> x(Buffer::input, w);
    return [plan, q = ropekit::bhtd(x.q.data, 1, w.heads.q, w.tokens, w.heads.width),
            k = ropekit::bhtd(x.k.data, 1, w.heads.k, w.tokens, w.heads.width)] {
      ropekit::apply(plan, Positions::start(0), q, k).value();
    };
  });
  if (w.tokens == 32) {
    add_in_place<T>("ropekit", w, plain_spec(w));
    add(w.name("ropekit-batched"), w.bytes(), [=] {
      const Tensors<T> x(Buffer::input, w);
      std::vector<std::int32_t> offsets(static_cast<std::size_t>(w.tokens));
      std::generate(offsets.begin(), offsets.end(), [next = 0]() mutable { return next += 977; });
      return [plan, offsets, q = ropekit::bthd(x.q.data, w.tokens, 1, w.heads.q, w.heads.width),
              k = ropekit::bthd(x.k.data, w.tokens, 1, w.heads.k, w.heads.width)] {
        ropekit::apply(plan, Positions::offsets(offsets), q, k).value();
      };
    });
  }
  if (w.tokens != 512) return;
  add_in_place<T>("ropekit-at1m", {w.dtype, w.pairing, w.tokens, w.heads, 1 << 20}, plain_spec(w));
  const Workload narrow{w.dtype, w.pairing, w.tokens, {w.heads.q, w.heads.k, 80}};
  add_in_place<T>("ropekit", narrow, plain_spec(narrow));
  add(w.name("ropekit-threads2"), w.bytes(), [=] {
    return TwoThreads([plan, x = Tensors<T>(Buffer::input, w)](ropekit::Part part) {
      ropekit::apply(plan, Positions::start(0), x.q, x.k, part).value();
    });
  });
  add(w.name("ropekit-dispatch"), w.bytes(), [=] {
    return [plan, x = Tensors<T>(Buffer::input, w)] {
      ropekit::dispatch::apply(plan, Positions::start(0), x.q, x.k).value();
    };
  });
}

}  // namespace

void add_variants() {
  using ropekit::Float16;
  for (const std::int64_t tokens : {1, 512}) {
    add_schemes<float>(half_pairing<float>(tokens));
    add_schemes<Float16>(half_pairing<Float16>(tokens));
  }
  for (const std::int64_t tokens : {32, 512, 8192}) {
    add_layouts<float>(half_pairing<float>(tokens));
    add_layouts<Float16>(half_pairing<Float16>(tokens));
  }
  const Workload long_prompt = half_pairing<Float16>(81920);
  add_in_place<Float16>("ropekit", long_prompt, plain_spec(long_prompt));
}

}  // namespace bench
