// Which plans keep MLX's base. tests/python/test_mlx_rope.py runs the arguments through MLX.
#include "ropekit/interop/mlx.hpp"

#include <cmath>

#include "ropekit/plan/transition.hpp"
#include "support/checks.hpp"

namespace test::mlx {
namespace {

using namespace ropekit;

Plan plan_with(const Scaling& scaling, std::int64_t length = 0) {
  return *make_plan({.head_dim = 128, .theta = 1e6, .pairing = Pairing::half, .scaling = scaling},
                    length);
}

TEST_CASE("MLX gets the config's own theta, at any width and in both numerics") {
  for (const Numerics numerics : {Numerics::exact, Numerics::transformers}) {
    for (const double theta : {100.0, 1e4, 150000.0, 75000000.0, 11158840.0, 1e12}) {
      for (const int width : {4, 6, 24, 64, 80, 96, 128, 1024}) {
        INFO(theta << ' ' << width << ' ' << static_cast<int>(numerics));
        const MlxRope rope = *mlx_rope(*make_plan({.head_dim = 1024,
                                                   .theta = theta,
                                                   .pairing = Pairing::adjacent,
                                                   .scaling = Linear{3},
                                                   .rotary_dim = width,
                                                   .numerics = numerics}));
        // Frequencies in float32 do not hold the seventh digit of a theta.
        const bool is_lost = numerics == Numerics::transformers && theta == 11158840;
        CHECK(std::abs(rope.base.value_or(0) / theta - 1) <= (is_lost ? 2e-6 : 0));
        CHECK(static_cast<float>(rope.scale) == 1.0F / 3);
        CHECK((rope.dims == width && rope.traditional && rope.freqs.empty() && rope.gain == 1));
      }
    }
  }
}

TEST_CASE("MLX gets the base that NTK has made") {
  const auto is_stretched_by = [](const Plan& plan, double stretch) {
    const double base = mlx_rope(plan)->base.value_or(0);
    return std::abs(base / (1e6 * std::pow(stretch, 128.0 / 126)) - 1) < 1e-12;
  };
  CHECK(is_stretched_by(plan_with(NtkAlpha{1000}), 1000));
  CHECK(is_stretched_by(plan_with(DynamicNtk{2, 4096}, 10240), 4));
}

TEST_CASE("MLX's scale turns a plan round") {
  const MlxRope rope = *mlx_rope(*inverse(plan_with(Linear{2})));
  CHECK((rope.base == 1e6 && rope.scale == -0.5));
}

TEST_CASE("pitfall: MLX's freqs divide, and serve once one pair leaves the base") {
  for (const int odd_pair : {0, 31, 63}) {
    Divisors scheme;
    for (int i = 0; i < 64; ++i) scheme.divisors.push_back(i == odd_pair ? 1 + 1e-9 : 1);
    const MlxRope rope = *mlx_rope(plan_with(scheme));
    CHECK((!rope.base && rope.scale == 1));
    REQUIRE(rope.freqs.size() == 64);
    WorstError worst;
    for (int i = 0; i < 64; ++i) {
      const double want = std::pow(1e6, i / 64.0) * scheme.divisors.values[i];
      worst.add(rope.freqs[static_cast<std::size_t>(i)] / want - 1);
    }
    CHECK(worst.value() < 1e-14);
  }
}

TEST_CASE("MLX's arguments for pairs and layers that stand still") {
  const MlxRope rope = *mlx_rope(plan_with(Proportional{0.25}));
  CHECK((rope.dims == 128 && rope.freqs.at(15) < 30 && rope.freqs.at(16) == 1e38));
  CHECK(mlx_rope(no_rope)->dims == 0);
  CHECK(mlx_rope(no_rope_of(64))->dims == 0);
  const Plan one_pair = *make_plan({.head_dim = 2, .theta = 1e4, .pairing = Pairing::half});
  CHECK(mlx_rope(one_pair)->freqs == std::vector{1.0});
}

TEST_CASE("a plan that MLX's op cannot do says why") {
  const Plan plan = *make_plan({.head_dim = 192,
                                .theta = 1e4,
                                .pairing = Pairing::half,
                                .axes = Interleaved{12, 10, 10},
                                .rotary_offset = 128});
  CHECK_REFUSED(unsupported, "this plan has 3; rotate with its tables or its phases",
                mlx_rope(plan, {.window_only = true}));
  CHECK_REFUSED(unsupported, "this plan at dim 128; rotate with its tables or its phases",
                mlx_rope(plan, {.text_only = true}));
  const MlxRope rope = *mlx_rope(plan, {.text_only = true, .window_only = true});
  CHECK((rope.dims == 64 && rope.base == 1e4));

  Plan edited = plan_with({});
  edited.inv_freq[5] = NAN;
  CHECK_REFUSED(invalid_spec, "inv_freq[5]", mlx_rope(edited));
  CHECK_REFUSED(invalid_spec, "head_dim is 0", mlx_rope(Plan{}));
}

}  // namespace
}  // namespace test::mlx
