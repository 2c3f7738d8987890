// Holds objects for three instruction sets, and calls only what the CPU can run.
#include <cmath>
#include <cstdio>
#include <string_view>

#include "ropekit/dispatch.hpp"
#include "ropekit/plan/make_plan.hpp"

float use_baseline(double factor, const char** instruction_set);
float use_avx2(double factor, const char** instruction_set);
float use_avx512(double factor, const char** instruction_set);

int main(int argc, char** argv) {
  const std::string_view widest = ropekit::dispatch::instruction_set();
  std::printf("dispatch picks %s\n", ropekit::dispatch::instruction_set());
  bool right = argc < 2 || widest == argv[1];
  const auto run = [&](auto use, std::string_view expected) {
    const char* name = "";
    right = right && std::abs(use(8, &name) - std::sin(1.0)) < 1e-6 && name == expected;
  };
  run(use_baseline, "sse2");
  if (widest != "sse2") run(use_avx2, "avx2");
  if (widest == "avx512") run(use_avx512, "avx512");
  if (widest != "avx512") right = right && !ropekit::dispatch::use_instruction_set("avx512");

  float x[] = {1, 0};
  ropekit::dispatch::apply(*ropekit::make_plan({2, 1e4, ropekit::Pairing::half}),
                           ropekit::Positions::start(1), ropekit::thd(x, 1, 1, 2))
      .value();
  return right && std::abs(x[1] - std::sin(1.0)) < 1e-6 ? 0 : 1;
}
