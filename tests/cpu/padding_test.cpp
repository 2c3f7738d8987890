// Padding as engines mark it: a reserved slot, a short list of slots, packed tokens past the end.
#include <cmath>

#include "kernel_test.hpp"

namespace test {
namespace {

// Six tokens, of which those with a negative `live` slot are padding and hold NaN in K and V.
struct PaddedStep {
  Spec spec = plain(8);
  Plan plan = plan_of(spec);
  Ids live;
  Tensor q, k, v;
  Tensor keys{DType::f32, dense(2, 4, 2, 8), 4};
  Tensor values{DType::i8, dense(2, 4, 2, 8), 5};
  Tensor scales{DType::f32, dense(2, 4, 2, 1), 6};

  explicit PaddedStep(Ids live_slots, std::int64_t batch = 1)
      : live(std::move(live_slots)),
        q(DType::f32, dense(batch, 6 / batch, 2, 8), 1),
        k(DType::f32, q.layout, 2),
        v(DType::f32, q.layout, 3) {
    for_each_head(q.layout, [&](Index i) {
      for (int d = 0; d < 8 && live[token_of(i)] < 0; ++d) {
        k.set_bits(i, d, 0x7fc00000);
        v.set_bits(i, d, 0x7fc00000);
      }
    });
  }

  std::size_t token_of(Index i) const {
    return static_cast<std::size_t>(i.b * q.layout.tokens + i.t);
  }

  ropekit::Result<ropekit::PreparedCall> prepare(const ropekit::Angles& angles,
                                                 ropekit::Integers slots,
                                                 ropekit::ReservedSlot reserved = {}) {
    const auto codes = scaled(values.view<std::int8_t>(), scales.view());
    return kernels::prepare(angles, q.view(), into(k.view(), keys.view(), slots, reserved),
                            into(unrotated(v.view()), codes, slots, reserved));
  }

