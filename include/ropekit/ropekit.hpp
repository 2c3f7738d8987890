// Plans, positions and kernels. Needs xsimd only; config.hpp and eigen.hpp add to it.
#pragma once

#include "ropekit/core/version.hpp"
#include "ropekit/interop/table.hpp"
#include "ropekit/kernels/apply.hpp"
#include "ropekit/kernels/rotation.hpp"
#include "ropekit/kernels/shift.hpp"
#include "ropekit/plan/from_fields.hpp"
#include "ropekit/plan/inverse.hpp"
#include "ropekit/plan/model_plans.hpp"
#include "ropekit/plan/transition.hpp"
#include "ropekit/positions/multimodal.hpp"
