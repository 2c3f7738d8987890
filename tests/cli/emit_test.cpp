// The headers are written by `ropekit emit` during the build.
#include <type_traits>

#include "indexed_plans.hpp"
#include "layered_plans.hpp"
#include "listed_axes_plans.hpp"
#include "longrope_plans.hpp"
#include "nope_plans.hpp"
#include "ropekit/cpu/apply.hpp"
#include "ropekit/diagnose/attention.hpp"
#include "ropekit/readers.hpp"
#include "support/catch.hpp"
#include "vision_plans.hpp"

using namespace ropekit;

namespace {

template <int Number>
concept is_layer = requires {
  typename std::integral_constant<int, emitted::nope::layer(Number).head_dim>;
};
static_assert(is_layer<0> && is_layer<3> && !is_layer<4> && !is_layer<-1>);
static_assert(emitted::nope::layer_count == 4 && emitted::nope::layer(3).rotary_dim == 0);
static_assert(emitted::nope::layer(3).head_dim == 4);
static_assert(emitted::longrope::max_length == 4096);
static_assert(emitted::longrope::layer_at_length(0, 4097)->inv_freq[0] == 1 / 2.5);
static_assert(emitted::layered::layer_attention(3)->query_scale.period == 8);
static_assert(emitted::indexed::layer(indexer_layer).head_dim == 12);
static_assert(emitted::indexed::layer(mtp_layer()).head_dim == 16 && !is_layer<indexer_layer>);

Model load(const std::string& name, std::int64_t length = 0) {
  return *readers::load_model(ROPEKIT_CONFIGS + name + ".json",
                              {.policy = Policy::lenient,
                               .sequence_length = length,
                               .on_warning = [](std::string_view) {}});
}

}  // namespace

TEST_CASE("emitted plans have the bits of loaded ones") {
  const auto compare = [](const Model& model, auto layer) {
    for (int i = 0; i < model.layer_count(); ++i) {
      CHECK(fingerprint(layer(i)) == fingerprint(*model.layer(i)));
    }
  };
  compare(load("nope"), [](int i) { return emitted::nope::layer(i); });
  compare(load("vision"), [](int i) { return emitted::vision::layer(i); });
  compare(load("listed_axes"), [](int i) { return emitted::listed_axes::layer(i); });
  compare(load("longrope"), [](int i) { return emitted::longrope::layer(i); });
  compare(load("longrope", 5000),
          [](int i) { return *emitted::longrope::layer_at_length(i, 5000); });
  CHECK(fingerprint(emitted::vision::vision) == fingerprint(*make_plan(*load("vision").vision)));
  CHECK(!emitted::nope::layer_at_length(4, 1));
}

TEST_CASE("emitted attention is the loaded one") {
  const Model model = load("layered");
  for (int i = 0; i < model.layer_count(); ++i) {
    const Attention attention = *emitted::layered::layer_attention(i);
    const auto facts = detail::facts_of(attention);
    const auto loaded = detail::facts_of(*model.attention(i));
    for (std::size_t j = 0; j < facts.size(); ++j) CHECK(facts[j].values == loaded[j].values);
    CHECK(attention.plan_origin == model.attention(i)->plan_origin);
  }
  CHECK(!emitted::layered::layer_attention(4));
  CHECK(!emitted::indexed::layer_attention(indexer_layer));
}

TEST_CASE("an emitted layer is a template argument, and pairing decides the result") {
  const auto is_near = [](const std::vector<float>& got, const std::vector<float>& want) {
    return std::equal(got.begin(), got.end(), want.begin(),
                      [](float a, float b) { return std::abs(a - b) < 6e-5F; });
  };
  std::vector<float> x{1, 2, 3, 4};
  REQUIRE(apply<emitted::nope::layer(3)>(Positions::start(1), thd(x.data(), 1, 1, 4)));
  CHECK(x == std::vector<float>{1, 2, 3, 4});
  REQUIRE(apply<emitted::nope::layer(0)>(Positions::start(1), thd(x.data(), 1, 1, 4)));
  CHECK(is_near(x, {-1.9841F, 1.9599F, 2.4624F, 4.0198F}));

  static constexpr Plan adjacent =
      *make_plan({.head_dim = 4, .theta = 1e4, .pairing = Pairing::adjacent});
  const auto gguf =
      readers::load_model(ROPEKIT_CONFIGS "nope.json", {.pairing = Pairing::adjacent});
  CHECK(fingerprint(*gguf->layer(0)) == fingerprint(adjacent));
  x = {1, 2, 3, 4};
  REQUIRE(apply<adjacent>(Positions::start(1), thd(x.data(), 1, 1, 4)));
  CHECK(is_near(x, {-1.1426F, 1.9221F, 2.9599F, 4.0298F}));
}
