// Linked by nvcc as a Debug build with separable compilation, where nothing is inlined.
#include "ropekit/cuda.cuh"

constexpr ropekit::Plan plan =
    ropekit::make_plan({.head_dim = 64, .theta = 1e4, .pairing = ropekit::Pairing::half}).value();

int main() {
  const ropekit::View<__half> q;
  return ropekit::cuda::apply<plan>({}, ropekit::Positions::start(0), q) ? 1 : 0;
}
