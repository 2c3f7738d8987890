// Compiled by nvcc without a warning: the CPU kernels in a .cu file, and plans that a kernel reads.
#include <cuda/std/array>  // libcu++ has a namespace `cuda` too.

#include "ropekit/cuda/device_plan.hpp"
#include "ropekit/ropekit.hpp"

constexpr ropekit::Spec spec{.head_dim = 128,
                             .theta = 500000,
                             .pairing = ropekit::Pairing::half,
                             .scaling = ropekit::Llama3{.factor = 8}};
constexpr ropekit::Plan early = ropekit::make_plan(spec).value();
static_assert(early.inv_freq[0] == 1);

__global__ void angles(const __grid_constant__ ropekit::cuda::DevicePlan<> plan, int position,
                       float* out) {
  out[threadIdx.x] = ropekit::cuda::cos_sin(plan, static_cast<int>(threadIdx.x), position).sin;
}

void launch(const ropekit::Spec& late, float* out) {
  angles<<<1, 64>>>(ropekit::cuda::device_plan(early).value(), 1, out);
  angles<<<1, 64>>>(ropekit::cuda::device_plan(ropekit::make_plan(late).value()).value(), 1, out);
}

ropekit::Status in_a_layer(ropekit::View<float> q, const ropekit::Attention& attention) {
  return ropekit::apply<early>(ropekit::Positions::start(0), as_query(q, attention));
}

ropekit::Status on_the_host(ropekit::View<float> q, ropekit::View<ropekit::Float8E4M3> cache) {
  const ropekit::RmsNormOf<void> norm{.size = 128, .epsilon = 1e-6F};
  return ropekit::apply<early>(ropekit::Positions::start(0),
                               into(normed(q, norm), scaled(cache, 1.0F)));
}
