// Bad calls are refused, with the cause, before anything is written.
#include <limits>
#include <set>

#include "kernel_test.hpp"
#include "ropekit/plan/make_plan.hpp"
#include "ropekit/plan/transition.hpp"

namespace test {
namespace {

using ropekit::bthd;
using ropekit::max_position;
using ropekit::thd;
using View = ropekit::View<float>;
constexpr std::int64_t huge = std::numeric_limits<std::int64_t>::max();

// Every test ends by checking that the memory is as it was.
struct Untouched {
  Tensor memory{DType::f32, dense(1, 1, 1, 4096), 1};
  const std::vector<unsigned char> before = memory.bytes;
  float* data = memory.view().data;
  const Plan plan = plan_of(plain(8));
  const Positions first = Positions::start(1);
  const View q = bthd(data, 2, 3, 2, 8);
  const View k = bthd(data + 1000, 2, 3, 1, 8);
  const View spare = bthd(data + 2000, 2, 3, 1, 8);

  ~Untouched() { CHECK((memory.bytes == before)); }

  ropekit::Status with_k(const auto& keys) const { return kernels::apply(plan, first, q, keys); }
  ropekit::Status at(const Positions& where) const { return kernels::apply(plan, where, q, k); }
};

TEST_CASE_METHOD(Untouched, "bad shapes") {
  CHECK_REFUSED(invalid_argument, "k has head_dim 6; the plan has 8",
                with_k(bthd(k.data, 2, 3, 1, 6)));
  CHECK_REFUSED(invalid_argument, "but k has 2 with 4", with_k(bthd(k.data, 2, 4, 1, 8)));
  CHECK_REFUSED(invalid_argument, "but k has 1 with 3", with_k(thd(k.data, 3, 1, 8)));
  CHECK_REFUSED(invalid_argument, "negative", with_k(bthd(k.data, 2, 3, -1, 8)));
  CHECK_REFUSED(invalid_argument, "k has null data", with_k(View{nullptr, k.layout}));
  CHECK_REFUSED(invalid_argument, "the output has null data",
                with_k(into(k, View{nullptr, k.layout})));
  CHECK_REFUSED(invalid_argument, "its output has [2, 3, 2, 8]",
                with_k(into(k, bthd(spare.data, 2, 3, 2, 8))));
  CHECK_REFUSED(invalid_argument, "its output has [3, 2, 1, 8]",
                with_k(into(k, bthd(spare.data, 3, 2, 1, 8))));
  CHECK_REFUSED(invalid_argument, "overflow", with_k(bthd(k.data, 2, 3, huge / 4, 8)));
  CHECK_REFUSED(invalid_argument, "overflow", with_k(bthd(k.data, 2, 3, 1, 8, huge / 2)));
  CHECK_REFUSED(invalid_argument, "overflow", with_k(View{k.data, {2, 3, 1, 8, -huge - 1, 8, 8}}));
  CHECK_REFUSED(invalid_argument, "from 1 to 1024",
                kernels::apply(ropekit::no_rope, first, thd(data, 1, 1, 1025)));
  CHECK_REFUSED(invalid_argument, "part is 2 of 2", kernels::apply(plan, first, q, {2, 2}));
  CHECK_REFUSED(invalid_argument, "part is 0 of 0", kernels::apply(plan, first, q, {0, 0}));
  CHECK_REFUSED(invalid_argument, "create a plan with make_plan", kernels::apply(Plan{}, first, q));
  CHECK_REFUSED(invalid_argument, "create a plan with make_plan",
                kernels::apply(ropekit::Rotation{}, q));
}

TEST_CASE_METHOD(Untouched, "plans that were filled in or edited by hand") {
  Plan by_hand = plan;
  std::fill_n(by_hand.phase_whole, 4, 0);
  std::fill_n(by_hand.phase_fraction, 4, 0);
  std::vector<float> storage(rotation_floats_per_token(plan));
  CHECK_REFUSED(invalid_argument, "plan_from_fields", kernels::apply(by_hand, first, q));
  CHECK_REFUSED(invalid_argument, "plan_from_fields", kernels::shift(by_hand, 1, q));
  CHECK_REFUSED(invalid_argument, "plan_from_fields",
                kernels::make_rotation(by_hand, first, 1, 1, storage));

  const Plan wide = plan_of(plain(1000));
  for (int pair = 0; pair < 500; ++pair) {
    for (const double factor : {-1.0, 0.5, 1 + 1e-10, std::nan("")}) {
      Plan edited = wide;
      edited.inv_freq[pair] *= factor;
      CHECK_REFUSED(invalid_argument, "inv_freq[" + std::to_string(pair) + "]",
                    kernels::apply(edited, first, thd(data, 1, 1, 1000)));
    }
  }
  Plan edited = plan;
  edited.gain = 0;
  CHECK_REFUSED(invalid_argument, "gain is 0", kernels::apply(edited, first, q));
  edited = plan;
  edited.axis_count = 2;
  edited.axis[3] = 2;
  CHECK_REFUSED(invalid_argument, "another axis",
                kernels::apply(edited, Positions::axes(Ids(6), 2), q));
}

TEST_CASE("an edited plan is obeyed once it has been through plan_from_fields") {
  for (const double frequency : {0.5, -3.14159265358979, 200.0}) {
    Plan edited = plan_of(plain(2));
    edited.inv_freq[0] = frequency;
    float pair[] = {1, 0};
    REQUIRE_OK(
        kernels::apply(*plan_from_fields(edited), Positions::start(1001), thd(pair, 1, 1, 2)));
    CHECK(std::abs(pair[1] - std::sin(1001.0L * frequency)) <= 1.5e-7);
  }
}

TEST_CASE_METHOD(Untouched, "empty calls succeed") {
  for (const View& empty : {bthd<float>(nullptr, 0, 3, 2, 8), bthd<float>(nullptr, 2, 0, 2, 8),
                            bthd<float>(nullptr, 2, 3, 0, 8)}) {
    REQUIRE_OK(kernels::apply(plan, first, empty, empty, {1, 3}));
    REQUIRE_OK(kernels::shift(plan, 5, empty));
  }
  REQUIRE_OK(kernels::apply(plan, Positions::ids({}), thd(data, 0, 1, 8)));
  REQUIRE_OK(kernels::apply(plan, Positions::packed(Ids{0}), thd(data, 0, 1, 8)));
  REQUIRE_OK(kernels::make_rotation(plan, first, 0, 5, {}));
  REQUIRE_OK(kernels::apply(ropekit::no_rope, first, q, k));
}

TEST_CASE_METHOD(Untouched, "bad positions") {
  const Ids six(6);
  CHECK_REFUSED(invalid_argument, "has 5 ids", at(Positions::ids(Ids(5))));
  CHECK_REFUSED(invalid_argument, "has 3 axes; the plan takes 1", at(Positions::axes(Ids(18), 3)));
  CHECK_REFUSED(invalid_argument, "has 0 axes", at(Positions::axes(six, 0)));
  CHECK_REFUSED(invalid_argument, "null data",
                at(Positions::ids({static_cast<const int*>(nullptr), 6})));
  CHECK_REFUSED(invalid_argument, "needs a batch of 1", at(Positions::axes(six, 1, 0, 3)));
  CHECK_REFUSED(invalid_argument, "do not fit", at(Positions::axes(six, 1, 4, 3)));
  CHECK_REFUSED(invalid_argument, "2147483648 is outside", at(Positions::start(max_position - 1)));
  CHECK_REFUSED(invalid_argument, "-2147483648 is outside",
                at(Positions::start(-max_position - 1)));
  CHECK_REFUSED(invalid_argument, "is outside", at(Positions::start(huge)));
  CHECK_REFUSED(invalid_argument, "2147483648 is outside",
                at(Positions::ids(Ids{0, 0, 0, 0, 0, max_position + 1})));
  CHECK_REFUSED(invalid_argument, "3 offsets", at(Positions::offsets(Ids(3))));
  CHECK_REFUSED(invalid_argument, "is outside", at(Positions::offsets(Ids{0, max_position})));
  CHECK_REFUSED(invalid_argument, "padding[1] is -1", at(Positions::left_padded(Ids{0, -1})));
  CHECK_REFUSED(invalid_argument, "batch of 1", at(Positions::packed(Ids{0, 3})));
  CHECK_REFUSED(invalid_argument, "delta 2147483648", kernels::shift(plan, max_position + 1, k));

  const auto packed = [&](const Ids& ends, const Ids& starts) {
    return kernels::apply(plan, Positions::packed(ends, starts), thd(data, 6, 1, 8));
  };
  CHECK_REFUSED(invalid_argument, "cumulative_lengths[1] is 7", packed({0, 7}, {}));
  CHECK_REFUSED(invalid_argument, "cumulative_lengths[0] is 1", packed({1, 5}, {}));
  CHECK_REFUSED(invalid_argument, "cumulative_lengths[0] is -1", packed({-1}, {}));
  CHECK_REFUSED(invalid_argument, "is empty", packed({}, {}));
  CHECK_REFUSED(invalid_argument, "cumulative_lengths[2] is 2", packed({0, 4, 2, 6}, {}));
  CHECK_REFUSED(invalid_argument, "cumulative_lengths[1] is 9", packed({0, 9, 6}, {}));
  CHECK_REFUSED(invalid_argument, "starts has 1", packed({0, 4, 6}, {0}));

  Spec mrope = plain(8);
  mrope.axes = ropekit::Sectioned{2, 1, 1};
  CHECK_REFUSED(invalid_argument, "has 2 axes; the plan takes 3",
                kernels::apply(plan_of(mrope), Positions::axes(six, 2), q));
  CHECK_REFUSED(invalid_argument, "not 3 equal rows",
                kernels::apply(plan_of(mrope), Positions::axes(Ids(10), 3), q));
}

TEST_CASE("a length-dependent plan serves its last position and refuses the next") {
  Tensor x(DType::f32, dense(1, 1, 1, 8), 1);
  for (const int which : {4, 5}) {
    const Plan plan = *make_plan(scaled(8, which));
    REQUIRE_OK(rotate(plan, Positions::start(4095), x));
    CHECK_REFUSED(invalid_argument, "make the plan for the longer sequence",
                  rotate(plan, Positions::start(4096), x));
    REQUIRE_OK(rotate(pinned(plan), Positions::start(4096), x));
    REQUIRE_OK(kernels::shift(plan, 5000, x.view()));
  }
}

TEST_CASE_METHOD(Untouched, "bad norms, caches and rotations") {
  const std::vector<float> weight(8, 1);
  CHECK_REFUSED(invalid_argument, "7 weights", with_k(normed(k, {weight.data(), 7, 1e-6F})));
  CHECK_REFUSED(invalid_argument, "null weights", with_k(normed(k, {nullptr, 8, 1e-6F})));
  CHECK_REFUSED(invalid_argument, "epsilon 0", with_k(normed(k, {weight.data(), 8})));
  CHECK_REFUSED(invalid_argument, "epsilon NaN",
                with_k(normed(k, {weight.data(), 8, std::nanf("")})));
  CHECK_REFUSED(invalid_argument, "epsilon infinite",
                with_k(normed(k, {weight.data(), 8, HUGE_VALF})));

  CHECK_REFUSED(invalid_argument, "slots[5] is 6; the cache has 6",
                with_k(into(k, spare, Ids{0, 1, 2, 3, 4, 6})));
  CHECK_REFUSED(invalid_argument, "may end early only", with_k(into(k, spare, Ids{0, 1, 2, 3, 4})));
  CHECK_REFUSED(invalid_argument, "slots has 7", with_k(into(k, spare, Ids(7, -1))));
  CHECK_REFUSED(invalid_argument, "slots[5] is 2, which",
                with_k(into(k, spare, Ids{2, -1, -1, 3, 0, 2})));
  CHECK_REFUSED(invalid_argument, "slots[1] is 0, which",
                with_k(into(k, spare, Ids{0, 0, 1, 2, 3, 4})));

  Spec spec = plain(8);
  spec.numerics = ropekit::Numerics::transformers;
  const Plan parity = plan_of(spec);
  CHECK_REFUSED(invalid_argument, "exact",
                kernels::apply(parity, first, normed(k, {weight.data(), 8, 1e-6F})));
  CHECK_REFUSED(invalid_argument, "exact", kernels::shift(parity, 1, k));
  CHECK_REFUSED(invalid_argument, "exact", inverse(parity));

  std::vector<float> storage(6 * rotation_floats_per_token(plan));
  CHECK_REFUSED(invalid_argument, "7 tokens need",
                kernels::make_rotation(plan, first, 1, 7, storage));
  CHECK_REFUSED(invalid_argument, "negative", kernels::make_rotation(plan, first, -1, -6, storage));
  CHECK_REFUSED(invalid_argument, "not 2 with 3",
                kernels::apply(*kernels::make_rotation(plan, first, 3, 2, storage), q));
}

TEST_CASE_METHOD(Untouched, "bad windows and forms of norm") {
  CHECK_REFUSED(invalid_argument, "does not hold 8 rotary dims from dim 1", with_k(windowed(k, 1)));
  CHECK_REFUSED(invalid_argument, "from dim -1", with_k(windowed(k, -1)));
  CHECK_REFUSED(invalid_argument, "from 1 to 1024", with_k(unrotated(bthd(k.data, 2, 3, 0, 1025))));
  CHECK_REFUSED(invalid_argument, "negative", with_k(unrotated(head_slice(k, 4, 5))));
  CHECK_REFUSED(invalid_argument, "but v has 1 with 3",
                kernels::apply(plan, first, q, k, unrotated(thd(spare.data, 3, 1, 5))));
  const ropekit::Float16 weight[16]{};
  using ropekit::RmsNormOf;
  CHECK_REFUSED(
      invalid_argument, "needs heads x head_dim, 16",
      kernels::apply(plan, first,
                     normed(q, RmsNormOf<ropekit::Float16>{weight, 8, 1e-6F, false, true})));
  CHECK_REFUSED(
      invalid_argument, "has 16 weights",
      kernels::apply(plan, first, normed(q, RmsNormOf<ropekit::Float16>{weight, 16, 1e-6F})));
  CHECK_REFUSED(invalid_argument, "without weights",
                with_k(normed(k, RmsNormOf<void>{weight, 8, 1e-6F})));
}

TEST_CASE_METHOD(Untouched, "bad scales") {
  const auto fp8 = bthd(reinterpret_cast<ropekit::Float8E4M3*>(spare.data), 2, 3, 2, 8);
  const auto to = [&](const auto& out) { return kernels::apply(plan, first, k, into(q, out)); };
  for (const float bad : {0.0F, -1.0F, HUGE_VALF, std::nanf(""), std::nextafter(1e-30F, 0.0F),
                          std::nextafter(1e30F, HUGE_VALF)}) {
    CHECK_REFUSED(invalid_argument, "has a scale of", to(scaled(fp8, bad)));
    CHECK_REFUSED(invalid_argument, "has a scale of", to(scaled(fp8, std::vector{1.0F, bad})));
  }
  for (const float limit : {1e-30F, 1e30F}) {
    REQUIRE_OK(kernels::prepare({plan, first}, into(q, scaled(fp8, limit))));
  }
  CHECK_REFUSED(invalid_argument, "has 3 scales", to(scaled(fp8, std::vector(3, 1.0F))));
  CHECK_REFUSED(invalid_argument, "has 0 scales", to(scaled(fp8, std::span<const float>())));
  CHECK_REFUSED(invalid_argument, "output overlaps", to(scaled(fp8, std::span(k.data, 2))));

  const auto int8 = bthd(reinterpret_cast<std::int8_t*>(spare.data), 2, 3, 2, 8);
  const auto scales_at = [&](float* at) { return scaled(int8, bthd(at, 2, 3, 2, 1)); };
  CHECK_REFUSED(invalid_argument, "they need [2, 3, 2, 1]",
                to(scaled(int8, bthd(data + 3000, 2, 3, 1, 1))));
  CHECK_REFUSED(invalid_argument, "scales has null data", to(scales_at(nullptr)));
  CHECK_REFUSED(invalid_argument, "overlap its input or its output",
                to(scales_at(spare.data + 23)));
  CHECK_REFUSED(invalid_argument, "overlap its input or its output", to(scales_at(q.data)));
  CHECK_REFUSED(invalid_argument, "q and k overlap", to(scales_at(k.data)));
  CHECK_REFUSED(invalid_argument, "q and k overlap",
                kernels::apply(plan, first, into(q, scales_at(k.data)), k));
  CHECK_REFUSED(invalid_argument, "overlap each other",
                to(scaled(int8, View{data + 3000, {2, 3, 2, 1, 0, 2, 1}})));
}

TEST_CASE_METHOD(Untouched, "bad plans for the sequences of a batch") {
  Plan plans[] = {plan, *make_plan(scaled(8, 4))};
  const auto with = [&](const Ids& indices, std::int64_t start = 0) {
    return kernels::apply({plans, indices, Positions::start(start)}, q, k);
  };
  CHECK_REFUSED(invalid_argument, "plan_indices[1] is 2", with({0, 2}));
  CHECK_REFUSED(invalid_argument, "plan_indices[0] is -1", with({-1, 0}));
  CHECK_REFUSED(invalid_argument, "each of the 2 sequences", with({0, 0, 0}));
  CHECK_REFUSED(invalid_argument, "4096 is outside", with({0, 1}, 4094));
  CHECK_REFUSED(invalid_argument, "list of plans is empty",
                kernels::apply({std::span<const Plan>(), Ids(2), first}, q));
  plans[1].inv_freq[0] = 0.5;
  CHECK_REFUSED(invalid_argument, "plan_from_fields", with({0, 1}));
  plans[1] = plan_of(plain(8, Pairing::adjacent));
  CHECK_REFUSED(invalid_argument, "plans 0 and 1 differ", with({0, 0}));
}

// The slots lie close together, and then far apart, which takes the other search.
TEST_CASE("a repeated slot is found in any pass of either search") {
  const Plan plan = plan_of(plain(2));
  for (const auto& [tokens, spread] : {std::pair{3000, 1}, {3000, 1000}, {9000, 100}}) {
    std::vector<float> k(2 * static_cast<std::size_t>(tokens));
    Ids slots;
    const ropekit::ReservedSlot reserved{std::int64_t{7} * spread};
    for (std::int64_t t = tokens; t > 0; --t) {
      slots.push_back(t % 14 == 0 ? -1 : t % 7 == 0 ? reserved.slot : t * spread);
    }
    // A cache without heads has slots, and needs no memory.
    const auto keys =
        into(thd(k.data(), tokens, 0, 2), bthd<float>(nullptr, 4000, 1000, 0, 2), slots, reserved);
    REQUIRE_OK(kernels::apply(plan, Positions::start(0), keys));
    for (const std::size_t earlier : {0U, 1024U, 2997U}) {
      slots.back() = slots[earlier];
      CHECK_REFUSED(invalid_argument, "slots[" + std::to_string(tokens - 1) + "]",
                    kernels::apply(plan, Positions::start(0), keys));
    }
  }
}

// So many tokens are searched by marking, in stretches of 2^18 slots from the lowest.
TEST_CASE("a repeated slot is found at either end of a stretch of the cache") {
  constexpr int tokens = 5000;
  constexpr std::int64_t stretch = 1 << 18;
  const Plan plan = plan_of(plain(2));
  std::vector<float> k(std::size_t{2} * tokens);
  Ids slots{2 * stretch, 2 * stretch - 1, stretch, stretch - 1};
  for (std::int64_t slot = 0; std::ssize(slots) < tokens; ++slot) slots.push_back(slot);
  const auto keys =
      into(thd(k.data(), tokens, 0, 2), bthd<float>(nullptr, 1000, 1000, 0, 2), slots);
  REQUIRE_OK(kernels::apply(plan, Positions::start(0), keys));
  for (std::size_t earlier = 0; earlier < 5; ++earlier) {
    slots.back() = slots[earlier];
    CHECK_REFUSED(invalid_argument, "slots[4999] is " + std::to_string(slots.back()),
                  kernels::apply(plan, Positions::start(0), keys));
  }
}

TEST_CASE_METHOD(Untouched, "shared slots must fit each cache") {
  const Ids slots{0, 1, 2, 3, 4, 5};
  CHECK_REFUSED(invalid_argument, "the cache has 5 slots",
                kernels::apply(plan, first, q, into(k, spare, slots),
                               into(unrotated(k), thd(data + 3000, 5, 1, 8), slots)));
  CHECK_REFUSED(
      invalid_argument, "k and v overlap",
      kernels::apply(plan, first, q, into(k, spare, slots), into(unrotated(k), spare, slots)));
}

TEST_CASE_METHOD(Untouched, "overlaps") {
  CHECK_REFUSED(invalid_argument, "k and its output overlap",
                with_k(into(k, View{k.data + 1, k.layout})));
  CHECK_REFUSED(invalid_argument, "k and its output overlap",
                with_k(into(k, bthd(k.data, 2, 3, 1, 8, 16))));
  CHECK_REFUSED(invalid_argument, "k and its output overlap",
                with_k(into(k, k, Ids{0, 1, 2, 3, 4, 5})));
  CHECK_REFUSED(invalid_argument, "k and its output overlap",
                with_k(into(k, bthd(reinterpret_cast<ropekit::Float16*>(k.data), 2, 3, 1, 8))));
  CHECK_REFUSED(invalid_argument, "q and k overlap", with_k(q));
  CHECK_REFUSED(invalid_argument, "q and k overlap", with_k(View{data + 95, k.layout}));
  CHECK_REFUSED(invalid_argument, "q and k overlap", with_k(into(View{data, k.layout}, spare)));
  CHECK_REFUSED(invalid_argument, "q and k overlap",
                kernels::apply(plan, first, into(k, spare), k));
  CHECK_REFUSED(invalid_argument, "overlap each other",
                with_k(View{k.data, {2, 3, 1, 8, 0, 8, 8}}));
  CHECK_REFUSED(invalid_argument, "overlap each other", with_k(bthd(k.data, 2, 3, 1, 8, 7)));
  CHECK_REFUSED(invalid_argument, "norm weights", with_k(normed(k, {data + 4, 8, 1e-6F})));

  std::vector<std::int32_t> shared(8);
  const View aliased = thd(reinterpret_cast<float*>(shared.data()), 1, 1, 8);
  const ropekit::Integers inside(&shared[7], 1);
  CHECK_REFUSED(invalid_argument, "positions",
                kernels::apply(plan, Positions::ids(inside), aliased));
  CHECK_REFUSED(invalid_argument, "slots",
                kernels::apply(plan, first, into(thd(data, 1, 1, 8), aliased, inside)));
}

std::multiset<const float*> elements_of(const View& view) {
  std::multiset<const float*> elements;
  const Layout& l = view.layout;
  for_each_head(l, [&](Index i) {
    for (int d = 0; d < l.head_dim; ++d) {
      elements.insert(view.data + i.b * l.batch_stride + i.t * l.token_stride +
                      i.h * l.head_stride + d);
    }
  });
  return elements;
}

TEST_CASE("views are refused exactly when they share an element") {
  std::vector<float> memory(2000);
  const Plan plan = plan_of(plain(2));
  Random random(11);
  int refused = 0;
  constexpr int trials = 4000;
  for (int trial = 0; trial < trials; ++trial) {
    const std::int64_t batch = random.between(1, 2);
    const std::int64_t tokens = random.between(1, 3);
    const auto any_view = [&] {
      return View{memory.data() + random.between(980, 1020),
                  {batch, tokens, random.between(1, 3), 2, random.between(-60, 60),
                   random.between(-30, 30), random.between(-12, 12)}};
    };
    const View q = any_view();
    const View k = any_view();
    std::multiset<const float*> all = elements_of(q);
    all.merge(elements_of(k));
    const bool shared = std::adjacent_find(all.begin(), all.end()) != all.end();
    INFO("trial " << trial);
    REQUIRE(!kernels::apply(plan, Positions::start(0), q, k) == shared);
    refused += shared ? 1 : 0;
  }
  CHECK(refused > trials / 10);
  CHECK(refused < trials * 9 / 10);
}

}  // namespace
}  // namespace test
