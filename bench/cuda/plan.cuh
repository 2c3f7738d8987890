// The plan of a shape. The peers' table comes from it too, so that all rotate by the same angles.
#pragma once

#include "ropekit/cuda.cuh"
#include "workload.cuh"

namespace bench {

constexpr ropekit::Plan plan_of(const Shape& shape) {
  const auto pairing = shape.is_latent ? ropekit::Pairing::adjacent : ropekit::Pairing::half;
  return ropekit::make_plan({.head_dim = shape.q_dim,
                             .theta = shape.theta,
                             .pairing = pairing,
                             .rotary_offset = shape.rotary_offset()})
      .value();
}

}  // namespace bench
