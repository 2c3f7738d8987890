#include <cstdio>
#include <ropekit/dispatch.hpp>
#include <ropekit/plan/make_plan.hpp>

struct EngineHalf {
  unsigned short bits;
};
template <>
inline constexpr auto ropekit::dtype_of<EngineHalf> = ropekit::DType::f16;

int main() {
  constexpr auto plan =
      ropekit::make_plan({.head_dim = 2, .theta = 1e4, .pairing = ropekit::Pairing::half}).value();
  EngineHalf x[] = {{0x3c00}, {0}};
  ropekit::dispatch::apply(plan, ropekit::Positions::start(1), ropekit::thd(x, 1, 1, 2)).value();
  std::printf("rotated with %s\n", ropekit::dispatch::instruction_set());
  return x[0].bits == 0x3853 ? 0 : 1;  // cos 1
}
