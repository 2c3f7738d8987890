// Times the whole step in one call of ropekit, in three, as a plain loop and in vLLM.
#include "step.hpp"

#include <memory>

#include "agreement.hpp"
#include "tensors.hpp"

namespace bench {
namespace {

using ropekit::BFloat16;
using ropekit::DType;
using ropekit::Float8E4M3;
using ropekit::Positions;

template <class Cached>
class Calls {
 public:
  explicit Calls(const Step& step)
      : step_(step),
        plan_(*ropekit::make_plan(plain_spec(step.w))),
        q_(view(step.q, step.w.heads.q)),
        k_(view(step.k, step.w.heads.k)),
        v_(view(step.v, step.w.heads.k)) {}

  static std::function<void()> from_plan(const Step& step) {
    return [calls = Calls(step)] { calls.fused(calls.plan_, calls.positions()); };
  }
  static std::function<void()> from_rotation(const Step& step) {
    return [calls = Calls(step), ready = std::make_shared<ReadyRotation>(step.w)] {
      calls.fused(ready->rotation());
    };
  }
  static std::function<void()> in_three_calls(const Step& step) {
    return [calls = Calls(step)] { calls.separate(); };
  }

 private:
  ropekit::View<BFloat16> view(BFloat16* data, std::int64_t heads) const {
    return ropekit::thd(data, step_.w.tokens, heads, step_.w.heads.width);
  }
  Positions positions() const { return Positions::start(step_.w.first_position); }
  ropekit::RmsNorm norm() const { return {step_.weight.data(), step_.w.heads.width, norm_epsilon}; }

  auto to(const auto& x, void* memory) const {
    const auto cache = ropekit::bthd(static_cast<Cached*>(memory), step_.pages, page_size,
                                     step_.w.heads.k, step_.w.heads.width);
    if constexpr (sizeof(Cached) == 1) {
      return into(x, scaled(cache, fp8_scale), step_.slots);
    } else {
      return into(x, cache, step_.slots);
    }
  }

  void fused(const auto&... angles) const {
    ropekit::apply(angles..., normed(q_, norm()), to(normed(k_, norm()), step_.keys),
                   to(unrotated(v_), step_.values))
        .value();
  }

  // The same vector kernels, each doing one thing.
  void separate() const {
    const Positions at = positions();
    ropekit::apply(ropekit::no_rope, at, normed(unrotated(q_), norm()),
                   normed(unrotated(k_), norm()))
        .value();
    ropekit::apply(plan_, at, q_, k_).value();
    ropekit::apply(ropekit::no_rope, at, to(unrotated(k_), step_.keys),
                   to(unrotated(v_), step_.values))
        .value();
  }

  Step step_;
  ropekit::Plan plan_;
  ropekit::View<BFloat16> q_, k_, v_;
};

// The strides within a page of the cache, in elements.
struct PageLayout {
  std::int64_t token, head, element;
};

std::vector<double> cached_rows(const Step& step, const void* cache, PageLayout layout) {
  const Heads& heads = step.w.heads;
  std::vector<double> rows;
  for (const std::int64_t slot : step.slots) {
    const std::int64_t row =
        slot / page_size * page_size * heads.k * heads.width + slot % page_size * layout.token;
    for (std::int64_t h = 0; h < heads.k; ++h) {
      for (int i = 0; i < heads.width; ++i) {
        rows.push_back(element(cache, step.cached, row + h * layout.head + i * layout.element));
      }
    }
  }
  return rows;
}

struct Outputs {
  std::vector<double> q, keys, values;
};

using Prepare = std::function<void()> (*)(const Step&);

// The last of the shuffled pages is only partly filled.
Outputs outputs_of(Prepare prepare, const Heads& heads, DType cached) {
  const Step step(half_pairing<BFloat16>(100, heads), cached);
  prepare(step)();
  const std::int64_t width = heads.width;
  PageLayout keys{heads.k * width, width, 1};
  PageLayout values = keys;
  if (prepare == vllm_step) {
    keys = {1, page_size * width, page_size};
    values = {width, page_size * width, 1};
  }
  return {values_of(step.q, DType::bf16, step.w.q_elements()), cached_rows(step, step.keys, keys),
          cached_rows(step, step.values, values)};
}

bool agrees(const std::string& name, const Outputs& theirs, const Outputs& ours, Tolerance for_q,
            Tolerance for_cache) {
  return matches_ropekit(name + " (Q)", theirs.q, ours.q, for_q) &&
         matches_ropekit(name + " (keys)", theirs.keys, ours.keys, for_cache) &&
         matches_ropekit(name + " (values)", theirs.values, ours.values, for_cache);
}

template <class Cached>
bool add_steps_to(const std::string& name, const Heads& heads) {
  constexpr DType cached = ropekit::dtype_of<Cached>;
  const auto add_contestant = [&](const std::string& who, Prepare prepare) {
    for (const std::int64_t tokens : token_counts) {
      const Workload w = half_pairing<BFloat16>(tokens, heads);
      add(w.name(who), w.bytes() + 2 * w.k_elements(), [=] { return prepare(Step(w, cached)); });
    }
  };
  add_contestant(name, Calls<Cached>::from_plan);
  add_contestant(name + "-ready", Calls<Cached>::from_rotation);
  add_contestant(name + "-separate", Calls<Cached>::in_three_calls);
  add_contestant(name + "-plain", plain_step);

  // The plain loop multiplies in another order, so it may round to a neighbouring value.
  constexpr Tolerance next_bf16{.absolute = 1e-6, .relative = 0x1p-7};
  constexpr Tolerance next_fp8{.absolute = 0x1p-9, .relative = 0x1p-3};
  const Outputs ours = outputs_of(Calls<Cached>::from_rotation, heads, cached);
  if (!agrees(name + "-plain", outputs_of(plain_step, heads, cached), ours, next_bf16,
              cached == DType::bf16 ? next_bf16 : next_fp8)) {
    return false;
  }
  if (vllm_step == nullptr || cached != DType::bf16) return true;
  add_contestant(name + "-vllm", vllm_step);
  // vLLM has a bfloat16 table, and truncates values of up to 2.7 after the norm and the rotation.
  constexpr Tolerance truncated_twice{.absolute = 0.04};
  return agrees(name + "-vllm", outputs_of(vllm_step, heads, cached), ours, truncated_twice,
                truncated_twice);
}

}  // namespace

Step::Step(const Workload& workload, DType cache_type)
    : w(workload),
      cached(cache_type),
      pages((w.tokens + page_size - 1) / page_size),
      q(static_cast<BFloat16*>(buffer(Buffer::input, DType::bf16, w.elements() + w.k_elements()))),
      k(q + w.q_elements()),
      v(k + w.k_elements()),
      slots(shuffled_slots(w.tokens, page_size)) {
  const std::int64_t bytes =
      pages * page_size * w.heads.k * w.heads.width * (cached == DType::bf16 ? 2 : 1);
  keys = buffer(Buffer::output, DType::bf16, bytes);
  values = static_cast<char*>(keys) + bytes;
  // Signs show a misplaced weight. Other sizes, repeated in place, would end in subnormals.
  for (int i = 0; i < w.heads.width; ++i) weight.push_back(i % 3 == 0 ? -1 : 1);
}

bool add_steps() {
  bool all_agree = true;
  for (const Heads& heads : peer_shapes) {
    all_agree = add_steps_to<BFloat16>("step-bf16", heads) && all_agree;
    all_agree = add_steps_to<Float8E4M3>("step-fp8", heads) && all_agree;
  }
  return all_agree;
}

}  // namespace bench
