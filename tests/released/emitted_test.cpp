// Headers that `ropekit emit` 0.1.0 wrote keep their plans. The fingerprints are those that 0.1.0
// printed, which users store beside saved caches.
#include <cmath>

#include "emitted/listed_axes.hpp"
#include "emitted/llama3.hpp"
#include "emitted/longrope.hpp"
#include "emitted/nope.hpp"
#include "emitted/vision.hpp"
#include "ropekit/kernels/apply.hpp"
#include "ropekit/plan/model_plans.hpp"
#include "support/checks.hpp"

namespace released {
namespace {

using ropekit::fingerprint;

static_assert(fingerprint(llama3::layer(31)) == 0xa83e02b5757f8266);
static_assert(fingerprint(nope::layer(0)) == 0xf1c27756f1bd43aa);
static_assert(&nope::layer(3) == &ropekit::no_rope);
static_assert(fingerprint(longrope::layer(1)) == 0xdbb1d4a67e9dfc56);
static_assert(fingerprint(vision::layer(0)) == 0x54fa7020d77228f4);
static_assert(vision::vision.axis_count == 2);
static_assert(fingerprint(listed_axes::plan_0) == 0x702ab2661a67dd6f);
static_assert(fingerprint(listed_axes::plan_1) == 0x3376fd4957202dd8);

TEST_CASE("a released header makes plans at run time, and refuses a bad layer") {
  CHECK(fingerprint(*longrope::layer_at_length(0, 5000)) == 0x20179679cbbf95d2);
  CHECK(fingerprint(*ropekit::ModelPlans::make({nope::spec_0}, {0, 0, 0, -1})) ==
        0x0d6a543934a70797);
  CHECK_REFUSED(invalid_argument, "layer 4 is outside", nope::layer_at_length(4, 1));
}

TEST_CASE("a released header's plan rotates") {
  float head[128]{};
  head[63] = 1;
  REQUIRE_OK(ropekit::apply<llama3::layer(0)>(ropekit::Positions::start(100'000),
                                              ropekit::thd(head, 1, 1, 128)));
  CHECK(std::abs(head[127] - std::sin(1e5L * std::pow(5e5L, -126.0L / 128) / 8)) < 1.5e-7);
}

}  // namespace
}  // namespace released
