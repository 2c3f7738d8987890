// The calls that most engines make, for machine_code.py. libcu++ has a namespace `cuda` too.
#include <cuda/std/array>

#include "ropekit/cuda.cuh"

using ropekit::Integers;
using ropekit::Positions;
using ropekit::Status;
using ropekit::View;
using ropekit::cuda::Launch;
using Heads = View<__nv_bfloat16>;

constexpr ropekit::Plan plan =
    ropekit::make_plan({.head_dim = 128, .theta = 5e5, .pairing = ropekit::Pairing::half}).value();

Status in_place(const Launch& launch, const ropekit::Angles& angles, Heads q, Heads k) {
  return ropekit::cuda::apply(launch, angles, q, k);
}

// Without a norm, this is also the step of latent attention.
Status whole_layer(const Launch& launch, const Positions& at, Heads x,
                   const ropekit::Attention& attention, std::span<const __nv_bfloat16> weights,
                   View<__nv_fp8_e4m3> cache, Integers slots) {
  return ropekit::cuda::apply<plan>(launch, at, as_query(x, attention, weights),
                                    into(as_key(x, attention, weights), scaled(cache, 1.0F), slots),
                                    into(unrotated(x), scaled(cache, 1.0F), slots));
}

Status two_caches(const Launch& launch, const Positions& at, View<__half> x,
                  const ropekit::RmsNorm& norm, View<std::int8_t> cache, View<float> scales,
                  Integers slots) {
  return ropekit::cuda::apply<plan>(launch, at, into(x, x, slots),
                                    into(normed(x, norm), scaled(cache, scales), slots));
}
