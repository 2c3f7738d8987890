// Plans, positions and kernels. Needs xsimd only; config.hpp and eigen.hpp add to it.
#pragma once

#ifndef __cpp_concepts
#error "ropekit needs C++20: compile with -std=c++20"
#else
#include "ropekit/core/version.hpp"
#include "ropekit/cpu/apply.hpp"
#include "ropekit/multimodal/prompt.hpp"
#include "ropekit/plan/attention.hpp"
#include "ropekit/plan/make_plan.hpp"
#include "ropekit/plan/model_plans.hpp"
#include "ropekit/plan/other_layers.hpp"
#include "ropekit/plan/transition.hpp"
#endif
