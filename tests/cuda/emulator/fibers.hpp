#pragma once

#include <functional>
#include <string>

#include "cuda_runtime.h"

namespace emulator {

inline constexpr std::size_t max_shared_bytes = 48 << 10;

// Runs every thread of every block. Returns what went wrong, or nothing.
std::string run_grid(dim3 grid, dim3 block, std::size_t shared_bytes,
                     const std::function<void()>& thread);

}  // namespace emulator
