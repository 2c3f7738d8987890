#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "ropekit/plan/make_plan.hpp"
#include "ropekit/plan/model_plans.hpp"
#include "support/checks.hpp"
#include "support/reference.hpp"
#include "support/specs.hpp"

namespace test {
namespace {

using namespace ropekit;

static_assert(std::is_trivially_copyable_v<Plan> && std::is_standard_layout_v<Plan>);
static_assert(std::is_trivially_copyable_v<Spec>);

constexpr Plan standard = make_plan(plain(128)).value();
static_assert(standard.rotary_dim == 128 && standard.gain == 1 && standard.axis_count == 1);
static_assert(standard.inv_freq[0] == 1 && standard.inv_freq[16] == 0.1 &&
              standard.inv_freq[32] == 0.01);
static_assert(make_plan(scaled(128, 1))->inv_freq[0] == 1.0 / 3);
static_assert(
    make_plan({.head_dim = 192, .theta = 1e4, .pairing = Pairing::half, .rotary_offset = 128})
        ->rotary_dim == 64);
static_assert(!make_plan(plain(127)) && !make_plan({.head_dim = 8, .theta = 1e4}));

static_assert(standard.origin != 0 && standard.origin != no_rope.origin && no_rope.origin != 0);

TEST_CASE("a plan's origin tells its spec from others, at every length and numerics") {
  std::set<std::uint64_t> seen{0, no_rope.origin};
  const auto check_new = [&](Spec spec) {
    const std::uint64_t origin = make_plan(spec)->origin;
    CHECK(seen.insert(origin).second);
    spec.numerics = Numerics::transformers;
    CHECK(plan_of(spec).origin == origin);
  };
  for (int which = 0; which < scheme_count * axis_layout_count; ++which) {
    Spec spec = scaled(128, which % scheme_count);
    spec.axes = axis_layout(which / scheme_count, 64);
    check_new(spec);
  }
  const auto check_edited = [&](auto member, auto value) {
    Spec spec = scaled(128, 1);
    spec.*member = value;
    check_new(spec);
  };
  check_edited(&Spec::head_dim, 64);
  check_edited(&Spec::theta, 1e6);
  check_edited(&Spec::pairing, Pairing::adjacent);
  check_edited(&Spec::scaling, Linear{4});
  check_edited(&Spec::scaling, NtkAlpha{3});
  check_edited(&Spec::rotary_dim, 64);
  check_edited(&Spec::rotary_offset, 64);
  check_edited(&Spec::reversed, true);
  check_edited(&Spec::softmax_multiplier, 2);
  check_edited(&Spec::gain, 2);
  check_edited(&Spec::divisors, ramp(64, 1, 1));

  Spec spelt_out = plain(128);
  spelt_out.rotary_dim = 128;
  CHECK(make_plan(spelt_out)->origin == standard.origin);
  CHECK(plan_from_fields(standard)->origin == 0);
  CHECK(fingerprint(*plan_from_fields(standard)) == fingerprint(standard));
}

TEST_CASE("every scheme, on every axis layout, follows its formula") {
  for (int which = 0; which < scheme_count * axis_layout_count; ++which) {
    for (const int width : {4, 80, 128, 1024}) {
      for (const std::int64_t length : {std::int64_t{0}, long_length}) {
        INFO("case " << which << ", width " << width << ", length " << length);
        Spec spec = scaled(width, which % scheme_count);
        spec.axes = axis_layout(which / scheme_count, width / 2);
        spec.reversed = width == 80;
        const Plan plan = *make_plan(spec, length);
        const Reference want(spec, length);
        int wrong = 0;
        for (std::size_t i = 0; i < want.inv_freq.size(); ++i) {
          const bool close =
              std::abs(plan.inv_freq[i] - want.inv_freq[i]) <= 1e-14 * std::abs(want.inv_freq[i]);
          wrong += close && static_cast<std::size_t>(plan.axis[i]) == want.axis[i] ? 0 : 1;
        }
        CHECK(wrong == 0);
        CHECK(std::abs(plan.gain - want.gain) < 1e-15);
      }
    }
  }
}

TEST_CASE("height and width each end at their own count") {
  const auto axes_of = [](const AxisLayout& layout) {
    Spec spec = plain(20);
    spec.axes = layout;
    const Plan plan = *make_plan(spec);
    return std::vector<int>(plan.axis, plan.axis + 10);
  };
  CHECK(axes_of(Interleaved{7, 2, 1}) == std::vector{0, 1, 2, 0, 1, 0, 0, 0, 0, 0});
  CHECK(axes_of(Interleaved{7, 1, 2}) == std::vector{0, 1, 2, 0, 0, 2, 0, 0, 0, 0});
  CHECK(axes_of(Sectioned{7, 2, 1}) == std::vector{0, 0, 0, 0, 0, 0, 0, 1, 1, 2});
}

TEST_CASE("Llama 3 bands meet without a step, also when they have no width") {
  Spec spec = plain(2);  // one pair, with a wavelength of 2 pi
  const auto frequency = [&](double low, double high) {
    spec.scaling = Llama3{8, low, high, 1000};
    return make_plan(spec)->inv_freq[0];
  };
  const double turns = 1000 / (2 * std::acos(-1.0));
  CHECK(frequency(1, turns * 0.999) == 1);
  CHECK(frequency(turns * 1.001, 1000) == 0.125);
  CHECK(std::abs(frequency(turns - 1, turns + 1) - 0.5625) < 1e-12);
  CHECK(frequency(turns, turns) == 1);
  CHECK(frequency(turns * 1.001, turns * 1.001) == 0.125);
}

TEST_CASE("length-dependent plans say where they end") {
  CHECK(standard.max_length == max_sequence_length);
  const Spec longrope = scaled(8, 4);
  CHECK(make_plan(longrope, 4096)->max_length == 4096);
  CHECK(fingerprint(*make_plan(longrope, 4096)) == fingerprint(*make_plan(longrope, 1)));
  CHECK(fingerprint(*make_plan(longrope, 4097)) != fingerprint(*make_plan(longrope, 1)));
  CHECK(make_plan(longrope, 4097)->max_length == max_sequence_length);
  const Spec dynamic = scaled(8, 5);
  CHECK(make_plan(dynamic, 10)->max_length == 4096);
  CHECK(make_plan(dynamic, 5000)->max_length == 5000);
}

TEST_CASE("an invalid spec names its fault") {
  const auto with = [](auto change, std::int64_t length = 0) {
    Spec spec = plain(8);
    change(spec);
    return make_plan(spec, length);
  };
  const auto scaling = [&](const Scaling& s) {
    return with([&](Spec& spec) { spec.scaling = s; });
  };
  const auto axes = [&](const AxisLayout& a) { return with([&](Spec& spec) { spec.axes = a; }); };
  CHECK_REFUSED(invalid_spec, "head_dim is 1026", make_plan(plain(1026)));
  CHECK_REFUSED(invalid_spec, "head_dim is 0", make_plan(plain(0)));
  CHECK_REFUSED(invalid_spec, "rotary_dim is 7", make_plan(plain(7)));
  CHECK_REFUSED(invalid_spec, "rotary_dim is 10", with([](Spec& s) { s.rotary_dim = 10; }));
  CHECK_REFUSED(invalid_spec, "rotary_offset is -2", with([](Spec& s) { s.rotary_offset = -2; }));
  CHECK_REFUSED(invalid_spec, "pairing is not set", with([](Spec& s) { s.pairing = {}; }));
  CHECK_REFUSED(invalid_spec, "theta is 0;", with([](Spec& s) { s.theta = 0; }));
  CHECK_REFUSED(invalid_spec, "theta is -0.25;", with([](Spec& s) { s.theta = -0.25; }));
  CHECK_REFUSED(invalid_spec, "theta is 2.5e19;", with([](Spec& s) { s.theta = 2.5e19; }));
  CHECK_REFUSED(invalid_spec, "theta is NaN", with([](Spec& s) { s.theta = std::nan(""); }));
  CHECK_REFUSED(invalid_spec, "sequence length", with([](Spec&) {}, max_sequence_length + 1));
  REQUIRE_OK(with([](Spec&) {}, max_sequence_length));
  CHECK_REFUSED(invalid_spec, "factor is 0", scaling(Linear{}));
  CHECK_REFUSED(invalid_spec, "factor is infinite", scaling(Linear{HUGE_VAL}));
  REQUIRE_OK(scaling(Linear{1 / max_frequency}));
  CHECK_REFUSED(invalid_spec, "over the limit", scaling(Linear{0.99 / max_frequency}));
  CHECK_REFUSED(invalid_spec, "high_freq_factor is 1", scaling(Llama3{8, 4, 1}));
  CHECK_REFUSED(invalid_spec, "original_max_position_embeddings is 0", scaling(Yarn{.factor = 4}));
  CHECK_REFUSED(invalid_spec, "long_factor has 3 values",
                scaling(LongRope{{1, 1, 1, 1}, {1, 1, 1}, 4096, 2}));
  CHECK_REFUSED(invalid_spec, "long_factor is 0",
                scaling(LongRope{{1, 1, 1, 1}, {1, 0, 1, 1}, 4096, 2}));
  CHECK_REFUSED(invalid_spec, "neither is set",
                scaling(LongRope{{1, 1, 1, 1}, {1, 1, 1, 1}, 4096}));
  CHECK_REFUSED(invalid_spec, "inv_freq has 513", scaling(Frequencies{ramp(513, 1, 0)}));
  CHECK_REFUSED(invalid_spec, "inv_freq[1] is NaN", scaling(Frequencies{{1, std::nan(""), 1, 1}}));
  CHECK_REFUSED(invalid_spec, "divisors[2] is 0", scaling(Divisors{{1, 1, 0, 1}}));
  CHECK_REFUSED(invalid_spec, "at most 1", scaling(Proportional{1.5}));
  CHECK_REFUSED(invalid_spec, "add up to the 4 pairs", axes(Sectioned{1, 1, 1}));
  CHECK_REFUSED(invalid_spec, "mrope_section is [1, -1, 1]", axes(Interleaved{1, -1, 1}));
  CHECK_REFUSED(invalid_spec, "count of axes is 5", axes(ListedAxes{5, {0, 1, 2, 3}}));
  CHECK_REFUSED(invalid_spec, "axis[3] is 3", axes(ListedAxes{3, {0, 1, 2, 3}}));
}

// FNV-1a of the words that docs/api.md lists, worked out apart from the library.
TEST_CASE("the fingerprint is fixed, and moves with everything that matters") {
  Spec spec = plain(4);
  spec.scaling = Frequencies{{1, 0.25}};
  CHECK(fingerprint(*make_plan(spec)) == 0x34b4a337b489e025);

  std::vector<std::uint64_t> seen{fingerprint(no_rope)};
  const auto is_new = [&](auto change) {
    Spec other{.head_dim = 16,
               .theta = 1e4,
               .pairing = Pairing::half,
               .scaling = spec.scaling,
               .rotary_dim = 4};
    change(other);
    seen.push_back(fingerprint(*make_plan(other)));
    return std::count(seen.begin(), seen.end(), seen.back()) == 1;
  };
  CHECK(is_new([](Spec&) {}));
  CHECK(is_new([](Spec& s) { s.head_dim = 18; }));
  CHECK(is_new([](Spec& s) { s.rotary_offset = 2; }));
  CHECK(is_new([](Spec& s) { s.pairing = Pairing::adjacent; }));
  CHECK(is_new([](Spec& s) { s.numerics = Numerics::transformers; }));
  CHECK(is_new([](Spec& s) { s.axes = Sectioned{1, 1, 0}; }));
  CHECK(is_new([](Spec& s) { s.axes = Sectioned{1, 0, 1}; }));
  CHECK(is_new([](Spec& s) { s.scaling = Frequencies{{1, std::nextafter(0.25, 1)}}; }));
  CHECK(is_new([](Spec& s) { s.scaling = Frequencies{{1, 0.25}, 2}; }));
  CHECK(is_new([](Spec& s) { s.softmax_multiplier = 2; }));
}

TEST_CASE("a plan can be made again from its visible fields") {
  for (int which = 0; which < scheme_count; ++which) {
    Spec spec = scaled(80, which);
    spec.axes = axis_layout(which % axis_layout_count, 40);
    const Plan want = plan_of(spec);
    Plan fields = want;
    fields.axis_count = 0;
    std::fill_n(fields.phase_whole, max_pairs, 7);
    std::fill_n(fields.phase_fraction, max_pairs, 7);
    const Plan got = *plan_from_fields(fields);
    CHECK(fingerprint(got) == fingerprint(want));
    CHECK(std::equal(got.phase_whole, got.phase_whole + max_pairs, want.phase_whole));
    CHECK(std::equal(got.phase_fraction, got.phase_fraction + max_pairs, want.phase_fraction));
  }
  const auto with = [](auto change) {
    Plan fields = standard;
    change(fields);
    return plan_from_fields(fields);
  };
  CHECK(with([](Plan& p) { p.max_length = 0; })->max_length == max_sequence_length);
  CHECK(plan_from_fields(no_rope)->head_dim == no_rope.head_dim);
  CHECK_REFUSED(invalid_spec, "head_dim is 0", plan_from_fields({}));
  CHECK_REFUSED(invalid_spec, "gain is 0", with([](Plan& p) { p.gain = 0; }));
  CHECK_REFUSED(invalid_spec, "pairing", with([](Plan& p) { p.pairing = {}; }));
  CHECK_REFUSED(invalid_spec, "axis[3] is 1", with([](Plan& p) { p.axis[3] = 1; }));
  CHECK_REFUSED(invalid_spec, "inv_freq[2] is NaN", with([](Plan& p) { p.inv_freq[2] = NAN; }));
}

TEST_CASE("the other rotations go with a stage and with another length, and into no fingerprint") {
  const Spec text{4, 1e4, Pairing::half};
  const Spec dynamic{4, 1e4, Pairing::adjacent, DynamicNtk{2, 8}};
  ModelPlans model = *ModelPlans::make({text}, {0, 0});
  const std::uint64_t before = fingerprint(model);
  CHECK_REFUSED(invalid_argument, "no indexer", model.layer(indexer_layer));
  REQUIRE(model.set_other_layer(indexer_layer, &text));
  REQUIRE(model.set_other_layer(indexer_layer, &dynamic));
  REQUIRE(model.set_other_layer(mtp_layer(0), nullptr));
  CHECK_REFUSED(invalid_argument, "is no vision_layer", model.set_other_layer(2, &text));
  CHECK_REFUSED(invalid_argument, "prediction layer 1", model.layer(mtp_layer(1)));
  CHECK(fingerprint(model) == before);

  const ModelPlans longer = *model.stage(1, 2)->at_length(16);
  CHECK(!longer.layer(0));
  CHECK(longer.layer(mtp_layer(0))->unrotated);
  // Theta grows by (2 x 16 / 8 - 1)^2, so pair 1 is three times slower.
  CHECK(std::abs(longer.layer(indexer_layer)->inv_freq[1] - 0.01 / 3) < 1e-15);
  CHECK(model.plan(indexer_layer, 16)->inv_freq[1] == longer.layer(indexer_layer)->inv_freq[1]);
}

TEST_CASE("a stage takes its layers by global number") {
  const std::vector<Spec> specs{plain(8), scaled(8, 4)};
  const ModelPlans model = *ModelPlans::make(specs, {0, 0, ModelPlans::no_plan, 1});
  const ModelPlans stage = *model.stage(2, 4);
  CHECK(stage.layer(2)->rotary_dim == 0);
  CHECK(fingerprint(*stage.layer(3)) == fingerprint(*make_plan(specs[1])));
  CHECK_REFUSED(invalid_argument, "layer 1 is outside the layers 2 to 3", stage.layer(1));
  CHECK_REFUSED(invalid_argument, "layer 4", model.layer(4));
  CHECK_REFUSED(invalid_argument, "stage", model.stage(2, 2));
  CHECK_REFUSED(invalid_argument, "stage", stage.stage(0, 4));
  CHECK(fingerprint(stage) == fingerprint(model));
  CHECK(fingerprint(model) !=
        fingerprint(*ModelPlans::make(specs, {0, ModelPlans::no_plan, 0, 1})));

  CHECK(stage.max_length() == 4096);
  const ModelPlans longer = *stage.at_length(4097);
  CHECK(fingerprint(*longer.layer(3)) == fingerprint(*make_plan(specs[1], 4097)));
  CHECK(!longer.layer(1));
  const Plan& kept = *ModelPlans::make(specs, {1})->plan(0, 4097);  // outlives its model
  CHECK(fingerprint(kept) == fingerprint(*longer.plan(3)));
  CHECK(stage.plan(2, 4097)->rotary_dim == 0);
  CHECK_REFUSED(invalid_argument, "layer 1 is outside", stage.plan(1, 4097));

  REQUIRE_OK(ModelPlans::make(specs, std::vector<int>(max_layers)));
  CHECK_REFUSED(invalid_spec, "4097 layers",
                ModelPlans::make(specs, std::vector<int>(max_layers + 1)));
  CHECK_REFUSED(invalid_spec, "spec 2", ModelPlans::make(specs, {2}));
}

TEST_CASE("a gain, divisors and blocks of axes go beside a scheme") {
  using namespace ropekit;
  const auto check = [](const Spec& spec, std::int64_t length) {
    const Plan plan = *make_plan(spec, length);
    const test::Reference reference(spec, length);
    test::WorstError worst;
    worst.add(plan.gain / reference.gain - 1);
    for (std::size_t i = 0; i < reference.inv_freq.size(); ++i) {
      if (plan.inv_freq[i] != reference.inv_freq[i])
        worst.add(plan.inv_freq[i] / reference.inv_freq[i] - 1);
      CHECK(plan.axis[i] == static_cast<int>(reference.axis[i]));
    }
    CHECK(worst.value() <= 1e-13);
  };
  for (int which = 0; which < test::scheme_count; ++which) {
    INFO(test::scheme_names.at(static_cast<std::size_t>(which)));
    Spec spec = test::scaled(64, which);
    spec.gain = 0.75;
    spec.divisors = test::ramp(32, 1, 0.5);
    check(spec, 5000);
    spec.axes = AxisBlocks{{8, 24, 32}};
    if (make_plan(spec)) check(spec, 5000);  // a scheme's own lists are for one block
  }
  Spec spec = test::plain(64);
  spec.axes = AxisBlocks{{8, 24, 32}};
  CHECK(make_plan(spec)->axis_count == 3);
  for (const AxisBlocks& blocks :
       {AxisBlocks{{8, 24}}, {{8, 0, 56}}, {{31, 33}}, {{64, 2}}, {{-2, 66}}}) {
    spec.axes = blocks;
    CHECK_REFUSED(invalid_spec, "add up to 64", make_plan(spec));
  }
  CHECK_REFUSED(invalid_spec, "divisors has 1",
                make_plan({.head_dim = 4, .theta = 2, .pairing = Pairing::half, .divisors = {1}}));
  CHECK_REFUSED(
      invalid_spec, "divisors[1] is NaN",
      make_plan({.head_dim = 4, .theta = 2, .pairing = Pairing::half, .divisors = {1, NAN}}));
  CHECK_REFUSED(invalid_spec, "gain is 0",
                make_plan({.head_dim = 4, .theta = 2, .pairing = Pairing::half, .gain = 0}));

  const Spec doubling{64, 1e4, Pairing::half, DynamicNtk{2, 2048, true}};
  for (const std::int64_t length : {2048, 2049, 4096, 5000}) check(doubling, length);
  CHECK(make_plan(doubling, 5000)->max_length == 8192);
}

}  // namespace
}  // namespace test
