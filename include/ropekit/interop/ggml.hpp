// ggml's rope op as a plan. It needs no ggml.
#pragma once

#include "ropekit/read/ggml_op.hpp"

namespace ropekit::inline ROPEKIT_ISA {

/// The plan that does what ggml's op does with these parameters, with exact angles. In the modes
/// with sections it has four axes, as ggml's tensor of positions has four planes.
/// Errors: `invalid_spec`, with the parameter that ggml would assert on or that gives no rotation.
inline Result<Plan> ggml_plan(const GgmlRope& op) {
  const Result<Spec> spec = detail::ggml::checked_spec_of(op);
  ROPEKIT_TRY(spec);
  return make_plan(*spec);
}

}  // namespace ropekit::inline ROPEKIT_ISA
