// Seeded properties of the rotation, the shift and the inverse.
#include <numeric>

#include "kernel_test.hpp"
#include "ropekit/plan/transition.hpp"

namespace test {
namespace {

struct Trial {
  Spec spec;
  Plan plan;
  Reference reference;
  Tensor x;
  Random random;

  Ids rows(std::int64_t first) const {
    Ids ids(static_cast<std::size_t>(plan.axis_count));
    std::iota(ids.begin(), ids.end(), first);
    return ids;
  }
  // At `first` on axis 0, one more on axis 1, and so on.
  Tensor rotated(Tensor y, std::int64_t first) const {
    REQUIRE_OK(rotate(plan, Positions::axes(rows(first), plan.axis_count), y));
    return y;
  }
  Tensor shifted(Tensor y, std::int64_t delta) const {
    REQUIRE_OK(y.visit([&](auto view) { return kernels::shift(plan, delta, view); }));
    return y;
  }
  std::vector<long double> ideal(std::int64_t first) const {
    return reference.rotate(x.head({}), {first, first + 1, first + 2, first + 3});
  }
};

template <class Property>
void for_each_trial(std::span<const DType> types, Property property) {
  std::uint64_t seed = 0;
  for (int which = 0; which < scheme_count * axis_layout_count; ++which) {
    for (const DType type : types) {
      for (const Pairing pairing : both_pairings) {
        INFO("seed " << ++seed);
        Spec spec = scaled(72, which % scheme_count, pairing);
        spec.axes = axis_layout(which / scheme_count, 36);
        Trial trial{spec, plan_of(spec), Reference(spec, long_length),
                    Tensor(type, dense(1, 1, 1, 72), seed), Random(seed)};
        property(trial);
      }
    }
  }
}

constexpr DType float_only[] = {DType::f32};

long double dot(const Tensor& a, const Tensor& b) {
  const auto left = a.head({});
  return std::inner_product(left.begin(), left.end(), b.head({}).begin(), 0.0L);
}

TEST_CASE("each pair keeps its length, times the gain") {
  for_each_trial(float_only, [](Trial& t) {
    const auto before = t.reference.pair_lengths(t.x.head({}));
    const auto after = t.reference.pair_lengths(t.rotated(t.x, t.random.below(1 << 20)).head({}));
    WorstError worst;
    for (std::size_t d = 0; d < before.size(); ++d) {
      worst.add(after[d] / (before[d] * t.reference.gain) - 1);
    }
    CHECK(worst.value() <= rotation_error);
  });
}

TEST_CASE("q . k depends only on the distance, at position 1M too") {
  for_each_trial(float_only, [](Trial& t) {
    const Tensor k(DType::f32, t.x.layout, t.random.bits());
    const int distance = t.random.below(5000);
    const auto score = [&](int at) { return dot(t.rotated(t.x, at + distance), t.rotated(k, at)); };
    const long double size = std::sqrt(dot(t.x, t.x) * dot(k, k)) * std::pow(t.reference.gain, 2);
    for (const int at : {-777, 4096, 1'000'000}) {
      CHECK(std::abs(score(at) - score(0)) <= rotation_error * size);
    }
  });
}

// An error in one dim of a pair turns into both, hence 1.5 (over the square root of 2) a step.
TEST_CASE("shifts compose, on all axes and without the gain", "[cuda]") {
  for_each_trial(all_types, [](Trial& t) {
    const std::int64_t at = t.random.below(1 << 20);
    const std::int64_t a = t.random.between(-500'000, 500'000);
    const std::int64_t b = t.random.between(-500'000, 500'000);
    const Tensor key = t.rotated(t.x, at);
    const auto want = t.ideal(at + a + b);
    CHECK(excess(t.shifted(key, a + b), {}, t.reference, want, 2 * rotation_error, 2.5) <= 1);
    CHECK(excess(t.shifted(t.shifted(key, a), b), {}, t.reference, want, 3 * rotation_error, 4) <=
          1);
  });
}

TEST_CASE("the inverse restores the input, gain included", "[cuda]") {
  for_each_trial(all_types, [](Trial& t) {
    const std::int64_t at = t.random.below(1 << 20);
    Tensor y = t.rotated(t.x, at);
    REQUIRE_OK(rotate(*inverse(t.plan), Positions::axes(t.rows(at), t.plan.axis_count), y));
    // The gain can move the rotated pair into the next binade, which doubles its rounding.
    const double roundings = t.plan.gain == 1 ? 2.5 : 4;
    CHECK(excess(y, {}, t.reference, t.x.head({}), 2 * rotation_error, roundings) <= 1);
  });
}

TEST_CASE("each token can have its own delta", "[cuda]") {
  const Plan plan = plan_of(scaled(16, 3));
  const Tensor x(DType::f32, dense(2, 2, 1, 16), 1);
  const Ids at{10, 11, 500, 501};
  const std::int32_t deltas[] = {0, -11, 7, 1'000'000};
  Tensor keys = x;
  REQUIRE_OK(rotate(plan, Positions::ids(at), keys));
  REQUIRE_OK(kernels::shift(plan, deltas, keys.view()));
  const Reference reference(scaled(16, 3));
  for_each_head(x.layout, [&](Index i) {
    const auto token = static_cast<std::size_t>(2 * i.b + i.t);
    const auto want = reference.rotate(x.head(i), text_at(at[token] + deltas[token]));
    CHECK(excess(keys, i, reference, want, 2 * rotation_error) <= 1);
  });
}

TEST_CASE("pitfall: a cache shift moves all axes, keeps the norm and rounds once") {
  Spec spec = plain(128);
  spec.scaling = ropekit::Yarn{.factor = 4, .original_max_position_embeddings = 32768};
  spec.axes = ropekit::Interleaved{24, 20, 20};
  const Plan plan = plan_of(spec);
  CHECK(std::abs(plan.gain - 1.13863) < 1e-5);
  Tensor key(DType::f32, dense(1, 1, 1, 128), 1);
  const auto want = Reference(spec).rotate(key.head({}), {5, 6, 7});
  REQUIRE_OK(rotate(plan, Positions::axes(Ids{9, 10, 11}, 3), key));
  REQUIRE_OK(kernels::shift(plan, -4, key.view()));
  CHECK(excess(key, {}, Reference(spec), want, 2 * rotation_error) <= 1);

  Spec slow = plain(2);
  slow.scaling = ropekit::Frequencies{{1e-4}};
  ropekit::Float16 pair[] = {{0x3c00}, {0x3c00}};
  REQUIRE_OK(kernels::shift(plan_of(slow), -1000, ropekit::thd(pair, 1, 1, 2)));
  CHECK(pair[0].bits == encode(DType::f16, 1.0948));
  CHECK(pair[1].bits == encode(DType::f16, 0.8952));
}

TEST_CASE("pitfall: the fused path normalises the whole head and rotates its window once",
          "[cuda]") {
  Spec spec = plain(256);
  spec.rotary_dim = 64;
  spec.axes = ropekit::Interleaved{11, 11, 10};
  const Reference reference(spec);
  const std::vector<float> weight(256, 0.25F);
  const Ids ids{1, 2, 3};
  for (const bool plus_one : {false, true}) {
    const ropekit::RmsNorm norm{weight.data(), 256, 1e-6F, plus_one};
    Tensor fused(DType::f32, dense(1, 1, 1, 256), 1);
    Tensor unfused = fused;
    const auto want =
        reference.rotate(rms_norm(fused.head({}), weight, 1e-6F, plus_one), {1, 2, 3});
    const Positions positions = Positions::axes(ids, 3);
    REQUIRE_OK(kernels::apply(plan_of(spec), positions, normed(fused.view(), norm)));
    REQUIRE_OK(kernels::apply(ropekit::no_rope, positions, normed(unfused.view(), norm)));
    REQUIRE_OK(rotate(plan_of(spec), positions, unfused));
    CHECK(excess(fused, {}, reference, want, normed_error) <= 1);
    CHECK(excess(unfused, {}, reference, want, normed_error) <= 1);
  }
}

}  // namespace
}  // namespace test
