// The bounds on cos and sin, the 16-bit conversions, and values that are not finite.
#include "kernel_test.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace test {
namespace {

TEST_CASE("a NaN fails a comparison, wherever it comes") {
  const Reference reference(plain(8));
  for (int planted = 0; planted < 8; ++planted) {
    Tensor x(DType::f32, dense(1, 1, 1, 8), 1);
    const std::vector<long double> want = x.head({});
    CHECK(excess(x, {}, reference, want, rotation_error) == 0);
    x.set({}, planted, std::nan(""));
    CHECK_FALSE(excess(x, {}, reference, want, rotation_error) <= HUGE_VAL);

    WorstError worst;
    for (int d = 0; d < 8; ++d) worst.add(x.at({}, d));
    CHECK_FALSE(worst.value() <= HUGE_VAL);
  }
}

// Rotates (1, 0) in every pair, which leaves cos and sin.
std::vector<float> turned_units(const Plan& plan, const Positions& positions, std::size_t tokens) {
  const auto width = static_cast<std::size_t>(plan.head_dim);
  std::vector<float> x(tokens * width);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = i % width < width / 2 ? 1 : 0;
  REQUIRE_OK(
      kernels::apply(plan, positions,
                     ropekit::thd(x.data(), static_cast<std::int64_t>(tokens), 1, plan.head_dim)));
  return x;
}

std::vector<float> cos_and_sin(const Plan& plan, const Ids& ids) {
  return turned_units(plan, Positions::ids(ids), ids.size());
}

double worst_error(const Spec& spec, std::int64_t limit) {
  Random random(7);
  Ids ids{0, 1, -1, limit, -limit, limit - 1};
  while (ids.size() < 300) ids.push_back(random.between(-limit, limit));
  const std::vector<float> got = cos_and_sin(pinned(plan_of(spec)), ids);
  const Reference reference(spec, long_length);
  std::vector<long double> unit(static_cast<std::size_t>(spec.head_dim));
  std::fill_n(unit.begin(), unit.size() / 2, 1);
  WorstError worst;
  auto value = got.begin();
  for (const std::int64_t id : ids) {
    for (const long double want : reference.rotate(unit, text_at(id))) {
      worst.add((*value++ - want) / reference.gain);
    }
  }
  return worst.value();
}

TEST_CASE("cos and sin keep their bounds under every scheme", "[cuda]") {
  for (int which = 0; which < scheme_count; ++which) {
    INFO(scheme_names.at(static_cast<std::size_t>(which)));
    const Spec spec = scaled(which % 2 == 0 ? 80 : 128, which);
    CHECK(worst_error(spec, 1 << 24) <= 1.5e-7);
    CHECK(worst_error(spec, ropekit::max_position) <= 1e-6);
  }
}

TEST_CASE("fractional positions keep the bounds, and whole ones their bits", "[cuda]") {
  constexpr std::size_t tokens = 60;
  Spec spec = scaled(80, 3);
  spec.axes = ropekit::Interleaved{14, 13, 13};
  const Plan plan = plan_of(spec);
  const Reference reference(spec);
  Random random(5);
  Ids ids;
  std::vector<double> wide;
  for (std::size_t i = 0; i < 3 * tokens; ++i) {
    ids.push_back(random.between(-(1 << i % 25), 1 << i % 25));
    wide.push_back(static_cast<double>(ids.back()) + random.unit());
  }
  const std::vector<float> narrow(wide.begin(), wide.end());
  const auto worst_of = [&](const auto& rows, int axes) {
    const std::vector<float> got = turned_units(
        plan,
        Positions::fractional(std::span(rows).first(static_cast<std::size_t>(axes) * tokens), axes),
        tokens);
    WorstError worst;
    for (std::size_t i = 0; i < tokens * 40; ++i) {
      const std::size_t row = axes == 1 ? 0 : reference.axis[i % 40];
      const long double angle = reference.inv_freq[i % 40] * rows[row * tokens + i / 40];
      worst.add(got[i / 40 * 80 + i % 40] / reference.gain - std::cos(angle));
      worst.add(got[i / 40 * 80 + i % 40 + 40] / reference.gain - std::sin(angle));
    }
    return worst.value();
  };
  CHECK(worst_of(wide, 3) <= 1.5e-7);
  CHECK(worst_of(narrow, 3) <= 1.5e-7);
  CHECK(worst_of(narrow, 1) <= 1.5e-7);
  const std::vector<double> whole(ids.begin(), ids.end());
  CHECK((turned_units(plan, Positions::fractional(whole, 3), tokens) ==
         turned_units(plan, Positions::axes(ids, 3), tokens)));
}

TEST_CASE("fractional positions with float32 angles, and those that are refused") {
  Spec spec = plain(4);
  spec.numerics = ropekit::Numerics::transformers;
  const float time[] = {100000.25F};
  const volatile float angle = time[0] * 0.01F;
  CHECK(std::abs(turned_units(plan_of(spec), Positions::fractional(time), 1)[1] -
                 std::cos(1.0L * angle)) <= 1.5e-7);

  float head[4] = {};
  const auto x = ropekit::thd(head, 1, 1, 4);
  const auto at = [&](const Plan& plan, double position) {
    return kernels::apply(plan, Positions::fractional(std::span<const double>(&position, 1)), x);
  };
  const Plan plan = plan_of(plain(4));
  REQUIRE_OK(at(plan, 0x1p31 - 0.5));
  CHECK_REFUSED(invalid_argument, "outside", at(plan, 0x1p31));
  CHECK_REFUSED(invalid_argument, "NaN", at(plan, std::nan("")));
  CHECK_REFUSED(invalid_argument, "NaN", at(plan, -1e300));
  CHECK_REFUSED(invalid_argument, "less than pi",
                at(plan_of({4, 1e4, Pairing::half, ropekit::Linear{0.25}}), 0.5));
  float row[4] = {};
  CHECK_REFUSED(
      invalid_argument, "no rows for fractional",
      kernels::apply({plan, ropekit::vllm_table<float>(row, 1), Positions::fractional(time)}, x));
}

TEST_CASE("transformers numerics take cos and sin of the float32 angle, however large") {
  Spec spec = plain(8);
  spec.numerics = ropekit::Numerics::transformers;
  const float frequencies[] = {1, 0.0123F, -255.5F, 3e-7F};
  spec.scaling = ropekit::Frequencies{std::span<const float>(frequencies)};
  Random random(3);
  Ids ids{ropekit::max_position, -ropekit::max_position};
  for (int i = 0; i < 3000; ++i) ids.push_back(random.between(-(1 << i % 31), 1 << i % 31));
  const std::vector<float> got = cos_and_sin(plan_of(spec), ids);
  WorstError worst;
  for (std::size_t i = 0; i < 4 * ids.size(); ++i) {
    const volatile float angle = static_cast<float>(ids[i / 4]) * frequencies[i % 4];
    worst.add(got[i / 4 * 8 + i % 4] - std::cos(1.0L * angle));
    worst.add(got[i / 4 * 8 + i % 4 + 4] - std::sin(1.0L * angle));
  }
  CHECK(worst.value() <= 1.5e-7);
}

TEST_CASE("pitfall: positions and angles are never narrowed") {
  const std::vector<float> got = cos_and_sin(plan_of(plain(128)), {257, 2049, 1048575});
  CHECK(std::abs(got[0] - 0.81931) < 1e-5);
  CHECK(std::abs(got[128] - std::cos(2049.0)) < 1.5e-7);
  CHECK(std::abs(got[256 + 1] - 0.121168) < 1e-6);
}

bool same_value(DType type, std::uint32_t bits, double want) {
  return std::isnan(want) ? std::isnan(decode(type, bits)) : bits == encode(type, want);
}

// Every 16-bit value, every tie between two, their float32 neighbours, and NaNs of all kinds.
int wrongly_narrowed(DType type, bool flush_subnormals) {
  std::vector<std::uint32_t> inputs{0x7f800001, 0x7fffffff, 0xffffffff, 0x7f808000,
                                    0x7f7fffff, 0x477ff000, 0x477fefff, 0x7f7f8000};
  for (std::uint32_t bits = 0; bits < 0x10000; ++bits) {
    const double value = decode(type, bits);
    const double tie =
        std::isfinite(value) ? value + std::copysign(ulp(type, value) / 2, value) : 0;
    const std::uint32_t middle = encode(DType::f32, tie);
    inputs.insert(inputs.end(), {encode(DType::f32, value), middle - 1, middle, middle + 1});
  }
  const Layout layout = dense(1, std::ssize(inputs) / 8, 1, 8);
  const ropekit::View<const float> in{reinterpret_cast<const float*>(inputs.data()), layout};
  Tensor out(type, layout, 1);
#ifdef __x86_64__
  const unsigned mode = _mm_getcsr();
  if (flush_subnormals) _mm_setcsr(mode | 0x8040);
#endif
  const ropekit::Status status = out.visit([&](auto view) {
    return kernels::apply(ropekit::no_rope, Positions::start(0), into(in, view));
  });
#ifdef __x86_64__
  _mm_setcsr(mode);
#else
  (void)flush_subnormals;
#endif
  REQUIRE_OK(status);
  int wrong = 0;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const double want = decode(DType::f32, inputs[static_cast<std::size_t>(i)]);
    wrong += same_value(type, out.bits({0, i / 8, 0}, i % 8), want) ? 0 : 1;
  }
  return wrong;
}

