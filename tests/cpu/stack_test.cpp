// Built without optimisation, where frames are largest.
#include "support/stack.hpp"

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "ropekit/ropekit.hpp"
#include "support/catch.hpp"

namespace {

#ifdef ROPEKIT_TEST_CAN_MEASURE_STACK

using namespace ropekit;

TEST_CASE("the measure sees a frame of known size") {
  const std::size_t used = test::stack_used_by([] {
    volatile char frame[70000];
    for (volatile char& byte : frame) byte = 0;
  });
  CHECK(used >= 70000);
}

// No width of its own, so it takes the loop with the most locals.
constexpr Plan plan = make_plan({.head_dim = 1000, .theta = 1e4, .pairing = Pairing::half}).value();

TEST_CASE("a call takes under 64 KiB of stack") {
  const Plan late = plan;
  std::vector<BFloat16> x(4000);
  std::vector<float> wide(2000);
  std::vector<std::int8_t> codes(2000);
  float scales[2];
  const int slots[] = {1, 0};
  const auto cache = scaled(thd(codes.data(), 2, 1, 1000), thd(scales, 2, 1, 1));
  const RmsNormOf<void> norm{.size = 1000, .epsilon = 1e-6F};
  const auto q = normed(thd(x.data(), 2, 1, 1000), norm);
  const auto k = into(normed(thd(x.data() + 2000, 2, 1, 1000), norm), cache, slots);
  const Attention layer{
      .kind = LayerKind::full,
      .query_heads = 1,
      .head_dim = 1000,
      .query_norm = {Norm::Kind::rms, 1e-6, {}, false, false, /*whole*/ true, /*after*/ true},
      .query_scale = {.beta = 0.1, .period = 1}};
  const auto other = as_query(thd(wide.data(), 2, 1, 1000), layer);
  Status status;
  const std::size_t used =
      test::stack_used_by([&] { status = apply(late, Positions::start(0), q, k, other); });
  REQUIRE(status);
  std::printf("%zu bytes of stack\n", used);
  CHECK(used < 65536);
}

#else

TEST_CASE("the stack is not measured") {
  std::puts("compiled, not run: the stack is measured only on Linux, without sanitizers");
  std::exit(77);
}

#endif

}  // namespace
