// The header-only calls, with this build's flags: the same bits from each, and no allocation.
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <tuple>

#include "kernel_test.hpp"
#include "ropekit/ropekit.hpp"
#include "support/contains.hpp"

namespace {

thread_local int allocations = 0;

struct EngineHalf {
  unsigned short raw;
};

}  // namespace

template <>
inline constexpr auto ropekit::dtype_of<EngineHalf> = ropekit::DType::f16;

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  return std::malloc(size == 0 ? 1 : size);
}
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return operator new(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}

namespace test {
namespace {

using ropekit::View;

// Bits can be compared only within one instruction set. Where dispatch lacks this build's, as with
// -mavx alone, the program is reported as skipped.
[[maybe_unused]] const bool has_selected_kernels = [] {
  const ropekit::Status status = kernels::use_instruction_set(ropekit::instruction_set());
  if (!status) {
    std::printf("compiled, not run: %s\n", status.error().message);
    std::exit(77);
  }
  return true;
}();

static_assert(ropekit::Rotatable<View<float>> && !ropekit::Rotatable<View<const float>>);

constexpr Plan fixed(Spec spec, int layout, ropekit::Numerics numerics = {}) {
  spec.axes = axis_layout(layout, spec.head_dim / 2);
  spec.numerics = numerics;
  return make_plan(spec, long_length).value();
}

constexpr Plan llama3 = fixed(scaled(128, 2), 0);
constexpr Plan yarn_mrope = fixed(scaled(80, 3, Pairing::adjacent), 2);
constexpr Plan parity = fixed(scaled(42, 1), 1, ropekit::Numerics::transformers);

template <const Plan& P, class T>
void check_ways_in() {
  Random random(1);
  Ids ids(static_cast<std::size_t>(P.axis_count) * 22);
  for (std::int64_t& id : ids) id = random.between(0, 1 << 20);
  const Positions positions = Positions::axes(ids, P.axis_count);
  std::vector<float> storage(22 * rotation_floats_per_token(P));
  const auto result_of = [&](auto call) {
    Tensor q(ropekit::dtype_of<T>, dense(2, 11, 3, P.head_dim), 1);
    Tensor k(ropekit::dtype_of<T>, dense(2, 11, 1, P.head_dim), 2);
    const int before = allocations;
    const ropekit::Status status = call(q.view<T>(), k.view<T>());
    const int made = allocations - before;
    CHECK(made == 0);
    REQUIRE_OK(status);
    q.bytes.insert(q.bytes.end(), k.bytes.begin(), k.bytes.end());
    return q.bytes;
  };
  const auto run_time =
      result_of([&](auto q, auto k) { return ropekit::apply(P, positions, q, k); });
  CHECK(
      (run_time == result_of([&](auto q, auto k) { return ropekit::apply<P>(positions, q, k); })));
  CHECK((run_time == result_of([&](auto q, auto k) {
           ropekit::apply<P>(positions, q).value();
           return ropekit::apply(P, positions, into(View<const T>{k.data, k.layout}, k));
         })));
  CHECK((run_time == result_of([&](auto q, auto k) {
           return ropekit::apply(*make_rotation(P, positions, 2, 11, storage), q, k);
         })));
  CHECK(
      (run_time == result_of([&](auto q, auto k) { return kernels::apply(P, positions, q, k); })));
}

TEST_CASE("compile-time plans, run-time plans, rotations and dispatch agree") {
  check_ways_in<llama3, float>();
  check_ways_in<llama3, EngineHalf>();
  check_ways_in<yarn_mrope, float>();
  check_ways_in<yarn_mrope, ropekit::BFloat16>();
  check_ways_in<parity, ropekit::BFloat16>();
}

void check_refusal(const std::string& words, const std::string& message) {
  INFO("expected \"" << words << "\" in \"" << message << '"');
  CHECK(contains(message, words));
}

// One token takes a short cut, which must accept nothing that the full checks refuse.
TEST_CASE("one token is turned, or refused, as a longer call would be") {
  Plan plan = llama3;
  ropekit::Part part;
  Tensor memory(DType::f32, dense(1, 1, 1, 2048), 1);
  float* const data = memory.view().data;
  const auto outcome_of = [&](const auto&... arguments) {
    const auto before = memory.bytes;
    std::string wanted = outcome(kernels::apply(arguments..., part));
    const auto wanted_bytes = memory.bytes;
    std::copy(before.begin(), before.end(), memory.bytes.begin());
    CHECK(outcome(ropekit::apply(arguments..., part)) == wanted);
    CHECK((memory.bytes == wanted_bytes));
    CHECK((wanted == "ok" || memory.bytes == before));
    return wanted;
  };
  const Positions at = Positions::start(100'000);
  const View<float> q = ropekit::thd(data, 1, 3, 128);
  const auto k_at = [&](std::int64_t offset) { return ropekit::thd(data + offset, 1, 2, 128); };
  const View<float> k = k_at(384);

  CHECK(outcome_of(plan, at, q, k) == "ok");
  CHECK(outcome_of(plan, at, k, q) == "ok");
  check_refusal("q and k overlap", outcome_of(plan, at, q, k_at(383)));
  check_refusal("q and k overlap", outcome_of(plan, at, k_at(383), q));
  CHECK(outcome_of(plan, at, q, View<float>{k.data, {1, 1, 2, 128, 0, 0, 200}}) == "ok");
  check_refusal("the heads written for k overlap each other",
                outcome_of(plan, at, q, View<float>{k.data, {1, 1, 2, 128, 0, 0, 127}}));
  check_refusal("k has head_dim 126",
                outcome_of(plan, at, q, View<float>{k.data, {1, 1, 2, 126, 0, 0, 128}}));
  check_refusal("k has null data", outcome_of(plan, at, q, View<float>{nullptr, k.layout}));
  CHECK(outcome_of(plan, at, q, ropekit::thd(k.data, 1, 0, 128)) == "ok");
  check_refusal("no size may be negative",
                outcome_of(plan, at, q, ropekit::thd(k.data, 1, -1, 128)));
  check_refusal("but k has 1 with 2", outcome_of(plan, at, q, ropekit::thd(k.data, 2, 1, 128)));
  check_refusal("but k has 2 with 1", outcome_of(plan, at, q, ropekit::bthd(k.data, 2, 1, 1, 128)));
  check_refusal("does not hold 128 rotary dims from dim 2",
                outcome_of(plan, at, q, windowed(k, 2)));
  const View<float> out = k_at(640);
  CHECK(outcome_of(plan, at, q, into(k, out)) == "ok");
  CHECK(outcome_of(plan, at, q, into(k, k)) == "ok");
  check_refusal("k and its output overlap", outcome_of(plan, at, q, into(k, k_at(639))));
  check_refusal("q and k overlap", outcome_of(plan, at, q, into(k, k_at(0))));
  check_refusal("q and k overlap", outcome_of(plan, at, q, into(k_at(0), out)));
  check_refusal("q and k overlap", outcome_of(plan, at, into(k_at(0), out), q));
  check_refusal("has null data", outcome_of(plan, at, q, into(k, View<float>{nullptr, k.layout})));
  check_refusal("but its output has", outcome_of(plan, at, into(q, out)));
  check_refusal("slots[0] is 1", outcome_of(plan, at, q, into(k, out, Ids{1})));
  CHECK(outcome_of(plan, Positions::ids(Ids{7}), q, k) == "ok");
  check_refusal("is outside",
                outcome_of(plan, Positions::ids(Ids{-(std::int64_t{1} << 31)}), q, k));
  check_refusal("and null data",
                outcome_of(plan, Positions::ids({static_cast<int*>(nullptr), 1}), q, k));
  check_refusal("do not fit rows", outcome_of(plan, Positions::axes(Ids{7}, 1, 1, 1), q, k));
  check_refusal(
      "an output overlaps",
      outcome_of(plan, Positions::ids({reinterpret_cast<int*>(out.data), 1}), q, into(k, out)));
  check_refusal("positions has 2 ids", outcome_of(plan, Positions::ids(Ids{7, 8}), q, k));
  check_refusal("is outside", outcome_of(plan, Positions::start(ropekit::max_position + 1), q, k));
  check_refusal("an output overlaps",
                outcome_of(plan, Positions::fractional(std::span<const float>(k.data, 1)), q, k));

  const auto rotation = *make_rotation(plan, at, 1, 1, {data + 1024, 128});
  CHECK(outcome_of(rotation, q, k) == "ok");
  check_refusal("an output overlaps", outcome_of(rotation, q, k_at(1024 - 255)));
  check_refusal("the rotation is for a batch of 1 with 2 tokens",
                outcome_of(*make_rotation(plan, at, 1, 2, {data + 1024, 256}), q, k));

  part = {1, 2};
  CHECK(outcome_of(plan, at, q, k) == "ok");
  part = {0, 0};
  check_refusal("part is 0 of 0", outcome_of(plan, at, q, k));
  part = {};
  plan.inv_freq[63] *= 1.000001;
  check_refusal("plan_from_fields", outcome_of(plan, at, q, k));
  plan = llama3;
  plan.rotary_offset = 2;
  check_refusal("rotary_offset 2", outcome_of(plan, at, q, k));
}

constexpr Plan edited_by_hand = [] {
  Plan plan = llama3;
  plan.inv_freq[63] = std::numeric_limits<double>::quiet_NaN();
  return plan;
}();

TEST_CASE("a constexpr plan that was edited by hand is refused too") {
  Tensor x(DType::f32, dense(1, 1, 1, 128), 1);
  check_refusal("inv_freq[63] is NaN",
                outcome(ropekit::apply<edited_by_hand>(Positions::start(1), x.view())));
}

TEST_CASE("the whole step has the same bits by every way in, and allocates nothing") {
  using ropekit::BFloat16;
  const Ids slots{3, 0};
  const Ids indices{0};
  const Positions at = Positions::start(77);
  const auto result_of = [&](auto call) {
    Tensor qkv(DType::bf16, dense(3, 2, 2, 128), 1);
    Tensor keys(DType::f8_e4m3, dense(1, 4, 2, 128), 2);
    Tensor values(DType::f16, keys.layout, 3);
    const auto third = [&](std::int64_t n) {
      return ropekit::thd(qkv.view<BFloat16>().data + n * 512, 2, 2, 128);
    };
    const int before = allocations;
    const ropekit::Status status =
        call(third(0),
             into(normed(third(1), ropekit::RmsNormOf<void>{.size = 128, .epsilon = 1e-6F}),
                  scaled(keys.view<ropekit::Float8E4M3>(), 0.02F), slots),
             into(unrotated(third(2)), values.view<EngineHalf>(), slots));
    const int made = allocations - before;
    CHECK(made == 0);
    REQUIRE_OK(status);
    return std::vector{qkv.bytes, keys.bytes, values.bytes};
  };
  const auto want = result_of([&](auto... x) { return ropekit::apply(llama3, at, x...); });
  CHECK((want == result_of([&](auto... x) { return ropekit::apply<llama3>(at, x...); })));
  CHECK((want == result_of([&](auto... x) {
           return ropekit::apply({{&llama3, 1}, indices, at}, x...);
         })));
  CHECK((want == result_of([&](auto... x) {
           return ropekit::prepare({llama3, at}, x...)->run();
         })));
  CHECK((want == result_of([&](auto... x) { return ropekit::prepare<llama3>(at, x...)->run(); })));
  CHECK((want == result_of([&](auto... x) { return kernels::apply(llama3, at, x...); })));
}

TEST_CASE("a layer has the same bits by every way in, and allocates nothing") {
  using ropekit::Norm;
  const std::vector<float> stored(128, 0.5F);
  const Positions at = Positions::start(77);
  for (int form = 0; form < 12; ++form) {
    const bool has_norm = form % 3 != 0;
    ropekit::Attention layer{ropekit::LayerKind::full, 2, 2, 128};
    if (has_norm) layer.query_norm = {Norm::Kind::rms, 1e-6, Norm::Weights::shared};
    layer.query_norm.after_rotation = form % 3 == 2;
    if (form % 2 == 1) layer.query_scale = {.beta = 0.1, .period = 16};
    const auto result_of = [&](auto call) {
      Tensor q(DType::bf16, dense(1, 1 + form / 6, 2, 128), 1);
      const std::span weights(stored.data(), has_norm ? 128 : 0);
      const int before = allocations;
      const ropekit::Status status = call(as_query(q.view<ropekit::BFloat16>(), layer, weights));
      const int made = allocations - before;
      CHECK(made == 0);
      REQUIRE_OK(status);
      return q.bytes;
    };
    const auto want = result_of([&](auto q) { return kernels::apply(llama3, at, q); });
    CHECK((want == result_of([&](auto q) { return ropekit::apply(llama3, at, q); })));
    CHECK((want == result_of([&](auto q) { return ropekit::prepare<llama3>(at, q)->run(); })));
  }

  // Whether a layer has a norm is known only at run time, so this plan must compile with one.
  Tensor q(DType::bf16, dense(1, 1, 1, 42), 1);
  ropekit::Attention layer{ropekit::LayerKind::full, 1, 1, 42};
  REQUIRE_OK(ropekit::apply<parity>(at, as_query(q.view<ropekit::BFloat16>(), layer)));
  layer.query_norm = {Norm::Kind::rms, 1e-6};
  CHECK_REFUSED(invalid_argument, "exact",
                ropekit::apply<parity>(at, as_query(q.view<ropekit::BFloat16>(), layer)));
}

TEST_CASE("an unqualified apply is not taken for std::apply") {
  using namespace std;
  vector<float> storage(rotation_floats_per_token(llama3));
  auto rotation = *make_rotation(llama3, Positions::start(1), 1, 1, storage);
  float head[128]{1};
  auto q = ropekit::thd(head, 1, 1, 128);
  REQUIRE_OK(apply(rotation, q));
  REQUIRE_OK(apply(as_const(rotation), ropekit::thd(head, 1, 1, 128)));
  CHECK(abs(head[0] - cos(2.0)) < 2 * rotation_error);
  CHECK(apply([](int x) { return x; }, tuple(3)) == 3);
}

TEST_CASE("the fused path, the shift and a refusal allocate nothing") {
  Tensor k(DType::f32, dense(1, 2, 1, 128), 1);
  Tensor cache(DType::f16, dense(1, 4, 1, 128), 2);
  Tensor compiled = cache;
  const std::vector<float> weight(128, 1);
  const int slots[] = {3, 1};
  const int before = allocations;
  const auto source = normed(k.view(), {weight.data(), 128, 1e-6F});
  const auto keys = cache.view<EngineHalf>();
  ropekit::apply<llama3>(Positions::start(9), into(source, keys, slots)).value();
  ropekit::shift(llama3, -2, keys).value();
  ropekit::shift(llama3, {slots, 1}, ropekit::thd(keys.data, 1, 1, 128)).value();
  const ropekit::Status refusal = ropekit::apply(llama3, Positions::ids(slots), keys);
  const int made = allocations - before;
  CHECK(made == 0);
  CHECK_REFUSED(invalid_argument, "positions has 2 ids", refusal);
  CHECK(before > 0);  // so the counter does count

  const auto other = compiled.view<EngineHalf>();
  REQUIRE_OK(kernels::apply(llama3, Positions::start(9), into(source, other, slots)));
  REQUIRE_OK(kernels::shift(llama3, Ids{-2, -2, -2, -2}, other));
  REQUIRE_OK(kernels::shift(llama3, 3, ropekit::thd(other.data, 1, 1, 128)));
  CHECK((compiled.bytes == cache.bytes));
}

TEST_CASE("a constexpr plan writes no padding") {
  Tensor k(DType::f32, dense(1, 4, 1, 128), 1);
  Tensor cache(DType::f16, k.layout, 2);
  Tensor want = cache;
  const std::vector<float> weight(128, 1);
  const int slots[] = {0, 3, 0, 3};
  const auto keys = [&](std::int64_t first, int tokens, Tensor& to,
                        ropekit::ReservedSlot reserved) {
    const auto rows = ropekit::thd(k.view().data + 128 * first, tokens, 1, 128);
    return into(normed(rows, {weight.data(), 128, 1e-6F}), to.view<EngineHalf>(),
                {slots + first, tokens}, reserved);
  };
  REQUIRE_OK(ropekit::apply<llama3>(Positions::packed(Ids{0, 3}), keys(0, 4, cache, {0})));
  REQUIRE_OK(ropekit::apply<llama3>(Positions::start(1), keys(1, 1, want, {})));
  CHECK((cache.bytes == want.bytes));
}

}  // namespace
}  // namespace test
