// The kernels for NVIDIA GPUs from sm_80 on. Link ropekit::cuda. Needs the CUDA runtime, not xsimd.
#pragma once

#ifndef __cpp_concepts
#error "ropekit needs C++20: compile with -std=c++20"
#else
#include "ropekit/core/version.hpp"
#include "ropekit/cuda/launch.cuh"
#include "ropekit/plan/make_plan.hpp"
#include "ropekit/plan/model_plans.hpp"
#include "ropekit/plan/transition.hpp"
#endif