  // Q and the live slots must be right, and every other byte of the caches as it was.
  void check(const ropekit::Result<ropekit::PreparedCall>& call, const Ids& positions,
             int parts = 1) {
    PaddedStep want = *this;
    REQUIRE_OK(call);
    for (int part = 0; part < parts; ++part) REQUIRE_OK(call->run({part, parts}));
    const Reference reference(spec);
    WorstError worst;
    for_each_head(q.layout, [&](Index i) {
      const Position at = text_at(positions[token_of(i)]);
      worst.add(excess(q, i, reference, reference.rotate(want.q.head(i), at), rotation_error));
      const std::int64_t slot = live[token_of(i)];
      if (slot < 0) return;
      const Index to{slot / 4, slot % 4, i.h};
      worst.add(excess(keys, to, reference, reference.rotate(k.head(i), at), rotation_error));
      want.scales.set_bits(to, 0, scales.bits(to, 0));
      for (int d = 0; d < 8; ++d) {
        // V lies within 1, so a step of its codes is at most 1 / 127.
        worst.add((values.at(to, d) * scales.at(to, 0) - v.at(i, d)) * 2 * 127);
        want.keys.set_bits(to, d, keys.bits(to, d));
        want.values.set_bits(to, d, values.bits(to, d));
      }
    });
    CHECK(worst.value() <= 1);
    CHECK((keys.bytes == want.keys.bytes && values.bytes == want.values.bytes &&
           scales.bytes == want.scales.bytes));
  }
};

TEST_CASE("a reserved slot may repeat, and is never written", "[cuda]") {
  const Ids at{9, 10, 11, 12, 13, 14};
  // The reserved slot lies before a run of slots, inside one, and past the cache.
  for (const std::int64_t reserved : {0, 2, 99}) {
    const Ids slots{reserved, 1, reserved, 3, reserved, -1};
    PaddedStep s({-1, 1, -1, 3, -1, -1});
    s.check(s.prepare({s.plan, Positions::start(9)}, slots, {reserved}), at);
    CHECK_REFUSED(invalid_argument, reserved == 99 ? "the cache has 8" : "as the reserved slot",
                  s.prepare({s.plan, Positions::start(9)}, slots));
  }
}

TEST_CASE("tokens past the end of the slots are padding", "[cuda]") {
  // The values after the list's end would go on with its run.
  const int slots[] = {4, 5, 6, 7, 0, 1};
  for (const std::int64_t batch : {1, 6}) {
    const Ids at{3, 1, 4, 1, 5, 9};
    PaddedStep some({4, 5, -1, -1, -1, -1}, batch);
    some.check(some.prepare({some.plan, Positions::ids(at)}, {slots, 2}), at);
    PaddedStep all(Ids(6, -1), batch);
    all.check(all.prepare({all.plan, Positions::ids(at)}, {slots, 0}), at);
    CHECK_REFUSED(invalid_argument, "slots has 0 values",
                  all.prepare({all.plan, Positions::ids(at)}, {}));
  }
}

TEST_CASE("tensors that share a list are each checked with their own length and reserved slot") {
  PaddedStep s(Ids(6, 0));
  Tensor other = s.keys;
  const int slots[] = {1, 2, 3, 4, 0, 0};
  for (const auto& keys :
       {into(s.k.view(), s.keys.view(), {slots, 5}), into(s.k.view(), s.keys.view(), slots, {0})}) {
    CHECK_REFUSED(
        invalid_argument, "slots[5] is 0",
        kernels::apply(s.plan, Positions::start(0), keys, into(s.v.view(), other.view(), slots)));
  }
}

TEST_CASE("packed padding is written to no cache, from every source of angles", "[cuda]") {
  // Stale slots go on with a run, repeat a live one, and lie past the cache.
  const Ids slots{6, 1, 2, 3, 6, 99};
  const Ids ends{0, 1, 3};
  const Ids starts{7, 2};
  const Ids none{0};
  const Plan plan = plan_of(plain(8));
  const Plan plans[] = {plan, plan};
  const Ids indices{1, 0};
  std::vector<float> rows(std::size_t{9} * 8);
  const auto table = ropekit::vllm_table<float>(rows, 9);
  REQUIRE_OK(kernels::fill_table(plan, Positions::start(0), table));
  std::vector<float> storage(6 * ropekit::rotation_floats_per_token(plan));
  std::vector<float> second = storage;
  for (const bool has_live : {true, false}) {
    const Positions packed = has_live ? Positions::packed(ends, starts) : Positions::packed(none);
    const auto check = [&](const ropekit::Angles& angles) {
      for (const int parts : {1, 4}) {
        PaddedStep s(has_live ? Ids{6, 1, 2, -1, -1, -1} : Ids(6, -1));
        s.check(s.prepare(angles, slots), has_live ? Ids{7, 2, 3, 0, 0, 0} : Ids(6), parts);
      }
    };
    for (const ropekit::Angles& angles :
         {ropekit::Angles(plan, packed), ropekit::Angles(plan, table, packed),
          ropekit::Angles(plans, {indices.data(), has_live ? 2 : 0}, packed)}) {
      check(angles);
      REQUIRE_OK(kernels::make_rotation(angles, 1, 6, storage, {1, 2}));
      const auto rotation = kernels::make_rotation(angles, 1, 6, storage, {0, 2}).value();
      check(rotation);
      check(kernels::make_rotation(rotation, 1, 6, second).value());
    }
  }
}

TEST_CASE("a prepared call follows lengths and slots that change") {
  Ids ends{0, 6};
  Ids slots{0, 1, 2, 3, 4, 5};
  PaddedStep s({5, 4, -1, -1, -1, -1});
  const auto call = s.prepare({s.plan, Positions::packed(ends)}, slots);
  ends[1] = 2;
  slots[0] = 5;
  slots[1] = 4;
  s.check(call, {0, 1, 0, 0, 0, 0});
  ends[1] = 5;
  CHECK_REFUSED(invalid_argument, "slots[4] is 4", call->run());
}

TEST_CASE("packed padding takes plan 0, and Q's scale of position 0", "[cuda]") {
  Spec louder = plain(2);
  louder.gain = 2;
  const Plan plans[] = {plan_of(louder), plan_of(plain(2))};
  const ropekit::Attention layer{.kind = ropekit::LayerKind::full,
                                 .query_heads = 1,
                                 .key_heads = 1,
                                 .head_dim = 2,
                                 .query_scale = {.beta = 1, .period = 1, .offset = 1}};
  const Ids ends{0, 1};
  const Ids one{1};
  const ropekit::Angles angles(plans, one, Positions::packed(ends, one));
  std::vector<float> storage(2 * ropekit::rotation_floats_per_token(plans[0]));
  const ropekit::Angles stored = kernels::make_rotation(angles, 1, 2, storage).value();
  for (const ropekit::Angles* source : {&angles, &stored}) {
    float q[] = {1, 0, /**/ 1, 0};
    REQUIRE_OK(kernels::apply(*source, as_query(ropekit::thd(q, 2, 1, 2), layer)));
    CHECK(std::abs(q[0] / (1 + std::log(3.0)) - std::cos(1.0)) < normed_error);
    CHECK(std::abs(q[2] / (1 + std::log(2.0)) / 2 - 1) < normed_error);
  }
  float token[] = {1, 3};  // One token takes the short cut.
  REQUIRE_OK(kernels::apply({plans, {}, Positions::packed(Ids{0})}, ropekit::thd(token, 1, 1, 2)));
  CHECK((token[0] == 2 && token[1] == 6));
}

TEST_CASE("a layer without RoPE knows its packed padding too") {
  const float k[] = {1, 2, /**/ 3, 4};
  std::vector<float> cache(4);
  const int slots[] = {1, 0};
  const auto keys = into(ropekit::thd(k, 2, 1, 2), ropekit::thd(cache.data(), 2, 1, 2), slots);
  const ropekit::Table<float> table;
  const auto& plan = ropekit::no_rope;
  float storage[2];
  const auto rotation = kernels::make_rotation(plan, Positions::packed(Ids{0, 1}), 1, 2, storage);
  REQUIRE_OK(kernels::apply(rotation.value(), keys));
  REQUIRE_OK(kernels::apply(plan, table, Positions::packed(Ids{0, 1}), keys));
  CHECK_REFUSED(invalid_argument, "is empty",
                kernels::apply(plan, table, Positions::packed({}), keys));
  CHECK_REFUSED(invalid_argument, "cumulative_lengths[1] is 3",
                kernels::apply(plan, table, Positions::packed(Ids{0, 3}), keys));
  REQUIRE_OK(kernels::make_rotation(plan, Positions::start(0), 1, 2, storage));
  CHECK_REFUSED(invalid_argument, "has changed", kernels::apply(*rotation, keys));
  CHECK(cache == std::vector<float>{0, 0, 1, 2});
}

TEST_CASE("packed padding needs a table's first row, and room in a rotation") {
  PaddedStep s(Ids(6, -1));
  CHECK_REFUSED(invalid_argument, "the table's rows",
                kernels::apply(s.plan, ropekit::vllm_table<float>({}, 0), Positions::packed(Ids{0}),
                               s.q.view()));
  std::vector<float> storage(6 * ropekit::rotation_floats_per_token(s.plan) - 1);
  const Ids ends{0, 3};
  const Positions packed = Positions::packed(ends);
  CHECK_REFUSED(invalid_argument, "with padding need",
                kernels::make_rotation(s.plan, packed, 1, 6, storage));

  // The rows of padding are the same in both plans, so they cannot show the change.
  storage.push_back(0);
  const auto rotation = kernels::make_rotation(s.plan, packed, 1, 6, storage).value();
  s.spec.theta *= 2;
  REQUIRE_OK(kernels::make_rotation(plan_of(s.spec), packed, 1, 6, storage));
  CHECK_REFUSED(invalid_argument, "has changed", kernels::apply(rotation, s.q.view()));
}

}  // namespace
}  // namespace test
