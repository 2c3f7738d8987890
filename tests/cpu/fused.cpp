// The vector kernels have the bits of scalar arithmetic with std::fma.
#include <cmath>
#include <cstdio>

#include "ropekit/cpu/apply.hpp"
#include "ropekit/cuda/device_plan.hpp"
#include "ropekit/plan/make_plan.hpp"

namespace {

constexpr auto plan = ropekit::make_plan({128, 1e4, ropekit::Pairing::half}).value();
constexpr auto compact = ropekit::cuda::device_plan(plan).value();

[[gnu::noinline]] int count_differences() {
  float head[128];
  for (int i = 0; i < 128; ++i) head[i] = i < 64 ? 0.7F : 0.3F;
  ropekit::apply<plan>(ropekit::Positions::start(54'321), ropekit::thd(head, 1, 1, 128)).value();
  int different = 0;
  for (int pair = 0; pair < 64; ++pair) {
    const auto [cos, sin] = ropekit::cuda::cos_sin(compact, pair, 54'321);
    different += head[pair] == std::fma(0.7F, cos, -(0.3F * sin)) ? 0 : 1;
    different += head[pair + 64] == std::fma(0.3F, cos, 0.7F * sin) ? 0 : 1;
  }
  return different;
}

}  // namespace

int main() {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 77;
  const int different = count_differences();
  std::printf("%d of 128 values differ\n", different);
  return different == 0 ? 0 : 1;
}