TEST_CASE("narrowing rounds to nearest even and keeps NaN, infinities and subnormals") {
  for (const DType type : {DType::f16, DType::bf16}) {
    INFO(name_of(type));
    CHECK(wrongly_narrowed(type, false) == 0);
    CHECK(wrongly_narrowed(type, true) == 0);
  }
}

TEST_CASE("every 16-bit value survives the kernel, with one rounding") {
  for (const DType type : {DType::f16, DType::bf16}) {
    for (const double gain : {1.0, 1.5, 0.5}) {  // the last two make ties, overflow and subnormals
      for (const int dim : {0, 1}) {
        INFO(name_of(type) << " times " << gain << " in dim " << dim);
        Spec spec = plain(2, Pairing::adjacent);
        spec.scaling = ropekit::Frequencies{{0.0}, gain};
        Tensor x(type, dense(1, 1, 0x10000, 2), 1);
        for_each_head(x.layout, [&](Index i) {
          x.set_bits(i, dim, static_cast<std::uint32_t>(i.h));
          x.set(i, 1 - dim, dim == 0 ? 0.0 : -0.0);  // so that a zero keeps its sign
        });
        REQUIRE_OK(rotate(plan_of(spec), Positions::start(0), x));
        int wrong = 0;
        for_each_head(x.layout, [&](Index i) {
          const double want = decode(type, static_cast<std::uint32_t>(i.h)) * gain;
          wrong += same_value(type, x.bits(i, dim), want) ? 0 : 1;
        });
        CHECK(wrong == 0);
      }
    }
  }
}

