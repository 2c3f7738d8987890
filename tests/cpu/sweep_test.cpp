// One tester for widths, tails, windows, strides, types, pairings, schemes, norms, outputs and
// scales.
#include <numeric>

#include "kernel_test.hpp"

namespace test {
namespace {

enum class Output { in_place, other, cache };
enum class Turn { as_planned, windowed, unrotated };

using ropekit::RmsNormOf;

constexpr DType output_types[] = {DType::f32, DType::f16, DType::bf16, DType::f8_e4m3, DType::i8};

struct Case {
  int pairs;
  Pairing pairing;
  DType in, out;
  bool normed;
  Output output;
  std::uint64_t seed;  // picks everything else
  int grain = 1;       // gaps, offsets and misalignment are multiples of it
};

// The three outer dims in any order, each with or without a gap, some of them backwards.
Layout random_layout(Layout layout, Random& random, int grain) {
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
    covered += random.below(2) * random.between(1, 19) * grain;
    *dim.stride = random.below(6) == 0 ? -covered : covered;
    covered *= dim.size;
  }
  return layout;
}

Spec random_spec(const Case& c, Random& random) {
  const int spare = std::min(ropekit::max_head_dim - 2 * c.pairs, 37);
  const int outside = random.below(2) * random.below(spare + 1) / c.grain * c.grain;
  return {.head_dim = 2 * c.pairs + outside,
          .theta = random.below(2) == 0 ? 1e4 : 5e5,
          .pairing = c.pairing,
          .scaling = scheme(random.below(c.pairs > 1 ? scheme_count : 5), c.pairs),
          .axes = axis_layout(random.below(axis_layout_count), c.pairs),
          .rotary_dim = 2 * c.pairs,
          .rotary_offset = random.below(2) * random.below(outside + 1) / c.grain * c.grain};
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

// A case with all that its seed picks.
struct Sweep {
  Sweep(const Case& given, const Layout* fixed)
      : c(given), random(c.seed), spec(random_spec(c, random)) {
    shape = random_layout(
        {random.between(1, 2), random.between(1, 3), random.between(1, 3), spec.head_dim}, random,
        c.grain);
    if (fixed != nullptr) {
      shape = *fixed;
      spec.head_dim = static_cast<int>(shape.head_dim);
      spec.rotary_offset = 0;
    }
    const std::int64_t tokens = shape.batch * shape.tokens;
    ids.resize(static_cast<std::size_t>(plan_of(spec).axis_count * tokens));
    for (std::int64_t& id : ids) id = random.between(1 - long_length, long_length - 1);
    out_shape =
        c.output == Output::cache ? Layout{tokens / 2 + 2, 2, shape.heads, shape.head_dim} : shape;
    if (c.output == Output::cache) slots = random_slots(out_shape, tokens, random);
    fp8_scales.resize(random.below(2) == 0 ? 1 : static_cast<std::size_t>(shape.heads));
    for (float& scale : fp8_scales) scale = 0.012F + 0.01F * random.unit();  // some saturate
  }

  Case c;
  Random random;
  Spec spec;  // with the tensor's own window
  Layout shape, out_shape;
  Ids ids, slots;
  std::vector<float> fp8_scales;
  Turn turn = random.below(2) == 0 ? Turn::as_planned : static_cast<Turn>(random.below(3));
  DType weight_type = random.below(2) == 0 ? DType::f32 : static_cast<DType>(random.below(4));
  bool plus_one = weight_type != DType::unknown && random.below(2) == 0;
  bool whole_projection = random.below(4) == 0;
  static constexpr float epsilon = 0.01F;

  std::int64_t norm_size() const { return (whole_projection ? shape.heads : 1) * shape.head_dim; }

  template <class Weight>
  RmsNormOf<Weight> norm(const Weight* weight) const {
    return {weight, norm_size(), epsilon, plus_one, whole_projection};
  }

  // Builds the operand a step at a time, through the public functions.
  ropekit::Status run(Tensor& in, Tensor& weights, Tensor& out, Tensor& scales) const {
    Spec planned = spec;
    if (turn != Turn::as_planned) {  // the plan then has another head than the tensor
      planned.head_dim = spec.rotary_dim;
      planned.rotary_offset = 0;
    }
    const Plan plan = plan_of(planned);
    const auto call = [&](const auto& x) {
      return kernels::apply(plan, Positions::axes(ids, plan.axis_count), x);
    };
    const auto with_output = [&](const auto& x) {
      const auto send = [&](const auto& target) {
        return c.output == Output::cache ? call(into(x, target, slots)) : call(into(x, target));
      };
      if (c.output == Output::in_place) return call(x);
      if (c.out == DType::i8) return send(scaled(out.view<std::int8_t>(), scales.view()));
      if (c.out != DType::f8_e4m3) return out.visit(send);
      const auto fp8 = out.view<ropekit::Float8E4M3>();
      return send(c.seed % 2 == 0 && fp8_scales.size() == 1 ? scaled(fp8, fp8_scales[0])
                                                            : scaled(fp8, fp8_scales));
    };
    const auto with_turn = [&](const auto& x) {
      if (turn == Turn::unrotated) return with_output(unrotated(x));
      return turn == Turn::windowed ? with_output(windowed(x, spec.rotary_offset)) : with_output(x);
    };
    return in.visit([&](auto view) {
      if (!c.normed) return with_turn(view);
      return with_turn(weight_type == DType::unknown
                           ? normed(view, norm<void>(nullptr))
                           : weights.visit([&](auto w) { return normed(view, norm(w.data)); }));
    });
  }

  // One head as it should be before it turns.
  std::vector<long double> before_turning(const Tensor& in, const Tensor& weights, Index i) const {
    if (!c.normed) return in.head(i);
    std::vector<long double> values;
    for (std::int64_t h = whole_projection ? 0 : i.h; std::ssize(values) < norm_size(); ++h) {
      for (const long double x : in.head({i.b, i.t, h})) values.push_back(x);
    }
    std::vector<float> weight(values.size(), 1);
    for (std::size_t d = 0; d < weight.size() && weight_type != DType::unknown; ++d) {
      weight[d] = static_cast<float>(weights.at({}, static_cast<int>(d)));
    }
    values = rms_norm(values, weight, epsilon, plus_one);
    const auto first = values.data() + (whole_projection ? i.h * shape.head_dim : 0);
    return {first, first + shape.head_dim};
  }

  Position position_of(std::size_t token) const {
    Position position{};
    const auto tokens = static_cast<std::size_t>(shape.batch * shape.tokens);
    for (std::size_t axis = 0; axis < ids.size() / tokens; ++axis)
      position.at(axis) = ids[axis * tokens + token];
    return position;
  }
};

// As `excess`, for a head that holds want / scale in 8 bits.
double scaled_excess(const Tensor& got, Index i, const Reference& reference,
                     std::vector<long double> want, double relative, double scale) {
  for (long double& x : want) x /= scale;
  const std::vector<long double> lengths = reference.pair_lengths(want);
  WorstError worst;
  for (std::size_t d = 0; d < want.size(); ++d) {
    const double value = got.at(i, static_cast<int>(d));
    const long double allowed = (relative + 0x1p-24) * lengths[d] + ulp(got.type, value) / 2;
    worst.add((value - std::clamp(want[d], -448.0L, 448.0L)) / allowed);
  }
  return worst.value();
}

void check(const Case& c, const Layout* fixed = nullptr) {
  Sweep trial(c, fixed);
  INFO("pairs " << c.pairs << ", pairing " << int(c.pairing) << ", " << name_of(c.in) << " to "
                << name_of(c.out) << ", normed " << c.normed << ", output " << int(c.output)
                << ", turn " << int(trial.turn) << ", seed " << c.seed);
  Random& random = trial.random;
  const Spec& spec = trial.spec;
  Reference reference(spec, long_length);
  if (trial.turn == Turn::unrotated) reference.inv_freq.clear();

  Tensor in(c.in, trial.shape, random.bits(), random.below(17) * c.grain);
  Tensor weights(std::max(trial.weight_type, DType::f32), dense(1, 1, 1, trial.norm_size()),
                 random.bits());
  Tensor out(c.out, random_layout(trial.out_shape, random, c.grain), random.bits(),
             random.below(17) * c.grain);
  Layout scale_shape = trial.out_shape;
  scale_shape.head_dim = 1;
  Tensor scales(DType::f32, random_layout(scale_shape, random, 1), random.bits());
  const Tensor original = in;
  Tensor& written = c.output == Output::in_place ? in : out;
  // These gain each value once that has passed, so all others must be intact.
  Tensor expected = written;
  Tensor expected_scales = scales;
  REQUIRE_OK(trial.run(in, weights, out, scales));

  const double relative = c.normed ? normed_error : rotation_error;
  const bool is_scaled = c.out == DType::f8_e4m3 || c.out == DType::i8;
  WorstError worst;
  for_each_head(trial.shape, [&](Index from) {
    const auto token = static_cast<std::size_t>(from.b * trial.shape.tokens + from.t);
    if (c.output == Output::cache && trial.slots[token] < 0) return;
    const Index to = c.output == Output::cache
                         ? Index{trial.slots[token] / 2, trial.slots[token] % 2, from.h}
                         : from;
    const auto want =
        reference.rotate(trial.before_turning(original, weights, from), trial.position_of(token));
    double scale = trial.fp8_scales[static_cast<std::size_t>(from.h) % trial.fp8_scales.size()];
    if (c.out == DType::i8) {
      WorstError largest;
      for (const long double x : want) largest.add(x);
      scale = scales.at(to, 0);
      // A pair is at most 1.42 times as long as its larger dim.
      worst.add((127 * scale / largest.value() - 1) / (1.42 * relative + 0x1p-24));
      expected_scales.set_bits(to, 0, scales.bits(to, 0));
    }
    worst.add(is_scaled ? scaled_excess(written, to, reference, want, relative, scale)
                        : excess(written, to, reference, want, relative));
    for (int d = 0; d < spec.head_dim; ++d) {
      const bool turns = trial.turn != Turn::unrotated && d >= spec.rotary_offset &&
                         d < spec.rotary_offset + 2 * c.pairs;
      expected.set_bits(to, d,
                        turns || c.normed || is_scaled ? written.bits(to, d)
                                                       : encode(c.out, original.at(from, d)));
    }
  });
  CHECK(worst.value() <= 1);
  CHECK((written.bytes == expected.bytes));
  CHECK((scales.bytes == expected_scales.bytes));
  if (c.output != Output::in_place) CHECK((in.bytes == original.bytes));
}

template <class Visit>
void for_each_kind(int pairs, Visit visit) {
  auto seed = static_cast<std::uint64_t>(pairs) * 1000;
  for (const Pairing pairing : both_pairings) {
    for (const bool normed : {false, true}) {
      for (const DType in : all_types) {
        visit(Case{pairs, pairing, in, in, normed, Output::in_place, ++seed});
        for (const DType out : output_types) {
          for (const Output output : {Output::other, Output::cache}) {
            visit(Case{pairs, pairing, in, out, normed, output, ++seed});
          }
        }
      }
    }
  }
}

TEST_CASE("every width matches long double and touches nothing else") {
  // Through two of the widest steps and a tail, then several passes and the limit.
  for (int pairs = 1; pairs <= 67; ++pairs) for_each_kind(pairs, [](const Case& c) { check(c); });
  for (const int pairs : {80, 96, 111, 128, 160, 511, 512})
    for_each_kind(pairs, [](const Case& c) { check(c); });
}

// Too slow for the emulator at every width.
TEST_CASE("widths on both sides of a GPU's run of pairs and of its warp", "[.][cuda]") {
  for (const int pairs : {1, 2, 3, 7, 8, 9, 17, 31, 32, 33, 64, 65, 511, 512}) {
    for_each_kind(pairs, [](const Case& c) { check(c); });
  }
}

TEST_CASE("aligned tensors, which take a GPU's wide accesses", "[cuda]") {
  for (const int pairs : {8, 32, 40, 64, 72, 128, 256}) {
    for_each_kind(pairs, [](Case c) {
      c.grain = 8;
      check(c);
    });
  }
}

TEST_CASE("one token of dense heads, which may take the short cut") {
  for (const int pairs : {3, 16, 32, 40, 64, 128}) {
    const Layout layout = dense(1, 1, 3, std::int64_t{2} * pairs);
    for_each_kind(pairs, [&](const Case& c) {
      if (!c.normed && c.in == c.out) check(c, &layout);
    });
  }
}

TEST_CASE("more heads than one pass takes", "[cuda]") {
  const Layout layout = dense(1, 2, 67, 16);
  for_each_kind(8, [&](const Case& c) { check(c, &layout); });
}

TEST_CASE("shapes that span several tiles and groups of heads") {
  const Layout many_heads = dense(1, 2, 131, 6);
  const Layout many_tokens = dense(2, 1030, 1, 4);
  const Layout head_major = ropekit::bhtd<float>(nullptr, 1, 9, 131, 4).layout;
  const Layout wide_head_major = ropekit::bhtd<float>(nullptr, 1, 2, 5, 1024).layout;
  for (const Layout& layout : {many_heads, many_tokens, head_major}) {
    for_each_kind(2, [&](const Case& c) {
      if (c.in != DType::f16 && (c.out == c.in || c.seed % 4 == 0)) check(c, &layout);
    });
  }
  check({512, Pairing::half, DType::f32, DType::f32, false, Output::in_place, 1}, &wide_head_major);
}

}  // namespace
}  // namespace test
