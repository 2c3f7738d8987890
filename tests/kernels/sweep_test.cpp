// One tester for widths, tails, windows, strides, types, pairings, schemes, norms and outputs.
#include <numeric>

#include "kernel_test.hpp"

namespace test {
namespace {

enum class Output { in_place, other, cache };

struct Case {
  int pairs;
  Pairing pairing;
  DType in, out;
  bool normed;
  Output output;
  std::uint64_t seed;  // picks everything else
};

// The three outer dims in any order, each with or without a gap, some of them backwards.
Layout random_layout(Layout layout, Random& random) {
  struct Dim {
    std::int64_t size;
    std::int64_t* stride;
  };
  Dim dims[] = {{layout.heads, &layout.head_stride},
                {layout.tokens, &layout.token_stride},
                {layout.batch, &layout.batch_stride}};
  for (int i = 2; i > 0; --i) std::swap(dims[i], dims[random.below(i + 1)]);
  std::int64_t covered = layout.head_dim;
  for (const Dim& dim : dims) {
    covered += random.below(2) * random.between(1, 19);
    *dim.stride = random.below(6) == 0 ? -covered : covered;
    covered *= dim.size;
  }
  return layout;
}

Spec random_spec(const Case& c, Random& random) {
  const int spare = std::min(ropekit::max_head_dim - 2 * c.pairs, 37);
  const int outside = random.below(2) * random.below(spare + 1);
  return {.head_dim = 2 * c.pairs + outside,
          .theta = random.below(2) == 0 ? 1e4 : 5e5,
          .pairing = c.pairing,
          .scaling = scheme(random.below(c.pairs > 1 ? scheme_count : 5), c.pairs),
          .axes = axis_layout(random.below(axis_layout_count), c.pairs),
          .rotary_dim = 2 * c.pairs,
          .rotary_offset = random.below(2) * random.below(outside + 1)};
}

// Distinct slots in random order, a few of them negative.
Ids random_slots(const Layout& cache, std::int64_t tokens, Random& random) {
  Ids slots(static_cast<std::size_t>(cache.batch * cache.tokens));
  std::iota(slots.begin(), slots.end(), 0);
  for (std::size_t i = slots.size(); i > 1; --i) std::swap(slots[i - 1], slots[random.bits() % i]);
  slots.resize(static_cast<std::size_t>(tokens));
  for (std::int64_t& slot : slots) slot = random.below(5) == 0 ? -1 - random.below(3) : slot;
  return slots;
}

ropekit::Status run(const Case& c, const Plan& plan, const Positions& positions, Tensor& in,
                    Tensor& out, const ropekit::RmsNorm& norm, const Ids& slots) {
  const auto send = [&](const auto& source, auto target) {
    if (c.output == Output::in_place) return kernels::apply(plan, positions, source);
    if (c.output == Output::other) return kernels::apply(plan, positions, into(source, target));
    return kernels::apply(plan, positions, into(source, target, slots));
  };
  return out.visit([&]<class T>(ropekit::View<T> target) {
    const auto from = [&](auto source) {
      return c.normed ? send(normed(source, norm), target) : send(source, target);
    };
    // NOLINTNEXTLINE(bugprone-branch-clone): they differ unless T is float
    return c.in == c.out ? from(in.view<T>()) : from(in.view<float>());
  });
}

void check(const Case& c, const Layout* fixed = nullptr) {
  INFO("pairs " << c.pairs << ", pairing " << int(c.pairing) << ", " << name_of(c.in) << " to "
                << name_of(c.out) << ", normed " << c.normed << ", output " << int(c.output)
                << ", seed " << c.seed);
  Random random(c.seed);
  Spec spec = random_spec(c, random);
  Layout shape{random.between(1, 2), random.between(1, 3), random.between(1, 3), spec.head_dim};
  shape = random_layout(shape, random);
  if (fixed != nullptr) {
    shape = *fixed;
    spec.head_dim = static_cast<int>(shape.head_dim);
    spec.rotary_offset = 0;
  }
  const Plan plan = plan_of(spec);
  const Reference reference(spec, long_length);
  const std::int64_t tokens = shape.batch * shape.tokens;

  Ids ids(static_cast<std::size_t>(plan.axis_count * tokens));
  for (std::int64_t& id : ids) id = random.between(1 - long_length, long_length - 1);
  std::vector<float> weight(static_cast<std::size_t>(spec.head_dim));
  for (float& w : weight) w = 2 * random.unit();
  const ropekit::RmsNorm norm{weight.data(), spec.head_dim, 0.01F, random.below(2) == 0};
  const Layout cache{tokens / 2 + 2, 2, shape.heads, shape.head_dim};
  const Ids slots = random_slots(cache, tokens, random);

  Tensor in(c.in, shape, random.bits(), random.below(17));
  Tensor out(c.out, random_layout(c.output == Output::cache ? cache : shape, random), random.bits(),
             random.below(17));
  const Tensor original = in;
  Tensor& written = c.output == Output::in_place ? in : out;
  Tensor expected = written;  // gains each value once that has passed, so all others must be intact
  REQUIRE_OK(run(c, plan, Positions::axes(ids, plan.axis_count), in, out, norm, slots));

  WorstError worst;
  for_each_head(shape, [&](Index from) {
    const auto token = static_cast<std::size_t>(from.b * shape.tokens + from.t);
    if (c.output == Output::cache && slots[token] < 0) return;
    const Index to =
        c.output == Output::cache ? Index{slots[token] / 2, slots[token] % 2, from.h} : from;
    Position position{};
    for (std::size_t a = 0; a < static_cast<std::size_t>(plan.axis_count); ++a) {
      position.at(a) = ids[a * static_cast<std::size_t>(tokens) + token];
    }
    std::vector<long double> head = original.head(from);
    if (c.normed) head = rms_norm(head, weight, norm.epsilon, norm.plus_one);
    worst.add(excess(written, to, reference, reference.rotate(head, position),
                     c.normed ? normed_error : rotation_error));
    for (int d = 0; d < spec.head_dim; ++d) {
      const bool turns = d >= spec.rotary_offset && d < spec.rotary_offset + 2 * c.pairs;
      expected.set_bits(
          to, d, turns || c.normed ? written.bits(to, d) : encode(c.out, original.at(from, d)));
    }
  });
  CHECK(worst.value() <= 1);
  CHECK((written.bytes == expected.bytes));
  if (c.output != Output::in_place) CHECK((in.bytes == original.bytes));
}

template <class Visit>
void for_each_kind(int pairs, Visit visit) {
  auto seed = static_cast<std::uint64_t>(pairs) * 1000;
  for (const Pairing pairing : both_pairings) {
    for (const bool normed : {false, true}) {
      for (const DType type : all_types) {
        for (const Output output : {Output::in_place, Output::other, Output::cache}) {
          visit(Case{pairs, pairing, type, type, normed, output, ++seed});
          if (type != DType::f32 && output != Output::in_place) {
            visit(Case{pairs, pairing, DType::f32, type, normed, output, ++seed});
          }
        }
      }
    }
  }
}

TEST_CASE("every width matches long double and touches nothing else") {
  // Through two of the widest steps and a tail, then the other fixed widths and the limit.
  for (int pairs = 1; pairs <= 67; ++pairs) for_each_kind(pairs, [](const Case& c) { check(c); });
  for (const int pairs : {96, 128, 511, 512}) for_each_kind(pairs, [](const Case& c) { check(c); });
}

TEST_CASE("shapes that span several tiles and groups of heads") {
  const Layout many_heads = dense(1, 2, 131, 6);
  const Layout many_tokens = dense(2, 1030, 1, 4);
  const Layout head_major = ropekit::bhtd<float>(nullptr, 1, 9, 131, 4).layout;
  const Layout wide_head_major = ropekit::bhtd<float>(nullptr, 1, 2, 5, 1024).layout;
  for (const Layout& layout : {many_heads, many_tokens, head_major}) {
    for_each_kind(2, [&](const Case& c) {
      if (c.out != DType::f16) check(c, &layout);
    });
  }
  check({512, Pairing::half, DType::f32, DType::f32, false, Output::in_place, 1}, &wide_head_major);
}

}  // namespace
}  // namespace test
