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
  ropekit::Spec spec = plain_spec(w.pairing);
  add_in_place<T>("ropekit-at1m", {w.dtype, w.pairing, w.tokens, 1 << 20}, spec);
  spec.scaling = ropekit::Llama3{.factor = 8};
  add_in_place<T>("ropekit-llama3", w, spec);
  // Any other gain costs the same, but repeated in place it would end in infinities.
  spec.scaling =
      ropekit::Yarn{.factor = 4, .original_max_position_embeddings = 32768, .attention_factor = 1};
  add_in_place<T>("ropekit-yarn", w, spec);
  spec = plain_spec(w.pairing);
  spec.rotary_dim = 64;
  add_in_place<T>("ropekit-partial", w, spec);
  spec = plain_spec(w.pairing);
  spec.numerics = ropekit::Numerics::transformers;
  add_in_place<T>("ropekit-transformers", w, spec);

  add(w.name("ropekit-mrope"), w.bytes(), [w] {
    ropekit::Spec mrope = plain_spec(w.pairing);
    mrope.axes = ropekit::Interleaved{24, 20, 20};
    std::vector<std::int32_t> ids(static_cast<std::size_t>(3 * w.tokens));
    std::iota(ids.begin(), ids.end(), 0);
    return [ids, plan = *ropekit::make_plan(mrope), x = Tensors<T>(0, w.tokens)] {
      ropekit::apply(plan, Positions::axes(ids, 3), x.q, x.k).value();
    };
  });
}

template <class T>
void add_layouts(const Workload& w) {
  const ropekit::Plan plan = *ropekit::make_plan(plain_spec(w.pairing));
  add(w.name("ropekit-bhtd"), w.bytes(), [=] {
    const Tensors<T> x(0, w.tokens);
    return [plan, q = ropekit::bhtd(x.q.data, 1, q_heads, w.tokens, head_dim),
            k = ropekit::bhtd(x.k.data, 1, k_heads, w.tokens, head_dim)] {
      ropekit::apply(plan, Positions::start(0), q, k).value();
    };
  });
  if (w.tokens == 32) {
    add(w.name("ropekit-batched"), w.bytes(), [=] {
      const Tensors<T> x(0, w.tokens);
      std::vector<std::int32_t> offsets(static_cast<std::size_t>(w.tokens));
      std::generate(offsets.begin(), offsets.end(), [next = 0]() mutable { return next += 977; });
      return [plan, offsets, q = ropekit::bthd(x.q.data, w.tokens, 1, q_heads, head_dim),
              k = ropekit::bthd(x.k.data, w.tokens, 1, k_heads, head_dim)] {
        ropekit::apply(plan, Positions::offsets(offsets), q, k).value();
      };
    });
  }
  if (w.tokens != 512) return;
  add(w.name("ropekit-threads2"), w.bytes(), [=] {
    return TwoThreads([plan, x = Tensors<T>(0, w.tokens)](ropekit::Part part) {
      ropekit::apply(plan, Positions::start(0), x.q, x.k, part).value();
    });
  });
  add(w.name("ropekit-dispatch"), w.bytes(), [=] {
    return [plan, x = Tensors<T>(0, w.tokens)] {
      ropekit::dispatch::apply(plan, Positions::start(0), x.q, x.k).value();
    };
  });
}

}  // namespace

void add_variants() {
  constexpr std::int64_t scheme_counts[] = {1, 512};
  for_each_workload<float, ropekit::Float16>(
      scheme_counts, []<class T>(T, const Workload& w) { add_schemes<T>(w); });
  constexpr std::int64_t layout_counts[] = {32, 512, 8192};
  for_each_workload<float, ropekit::Float16>(
      layout_counts, []<class T>(T, const Workload& w) { add_layouts<T>(w); });
  const Workload long_prompt{ropekit::DType::f16, ropekit::Pairing::half, 81920};
  add_in_place<ropekit::Float16>("ropekit", long_prompt, plain_spec(long_prompt.pairing));
}

}  // namespace bench
