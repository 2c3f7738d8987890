#pragma once

#include <functional>
#include <string>

#include "cuda_runtime.h"

namespace emulator {

// Runs every thread of every block. Returns what went wrong, or nothing.
std::string run_grid(dim3 grid, dim3 block, const std::function<void()>& thread);

}  // namespace emulator
