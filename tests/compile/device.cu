// Compiled by nvcc: a plan is built at compile time and at run time, and read on the device.
#include "ropekit/plan/model_plans.hpp"

constexpr ropekit::Spec spec{.head_dim = 128,
                             .theta = 500000,
                             .pairing = ropekit::Pairing::half,
                             .scaling = ropekit::Llama3{.factor = 8}};
constexpr ropekit::Plan early = ropekit::make_plan(spec).value();
static_assert(early.inv_freq[0] == 1);

__global__ void angles(const __grid_constant__ ropekit::Plan plan, int position, double* out) {
  out[threadIdx.x] = plan.inv_freq[threadIdx.x] * position;
}

void launch(const ropekit::Spec& late, double* out) {
  angles<<<1, 64>>>(early, 1, out);
  angles<<<1, 64>>>(ropekit::make_plan(late).value(), 1, out);
}
