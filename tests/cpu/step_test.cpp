// The whole step in one call: V, 8-bit caches, latent attention, several plans, prepared calls.
#include <numeric>
#include <thread>

#include "kernel_test.hpp"
#include "ropekit/plan/transition.hpp"

namespace test {
namespace {

using ropekit::BFloat16;
using ropekit::Float8E4M3;
using ropekit::thd;

// Packed QKV, with paged caches for K in fp8 and V in int8. Each cache has slots of its own, so
// that a kernel which takes one list for the other fails.
struct Step {
  Plan plan = plan_of(scaled(48, 3));
  Tensor qkv{DType::bf16, dense(1, 37, 8, 48), 1};
  Tensor keys{DType::f8_e4m3, dense(5, 8, 2, 48), 2};
  Tensor values{DType::i8, dense(5, 8, 2, 48), 3};
  Tensor scales{DType::f32, dense(5, 8, 2, 1), 4};
  Tensor weights{DType::bf16, dense(1, 1, 1, 48), 5};
  Ids slots, value_slots;
  Positions positions = Positions::start(900);

  Step() {
    for (int t = 0; t < 37; ++t) {
      slots.push_back(t == 5 ? -1 : t * 7 % 40);
      value_slots.push_back(t == 9 ? -1 : (t * 11 + 3) % 40);
    }
  }
  auto heads(int first, int count) {
    return thd(qkv.view<BFloat16>().data + std::int64_t{first} * 48, 37, count, 48, 384);
  }
  auto norm() { return ropekit::RmsNormOf<BFloat16>{weights.view<BFloat16>().data, 48, 1e-6F}; }
  auto q() { return normed(heads(0, 4), norm()); }
  auto k() {
    return into(normed(heads(4, 2), norm()), scaled(keys.view<Float8E4M3>(), 0.01F), slots);
  }
  auto v() {
    return into(unrotated(heads(6, 2)), scaled(values.view<std::int8_t>(), scales.view()),
                value_slots);
  }
  bool operator==(const Step& other) const {
    return qkv.bytes == other.qkv.bytes && keys.bytes == other.keys.bytes &&
           values.bytes == other.values.bytes && scales.bytes == other.scales.bytes;
  }
};

Step in_separate_calls() {
  Step s;
  REQUIRE_OK(kernels::apply(s.plan, s.positions, s.q()));
  REQUIRE_OK(kernels::apply(s.plan, s.positions, s.k()));
  REQUIRE_OK(kernels::apply(s.plan, s.positions, s.v()));
  return s;
}

TEST_CASE("Q, K and V in one call equal separate calls, from every source of angles") {
  const Step want = in_separate_calls();
  CHECK_FALSE((want == Step()));
  const auto is_right = [&](auto angles_of) {
    Step s;
    REQUIRE_OK(kernels::apply(angles_of(s), s.q(), s.k(), s.v()));
    return s == want;
  };
  CHECK(is_right([](Step& s) { return ropekit::Angles(s.plan, s.positions); }));
  std::vector<float> memory(std::size_t{1000} * 64);
  CHECK(is_right(
      [&](Step& s) { return *kernels::make_rotation(s.plan, s.positions, 1, 37, memory); }));
  CHECK(is_right([&](Step& s) {
    const auto table = ropekit::vllm_table(std::span(memory).first(48000), 1000);
    REQUIRE_OK(kernels::fill_table(s.plan, Positions::start(0), table));
    return ropekit::Angles(s.plan, table, s.positions);
  }));
}

TEST_CASE("K and V are each written at their own slots", "[cuda]") {
  const float k[] = {1, 2, /**/ 3, 4, /**/ 5, 6};
  const float v[] = {11, 12, /**/ 13, 14, /**/ 15, 16};
  std::vector<float> keys(8);
  std::vector<float> values(8);
  REQUIRE_OK(
      kernels::apply(plan_of(plain(2)), Positions::ids(Ids{0, 0, 0}),
                     into(thd(k, 3, 1, 2), thd(keys.data(), 4, 1, 2), Ids{2, -1, 0}),
                     into(unrotated(thd(v, 3, 1, 2)), thd(values.data(), 4, 1, 2), Ids{3, 1, -1})));
  CHECK(keys == std::vector<float>{5, 6, 0, 0, 1, 2, 0, 0});
  CHECK(values == std::vector<float>{0, 0, 13, 14, 0, 0, 11, 12});
}

TEST_CASE("tokens whose slots follow each other are written as they would be alone") {
  // The runs cross pages, which have gaps between them, and are broken by skips and jumps.
  const auto make_step = [] {
    Step s;
    s.keys = Tensor(DType::f8_e4m3, {5, 8, 2, 48, 800, 96, 48}, 2);
    s.values = Tensor(DType::i8, {5, 8, 2, 48, 900, 100, 48}, 3);
    for (std::size_t t = 0; t < 37; ++t) {
      s.slots[t] = t == 3 || t == 4 ? -1 : static_cast<int>(t + 21) % 40;
      s.value_slots[t] = t == 20 ? -1 : static_cast<int>(t + 2);
    }
    return s;
  };
  Step together = make_step();
  REQUIRE_OK(
      kernels::apply(together.plan, together.positions, together.q(), together.k(), together.v()));
  Step alone = make_step();
  for (int t = 0; t < 37; ++t) {
    REQUIRE_OK(
        kernels::apply(alone.plan, alone.positions, alone.q(), alone.k(), alone.v(), {t, 37}));
  }
  CHECK((together == alone));
}

TEST_CASE("V's slots are checked when K's are good") {
  Step s;
  s.value_slots[2] = 40;
  CHECK_REFUSED(invalid_argument, "slots[2] is 40",
                kernels::apply(s.plan, s.positions, s.q(), s.k(), s.v()));
  CHECK((s == Step()));
}

TEST_CASE("a prepared call gives the same bits from any number of threads", "[threads]") {
  const Step want = in_separate_calls();
  for (const int count : {1, 3, 40}) {
    Step s;
    const auto call = kernels::prepare({s.plan, s.positions}, s.q(), s.k(), s.v());
    REQUIRE_OK(call);
    CHECK((s == Step()));
    std::vector<std::thread> threads(static_cast<std::size_t>(count));
    int index = 0;
    for (std::thread& thread : threads)
      thread = std::thread([&, own = index++] { call->run({own, count}).value(); });
    for (std::thread& thread : threads) thread.join();
    CHECK((s == want));
    CHECK_REFUSED(invalid_argument, "part is 3 of 3", call->run({3, 3}));
  }
  Step s;
  s.slots[1] = 0;
  CHECK_REFUSED(invalid_argument, "slots[1] is 0", kernels::prepare({s.plan, s.positions}, s.k()));
  CHECK_REFUSED(invalid_argument, "create it with prepare", ropekit::PreparedCall().run());
}

TEST_CASE("a prepared call and Angles keep a temporary plan") {
  const Step want = in_separate_calls();
  // The plan's memory is given another plan before the call runs.
  Step s;
  Plan passing = s.plan;
  const auto call = kernels::prepare({passing, s.positions}, s.q(), s.k(), s.v());
  const ropekit::Angles kept(static_cast<Plan&&>(passing), s.positions);
  passing = plan_of(plain(48));
  REQUIRE_OK(call->run());
  CHECK((s == want));
  Step again;
  REQUIRE_OK(kernels::apply(ropekit::Angles(kept), again.q(), again.k(), again.v()));
  CHECK((again == want));

  const ropekit::Angles borrowing(passing, s.positions);
  passing = plan_of(plain(512));
  CHECK_REFUSED(invalid_argument, "the plan has 512", kernels::apply(borrowing, s.heads(0, 4)));
  static_assert(!std::constructible_from<ropekit::Angles, std::vector<Plan>, Ids&, Positions>);
  static_assert(std::constructible_from<ropekit::Angles, std::span<Plan>, Ids&, Positions>);
}

TEST_CASE("a prepared call checks what it borrows each time it runs") {
  Step s;
  Ids ids(37, 3);
  Plan plans[] = {s.plan};
  const int first[] = {0};
  const auto call = kernels::prepare({plans, first, Positions::ids(ids)}, s.q(), s.k(), s.v());
  s.slots[2] = 40;
  CHECK_REFUSED(invalid_argument, "slots[2] is 40", call->run());
  s.slots[2] = s.slots[3];
  CHECK_REFUSED(invalid_argument, "earlier token", call->run({0, 37}));
  s.slots[2] = 14;
  ids[0] = std::int64_t{1} << 40;
  CHECK_REFUSED(invalid_argument, "is outside", call->run());
  std::iota(ids.begin(), ids.end(), 900);
  plans[0] = plan_of(plain(512));
  CHECK_REFUSED(invalid_argument, "changed its window", call->run());
  CHECK((s == Step()));
  plans[0] = s.plan;
  REQUIRE_OK(call->run());
  CHECK((s == in_separate_calls()));

  CHECK_REFUSED(invalid_argument, "temporary",
                kernels::prepare({s.plan, Positions::ids(Ids(37))}, s.q()));
  CHECK_REFUSED(
      invalid_argument, "temporary",
      kernels::prepare({s.plan, s.positions},
                       into(s.heads(4, 2), scaled(s.keys.view<Float8E4M3>(), 1.0F), Ids(s.slots))));
}

TEST_CASE("a rotation is refused once its storage holds another") {
  Step s;
  std::vector<float> storage(37 * rotation_floats_per_token(s.plan));
  const auto first = kernels::make_rotation(s.plan, s.positions, 1, 37, storage, {0, 2});
  REQUIRE_OK(kernels::make_rotation(s.plan, s.positions, 1, 37, storage, {1, 2}));
  REQUIRE_OK(kernels::apply(*first, s.q()));
  REQUIRE_OK(kernels::make_rotation(plan_of(plain(48)), s.positions, 1, 37, storage));
  CHECK_REFUSED(invalid_argument, "storage of this rotation", kernels::apply(*first, s.q()));
}

TEST_CASE("a latent plan's own offset does not fit a cached row") {
  Spec spec = plain(192);
  spec.rotary_offset = 128;
  const Plan plan = plan_of(spec);
  std::vector<float> row(576, 1);
  const auto at = [&](std::int64_t width, int offset) {
    return kernels::apply(plan, Positions::start(1),
                          windowed(thd(row.data(), 1, 1, width), offset));
  };
  CHECK_REFUSED(invalid_argument, "give windowed 512", at(576, plan.rotary_offset));
  REQUIRE_OK(at(576, 512));
  REQUIRE_OK(at(192, 128));
}

TEST_CASE("an unrotated layer's plan takes any width, and an emptied window is refused") {
  float x[] = {1, 2, 3};
  REQUIRE_OK(kernels::apply(ropekit::no_rope_of(128), Positions::start(1), thd(x, 1, 1, 3)));
  CHECK((x[0] == 1 && x[1] == 2));
  Plan edited = plan_of(plain(2));
  edited.rotary_dim = 0;
  CHECK_REFUSED(invalid_argument, "rotary_dim 0",
                kernels::apply(edited, Positions::start(1), thd(x, 1, 1, 2)));
}

TEST_CASE("int8 rounds ties to even, and marks a head that is not finite", "[cuda]") {
  const float nan = std::nanf("");
  const float x[] = {254, -1, 3, -5, /**/ 0, 0, 0, 0, /**/ 1, nan, 2, 3, /**/ 1, 2, -HUGE_VALF, 3};
  std::vector<std::int8_t> codes(16, 9);
  float scales[4];
  REQUIRE_OK(kernels::apply(
      ropekit::no_rope, Positions::start(0),
      into(thd(x, 1, 4, 4), scaled(thd(codes.data(), 1, 4, 4), thd(scales, 1, 4, 1)))));
  CHECK(codes == std::vector<std::int8_t>{127, 0, 2, -2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0});
  CHECK(
      (scales[0] == 2 && scales[1] == 0x1p-126F && std::isnan(scales[2]) && std::isnan(scales[3])));
}

TEST_CASE("with transformers numerics, a key is rounded to its own type before the cache's") {
  Spec spec = plain(40);
  spec.numerics = ropekit::Numerics::transformers;
  Tensor k(DType::bf16, dense(1, 3, 2, 40), 1);
  Tensor wide(DType::f32, k.layout, 2);
  REQUIRE_OK(
      kernels::apply(plan_of(spec), Positions::start(70), into(k.view<BFloat16>(), wide.view())));
  REQUIRE_OK(rotate(plan_of(spec), Positions::start(70), k));
  for_each_head(k.layout, [&](Index i) { CHECK((wide.head(i) == k.head(i))); });
}

TEST_CASE("latent attention: Q, the rotary key and the latent in one call", "[cuda]") {
  Spec spec = plain(192, Pairing::adjacent);
  spec.rotary_offset = 128;
  spec.scaling = scheme(3, 32);
  const Plan plan = plan_of(spec);
  const Tensor q_before(DType::f32, dense(1, 3, 128, 192), 1);
  Tensor q = q_before;
  Tensor row(DType::f32, dense(1, 3, 1, 576), 2);
  Tensor cache(DType::bf16, dense(2, 4, 1, 576), 3);
  Tensor from_whole_rows = cache;
  const auto rows = cache.view<BFloat16>();
  const Ids slots{6, 1, 2};
  const auto key = head_slice(row.view(), 512, 64);
  CHECK_REFUSED(invalid_argument, "use windowed", kernels::apply(plan, Positions::start(50), key));
  REQUIRE_OK(kernels::apply(
      plan, Positions::start(50), q.view(),
      into(windowed(key, 0), head_slice(rows, 512, 64), slots),
      into(unrotated(head_slice(row.view(), 0, 512)), head_slice(rows, 0, 512), slots)));
  REQUIRE_OK(
      kernels::apply(plan, Positions::start(50),
                     into(windowed(row.view(), 512), from_whole_rows.view<BFloat16>(), slots)));
  CHECK((cache.bytes == from_whole_rows.bytes));
  REQUIRE_OK(kernels::shift(plan, -20, windowed(from_whole_rows.view<BFloat16>(), 512)));

  Reference reference(spec);
  WorstError worst;
  for_each_head(q.layout, [&](Index i) {
    worst.add(excess(q, i, reference, reference.rotate(q_before.head(i), text_at(50 + i.t)),
                     rotation_error));
  });
  reference.offset = 512;
  for_each_head(row.layout, [&](Index i) {
    const std::int64_t slot = slots[static_cast<std::size_t>(i.t)];
    const Index place{slot / 4, slot % 4, 0};
    worst.add(excess(cache, place, reference, reference.rotate(row.head(i), text_at(50 + i.t)),
                     rotation_error));
    worst.add(excess(from_whole_rows, place, reference,
                     reference.rotate(row.head(i), text_at(30 + i.t)), 2 * rotation_error, 2.5));
  });
  CHECK(worst.value() <= 1);
}

TEST_CASE("each sequence of a batch can have its own plan", "[cuda]") {
  for (int layout = 0; layout < axis_layout_count; ++layout) {
    Spec specs[] = {scaled(40, 4), scaled(40, 4), scaled(40, layout + 1)};
    for (Spec& spec : specs) spec.axes = axis_layout(layout, 20);
    const std::int64_t lengths[] = {1, long_length, long_length};
    const Plan plans[] = {*make_plan(specs[0], lengths[0]), plan_of(specs[1]), plan_of(specs[2])};
    // Six tokens, as three sequences of two in each form.
    const Ids starts{9000, 4094, 70};
    const Ids ids{9000, 9001, 4094, 4095, 70, 71};
    const Ids by_sequence{1, 0, 2};
    const Ids by_token{1, 1, 0, 0, 2, 2};
    const Ids ends{0, 2, 4, 6};
    const auto check = [&](const Layout& shape, const Ids& indices, const Positions& positions) {
      const Tensor before(DType::f32, shape, 1);
      Tensor x = before;
      Tensor stored = before;
      const ropekit::Angles angles(plans, indices, positions);
      REQUIRE_OK(kernels::apply(angles, x.view()));
      std::vector<float> storage(6 * rotation_floats_per_token(plans[0]));
      REQUIRE_OK(kernels::apply(*kernels::make_rotation(angles, shape.batch, shape.tokens, storage),
                                stored.view()));
      for_each_head(shape, [&](Index i) {
        const auto token = static_cast<std::size_t>(i.b * shape.tokens + i.t);
        const Reference reference(specs[by_token[token]], lengths[by_token[token]]);
        CHECK(excess(stored, i, reference, reference.rotate(before.head(i), text_at(ids[token])),
                     rotation_error) <= 1);
        CHECK(excess(x, i, reference, reference.rotate(before.head(i), text_at(ids[token])),
                     rotation_error) <= 1);
      });
    };
    check(dense(3, 2, 2, 40), by_sequence, Positions::offsets(starts));
    check(dense(1, 6, 2, 40), by_sequence, Positions::packed(ends, starts));
    check(dense(1, 6, 2, 40), by_token, Positions::ids(ids));
  }
}

TEST_CASE("a transition moves cached keys from one plan to another", "[cuda]") {
  for (int which = 0; which < scheme_count * axis_layout_count; ++which) {
    Spec from = scaled(40, 4, both_pairings[which % 2]);
    Spec to = scaled(40, which % scheme_count, from.pairing);
    from.axes = to.axes = axis_layout(which / scheme_count, 20);
    const Plan short_plan = *make_plan(from);
    const Ids ids{4095, 17, 3000, 2};
    const Positions positions =
        Positions::axes({ids.data(), short_plan.axis_count}, short_plan.axis_count);
    Tensor key(DType::f32, dense(1, 1, 1, 40), 1);
    const Reference reference(to, long_length);
    const auto want = reference.rotate(key.head({}), {4095, 17, 3000, 2});
    REQUIRE_OK(rotate(short_plan, positions, key));
    REQUIRE_OK(rotate(*transition(short_plan, plan_of(to)), positions, key));
    CHECK(excess(key, {}, reference, want, 2 * rotation_error) <= 1);
  }
  Spec other = plain(8, Pairing::adjacent);
  CHECK_REFUSED(invalid_argument, "same window", transition(plan_of(plain(8)), plan_of(other)));
  other.numerics = ropekit::Numerics::transformers;
  CHECK_REFUSED(invalid_argument, "exact", transition(plan_of(other), plan_of(other)));
}

}  // namespace
}  // namespace test
