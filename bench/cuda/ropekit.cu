// ropekit does each job in one launch.
#include "plan.cuh"
#include "workload.cuh"

namespace bench {
namespace {

constexpr ropekit::Plan plan_of_128 = plan_of(heads_of_128);
constexpr ropekit::Plan plan_of_64 = plan_of(heads_of_64);
constexpr ropekit::Plan latent_plan = plan_of(latent_attention);

struct Views {
  ropekit::View<__nv_bfloat16> q, k, v;
};

Views views_of(const Workload& w) {
  const Shape& s = w.shape;
  return {ropekit::thd(w.q, w.tokens, s.q_heads, s.q_dim),
          ropekit::thd(w.k, w.tokens, s.k_heads, s.rotary_dim),
          ropekit::thd(w.v, w.tokens, s.k_heads, s.v_dim)};
}

template <const ropekit::Plan& Plan>
ropekit::Status queue_whole_heads(const ropekit::cuda::Launch& launch, Job job, const Workload& w) {
  const auto at = ropekit::Positions::ids({w.positions, w.tokens});
  const Views x = views_of(w);
  if (job == Job::rotate) return ropekit::cuda::apply<Plan>(launch, at, x.q, x.k);

  const auto cached = [&](const auto& tensor, __nv_fp8_e4m3* cache) {
    const auto pages = ropekit::bthd(cache, page_count, page_size, w.shape.k_heads, w.shape.q_dim);
    return ropekit::into(tensor, ropekit::scaled(pages, fp8_scale), {w.slots, w.tokens});
  };
  const ropekit::RmsNormOf<__nv_bfloat16> norm{w.weight, w.shape.q_dim, epsilon};
  return ropekit::cuda::apply<Plan>(launch, at, normed(x.q, norm),
                                    cached(normed(x.k, norm), w.keys),
                                    cached(unrotated(x.v), w.values));
}

ropekit::Status queue_latent(const ropekit::cuda::Launch& launch, Job job, const Workload& w) {
  const auto at = ropekit::Positions::ids({w.positions, w.tokens});
  const Views x = views_of(w);
  const auto key = windowed(x.k, 0);
  if (job == Job::rotate) return ropekit::cuda::apply<latent_plan>(launch, at, x.q, key);

  const Shape& s = w.shape;
  const auto cache = ropekit::bthd(w.latent_cache, page_count, page_size, 1, s.latent_cache_row());
  const ropekit::Integers slots(w.slots, w.tokens);
  return ropekit::cuda::apply<latent_plan>(
      launch, at, x.q, into(key, head_slice(cache, s.v_dim, s.rotary_dim), slots),
      into(unrotated(x.v), head_slice(cache, 0, s.v_dim), slots));
}

}  // namespace

std::vector<Contestant> ropekit_contestants(const Shape& shape, Job job) {
  auto* queue = queue_latent;
  if (shape.q_dim == heads_of_128.q_dim) queue = queue_whole_heads<plan_of_128>;
  if (shape.q_dim == heads_of_64.q_dim) queue = queue_whole_heads<plan_of_64>;
  const auto launched = [=](bool dependent) {
    return [=](const Workload& w, cudaStream_t stream) {
      queue({.stream = stream, .refusals = w.refusals, .dependent_launch = dependent}, job, w)
          .value();
      return cudaSuccess;
    };
  };
  return {{"ropekit-dependent", launched(true)}, {"ropekit", launched(false)}};
}

}  // namespace bench
