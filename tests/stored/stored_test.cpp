// The headers and tables that earlier releases wrote still serve an engine. Each fingerprint here
// is the one that the release printed, which users store beside saved caches.
#include <cmath>
#include <fstream>
#include <vector>

#include "0.1.0/emitted/listed_axes.hpp"
#include "0.1.0/emitted/llama3.hpp"
#include "0.1.0/emitted/longrope.hpp"
#include "0.1.0/emitted/nope.hpp"
#include "0.1.0/emitted/vision.hpp"
#include "0.2.0/emitted/dynamic.hpp"
#include "0.2.0/emitted/interleaved.hpp"
#include "0.2.0/emitted/latent.hpp"
#include "0.2.0/emitted/listed_axes.hpp"
#include "0.2.0/emitted/llama3.hpp"
#include "0.2.0/emitted/longrope.hpp"
#include "0.2.0/emitted/nope.hpp"
#include "0.2.0/emitted/vision.hpp"
#include "0.3.0/emitted/indexer.hpp"
#include "0.3.0/emitted/normed.hpp"
#include "ropekit/dispatch.hpp"
#include "ropekit/ropekit.hpp"
#include "support/checks.hpp"

namespace {

using ropekit::fingerprint;
using ropekit::Plan;
using ropekit::Positions;
namespace release_0_1 = released;

static_assert(fingerprint(release_0_1::llama3::layer(31)) == 0xa83e02b5757f8266);
static_assert(fingerprint(release_0_1::nope::layer(0)) == 0xf1c27756f1bd43aa);
static_assert(&release_0_1::nope::layer(3) == &ropekit::no_rope);
static_assert(fingerprint(release_0_1::longrope::layer(1)) == 0xdbb1d4a67e9dfc56);
static_assert(fingerprint(release_0_1::vision::layer(0)) == 0x54fa7020d77228f4);
static_assert(release_0_1::vision::vision.axis_count == 2);
static_assert(fingerprint(release_0_1::listed_axes::plan_0) == 0x702ab2661a67dd6f);
static_assert(fingerprint(release_0_1::listed_axes::plan_1) == 0x3376fd4957202dd8);

static_assert(fingerprint(release_0_2::llama3::layer(31)) == 0xa83e02b5757f8266);
static_assert(fingerprint(release_0_2::nope::layer(0)) == 0xf1c27756f1bd43aa);
static_assert(&release_0_2::nope::layer(3) == &ropekit::no_rope);
static_assert(fingerprint(release_0_2::longrope::layer(1)) == 0xdbb1d4a67e9dfc56);
static_assert(fingerprint(release_0_2::vision::layer(0)) == 0x54fa7020d77228f4);
static_assert(fingerprint(release_0_2::vision::vision) == 0x78b2b4410b2d56ee);
static_assert(fingerprint(release_0_2::listed_axes::plan_0) == 0x702ab2661a67dd6f);
static_assert(fingerprint(release_0_2::listed_axes::plan_1) == 0x3376fd4957202dd8);
static_assert(fingerprint(release_0_2::dynamic::layer(0)) == 0x9a0a9d4a4650dd51);
static_assert(fingerprint(release_0_2::interleaved::layer(0)) == 0x45879499b24baff7);
static_assert(fingerprint(release_0_2::latent::layer(0)) == 0xc5ad65c7c95b611b);

static_assert(fingerprint(release_0_3::normed::layer(1)) == 0x33a261fa2b0f5ccd);
static_assert(fingerprint(release_0_3::indexer::layer(ropekit::indexer_layer)) ==
              0x5744da3ced87e9b9);
static_assert(fingerprint(release_0_3::indexer::layer(ropekit::mtp_layer(0))) ==
              0xe1e618fd67142e2a);

TEST_CASE("a stored header makes plans at run time, and refuses a bad layer") {
  CHECK(fingerprint(*release_0_1::longrope::layer_at_length(0, 5000)) == 0x20179679cbbf95d2);
  CHECK(fingerprint(*ropekit::ModelPlans::make({release_0_1::nope::spec_0}, {0, 0, 0, -1})) ==
        0x0d6a543934a70797);
  CHECK_REFUSED(invalid_argument, "layer 4 is outside", release_0_1::nope::layer_at_length(4, 1));

  CHECK(fingerprint(*release_0_2::longrope::layer_at_length(0, 5000)) == 0x20179679cbbf95d2);
  CHECK(fingerprint(*release_0_2::dynamic::layer_at_length(0, 5000)) == 0x13cbe50c57d4ae3c);
  CHECK_REFUSED(invalid_argument, "has 4 layers", release_0_2::nope::layer_at_length(4, 1));
}

template <const Plan& Llama3>
void check_slowest_pair() {
  float head[128]{};
  head[63] = 1;
  REQUIRE_OK(ropekit::apply<Llama3>(Positions::start(100'000), ropekit::thd(head, 1, 1, 128)));
  CHECK(std::abs(head[127] - std::sin(1e5L * std::pow(5e5L, -126.0L / 128) / 8)) < 1.5e-7);
}

TEST_CASE("a stored header's plan rotates") {
  check_slowest_pair<release_0_1::llama3::layer(0)>();
  check_slowest_pair<release_0_2::llama3::layer(0)>();
}

TEST_CASE("a stored header's attention runs with its plan") {
  std::vector<float> head(32, 0.01F);
  const std::vector<float> weights(32, 3);
  const ropekit::Attention attention = release_0_3::normed::layer_attention(0).value();
  REQUIRE_OK(ropekit::apply<release_0_3::normed::layer(0)>(
      Positions::start(1), as_query(ropekit::thd(head.data(), 1, 1, 32), attention, weights)));
  const long double normed = 3 * 0.01L / std::sqrt(1e-4L + 1e-5L);
  CHECK(std::abs(head[0] / normed - (std::cos(1.0L) - std::sin(1.0L))) < 1e-6);
}

// Each file has one tensor, which follows its header.
std::vector<float> read_table(const std::string& name, int count) {
  std::ifstream file(ROPEKIT_SOURCE_DIR "/tests/stored/0.2.0/tables/" + name, std::ios::binary);
  std::vector<float> values(static_cast<std::size_t>(count));
  const std::streamsize bytes = std::streamsize{4} * count;
  file.seekg(-bytes, std::ios::end).read(reinterpret_cast<char*>(values.data()), bytes);
  REQUIRE(file.good());
  return values;
}

void check_table(const std::string& name, const Plan& plan) {
  constexpr int rows = 16;
  std::vector<float> stored = read_table(name, rows * plan.rotary_dim);
  std::vector<float> by_table(static_cast<std::size_t>(rows * plan.head_dim), 0.5F);
  std::vector<float> by_plan = by_table;
  const ropekit::Angles from_table(plan, ropekit::vllm_table<float>(stored, rows),
                                   Positions::start(0));
  REQUIRE_OK(
      ropekit::dispatch::apply(from_table, ropekit::thd(by_table.data(), rows, 1, plan.head_dim)));
  REQUIRE_OK(ropekit::dispatch::apply(plan, Positions::start(0),
                                      ropekit::thd(by_plan.data(), rows, 1, plan.head_dim)));
  test::WorstError worst;
  for (std::size_t i = 0; i < by_plan.size(); ++i) worst.add(by_table[i] - by_plan[i]);
  CHECK(worst.value() <= 4e-7 * plan.gain);
}

TEST_CASE("a stored table is taken with its plan, and rotates as the plan does") {
  check_table("latent.safetensors", release_0_2::latent::layer(0));
  check_table("vision.safetensors", release_0_2::vision::layer(0));
}

}  // namespace
