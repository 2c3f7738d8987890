// Stands in for the run-time choice in a test program that links one special build of the kernels.
#include <cstdio>
#include <cstdlib>

#include "kernels.hpp"

const ropekit::detail::Kernels& ropekit::detail::active_kernels() noexcept {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    std::puts("compiled, not run: this CPU has no AVX2");
    std::exit(77);
  }
  return baseline_kernels;
}