TEST_CASE("NaN and infinity stay in their pair, and pass the window by with their bits", "[cuda]") {
  for (const DType type : all_types) {
    for (const Pairing pairing : both_pairings) {
      const Format format = format_of(type);
      for (const std::uint32_t poison :
           {format.infinity(), format.infinity() + 1, format.sign() - 1}) {
        Spec spec = plain(44, pairing);
        spec.rotary_dim = 42;
        const int partner = pairing == Pairing::half ? 5 + 21 : 4;
        Tensor clean(type, dense(1, 1, 2, 44), 1);
        Tensor in = clean;
        Tensor out = clean;
        in.set_bits({0, 0, 0}, 5, poison);
        in.set_bits({0, 0, 0}, 43, poison);
        REQUIRE_OK(rotate(plan_of(spec), Positions::start(9), clean));
        REQUIRE_OK(in.visit([&]<class T>(ropekit::View<T> view) {
          return kernels::apply(plan_of(spec), Positions::start(9), into(view, out.view<T>()));
        }));
        for (const int dim : {5, partner}) {
          CHECK(!std::isfinite(out.at({0, 0, 0}, dim)));
          clean.set_bits({0, 0, 0}, dim, out.bits({0, 0, 0}, dim));
        }
        clean.set_bits({0, 0, 0}, 43, poison);
        CHECK((out.bytes == clean.bytes));
      }
    }
  }
}

TEST_CASE("a NaN spreads through the norm to its own head only, and a NaN weight stays one",
          "[cuda]") {
  for (const DType type : all_types) {
    std::vector<float> weight(8, 1);
    weight[1] = std::bit_cast<float>(0x7fffffff);
    Tensor x(type, dense(1, 1, 2, 8), 1);
    x.set({0, 0, 0}, 2, std::nan(""));
    REQUIRE_OK(x.visit([&](auto view) {
      return kernels::apply(plan_of(plain(8)), Positions::start(3),
                            normed(view, {weight.data(), 8, 1e-6F}));
    }));
    for (int d = 0; d < 8; ++d) {
      CHECK(std::isnan(x.at({0, 0, 0}, d)));
      CHECK(std::isnan(x.at({0, 0, 1}, d)) == (d % 4 == 1));
    }
  }
}

TEST_CASE("the norm holds from zero up to its stated limit", "[cuda]") {
  const std::vector<float> weight(1024, 1);
  const Reference reference(plain(1024));
  for (const double size : {0.0, 1e-20, 4.9e17}) {
    Tensor x(DType::f32, dense(1, 1, 1, 1024), 1);
    for (int d = 0; d < 1024; ++d) x.set({}, d, size);
    const auto want = reference.rotate(rms_norm(x.head({}), weight, 1e-6F, false), text_at(1));
    REQUIRE_OK(kernels::apply(plan_of(plain(1024)), Positions::start(1),
                              normed(x.view(), {weight.data(), 1024, 1e-6F})));
    CHECK(excess(x, {}, reference, want, normed_error) <= 1);
  }
}

}  // namespace
}  // namespace test
