// as_query and as_key: every norm and scale against long double, and all that they refuse.
#include <cmath>
#include <limits>

#include "kernel_test.hpp"
#include "ropekit/plan/transition.hpp"

namespace test {
namespace {

using ropekit::Attention;
using ropekit::LayerKind;
using ropekit::Norm;
using Head = std::vector<long double>;

constexpr Norm usual_norm{Norm::Kind::rms, 1e-3, Norm::Weights::shared};
constexpr ropekit::QueryScale llama4_scale{.beta = 0.1, .period = 8192, .offset = 1};

Attention layer_of(const Plan& plan, int head_dim, const Norm& norm = {},
                   const ropekit::QueryScale& scale = {}) {
  return {.kind = LayerKind::full,
          .query_heads = 5,
          .key_heads = 2,
          .head_dim = head_dim,
          .query_norm = norm,
          .key_norm = norm,
          .query_scale = scale,
          .plan_origin = plan.origin};
}

std::vector<float> weights_for(const Norm& norm, const Layout& x) {
  const std::int64_t rows =
      norm.weights == Norm::Weights::per_head ? x.heads : int{norm.weights != Norm::Weights::none};
  std::vector<float> weights(static_cast<std::size_t>(rows * x.head_dim));
  Random random(7);
  for (float& weight : weights) weight = random.unit();
  return weights;
}

long double scale_at(const ropekit::QueryScale& scale, std::int64_t position) {
  if (scale.beta == 0) return 1;
  const long double periods = static_cast<long double>(position + scale.offset) / scale.period;
  return 1 + scale.beta * std::log1p(std::floor(periods));
}

// One token's heads of Q, and for each dim the size against which its error is measured.
struct WantedQuery {
  std::vector<Head> heads, sizes;

  WantedQuery(const Tensor& q, Index token, const Reference* rotation, const Attention& layer,
              const std::vector<float>& weights, std::int64_t position) {
    const Norm& norm = layer.query_norm;
    for (token.h = 0; token.h < q.layout.heads; ++token.h) heads.push_back(q.head(token));
    if (!norm.after_rotation) normalise(norm, weights, false);
    for (Head& head : heads) {
      if (rotation != nullptr) head = rotation->rotate(head, text_at(position));
      sizes.push_back(rotation != nullptr ? rotation->pair_lengths(head) : head);
    }
    if (norm.after_rotation) normalise(norm, weights, true);
    for (std::vector<Head>* all : {&heads, &sizes}) {
      for (Head& head : *all) {
        for (long double& x : head) x *= scale_at(layer.query_scale, position);
      }
    }
  }

 private:
  void normalise(const Norm& norm, const std::vector<float>& weights, bool with_sizes) {
    if (norm.kind == Norm::Kind::none) return;
    const std::vector<Head> before = heads;
    const std::size_t size = heads[0].size();
    for (std::size_t h = 0; h < heads.size(); ++h) {
      long double sum = 0;
      long double count = 0;
      for (std::size_t other = 0; other < heads.size(); ++other) {
        if (other != h && !norm.whole_projection) continue;
        for (const long double x : before[other]) sum += x * x;
        count += size;
      }
      for (std::size_t d = 0; d < size; ++d) {
        const long double stored = weights.empty() ? 1 : weights[(h * size + d) % weights.size()];
        const long double factor =
            (norm.plus_one ? 1 + stored : stored) / std::sqrt(sum / count + norm.epsilon);
        heads[h][d] *= factor;
        if (with_sizes) sizes[h][d] *= factor;
      }
    }
  }
};

// As `excess`, over a whole tensor whose token t is at positions[t].
double query_excess(const Tensor& got, const Tensor& given, const Reference* rotation,
                    const Attention& layer, const std::vector<float>& weights,
                    const Ids& positions) {
  WorstError worst;
  for (std::size_t t = 0; t < positions.size(); ++t) {
    const std::int64_t tokens = given.layout.tokens;
    Index i{static_cast<std::int64_t>(t) / tokens, static_cast<std::int64_t>(t) % tokens, 0};
    const WantedQuery want(given, i, rotation, layer, weights, positions[t]);
    for (std::size_t h = 0; h < want.heads.size(); ++h, ++i.h) {
      for (std::size_t d = 0; d < want.heads[h].size(); ++d) {
        const double value = got.at(i, static_cast<int>(d));
        const double rounding = got.type == DType::f32 ? 0 : ulp(got.type, value) / 2;
        if (value == want.heads[h][d]) continue;
        worst.add((value - want.heads[h][d]) /
                  (normed_error * std::abs(want.sizes[h][d]) + rounding));
      }
    }
  }
  return worst.value();
}

std::vector<Norm> every_norm() {
  std::vector<Norm> norms{Norm{}};
  for (const auto weights : {Norm::Weights::none, Norm::Weights::shared, Norm::Weights::per_head}) {
    for (int flags = 0; flags < (weights == Norm::Weights::none ? 4 : 8); ++flags) {
      norms.push_back({.kind = Norm::Kind::rms,
                       .epsilon = 1e-3,
                       .weights = weights,
                       .plus_one = (flags & 4) != 0,
                       .whole_projection = (flags & 2) != 0,
                       .after_rotation = (flags & 1) != 0});
    }
  }
  return norms;
}

TEST_CASE("each norm and scale of a layer follows its formula", "[cuda]") {
  const Ids ids{8190, 8191, 1'000'000};
  Spec partial = scaled(90, 3, Pairing::adjacent);  // YaRN has a gain
  partial.rotary_offset = 10;
  partial.rotary_dim = 42;
  Spec front = scaled(256, 3);  // Five of these heads do not fit the stage's buffer at once.
  front.rotary_dim = 64;
  int turn = 0;
  for (const Spec& spec : {scaled(128, 3), partial, front, Spec{.head_dim = 40}}) {
    const bool rotates = spec.theta != 0;
    const Plan plan = rotates ? plan_of(spec) : ropekit::no_rope;
    const Reference reference(rotates ? spec : plain(2));
    for (const Norm& norm : every_norm()) {
      for (const ropekit::QueryScale scale : {ropekit::QueryScale{}, llama4_scale}) {
        const Attention layer = layer_of(plan, spec.head_dim, norm, scale);
        const Tensor given(all_types[turn++ % 3], dense(1, 3, 5, spec.head_dim), 1);
        const std::vector<float> weights = weights_for(norm, given.layout);
        Tensor q = given;
        Tensor wide(DType::f32, given.layout, 2);
        q.visit([&](auto view) {
          const auto query = as_query(view, layer, weights);
          REQUIRE_OK(kernels::apply(plan, Positions::ids(ids), into(query, wide.view())));
          REQUIRE_OK(kernels::apply(plan, Positions::ids(ids), query));
        });
        CAPTURE(turn);
        for (const Tensor* got : {&q, &wide}) {
          CHECK(query_excess(*got, given, rotates ? &reference : nullptr, layer, weights, ids) <=
                1);
        }
      }
    }
  }
}

TEST_CASE("Q's scale steps at each period, up to the last position", "[cuda]") {
  Ids ids{0, ropekit::max_position};
  for (std::int64_t at = 1; at < 1 << 30; at += 1 + at / 2) ids.insert(ids.end(), {at - 1, at});
  for (const ropekit::QueryScale scale :
       {llama4_scale, {0.1, 16384, 0}, {3, 1, ropekit::max_position}, {1, 2, 0}}) {
    std::vector<float> q(ids.size(), 1);
    REQUIRE_OK(kernels::apply(ropekit::no_rope, Positions::ids(ids),
                              as_query(ropekit::thd(q.data(), std::ssize(q), 1, 1),
                                       layer_of(ropekit::no_rope, 1, {}, scale))));
    WorstError worst;
    for (std::size_t t = 0; t < q.size(); ++t) worst.add(q[t] / scale_at(scale, ids[t]) - 1);
    CHECK(worst.value() <= 1.8e-7);  // three roundings to float32
  }
}

TEST_CASE("K takes its own norm and no scale, into any cache", "[cuda]") {
  const Plan plan = plan_of(scaled(48, 3));
  const Positions at = Positions::start(50'000);
  const Ids slots{2, -1, 0};
  for (const bool after : {false, true}) {
    Norm norm = usual_norm;
    norm.after_rotation = after;
    Attention layer = layer_of(plan, 48, norm, llama4_scale);
    layer.query_norm = {Norm::Kind::layer};  // K's call must not look at this
    Tensor k(DType::bf16, dense(1, 3, 2, 48), 1);
    Tensor stored(DType::f16, dense(1, 1, 1, 48), 2);
    const std::span weights(stored.view<ropekit::Float16>().data, 48);
    const auto key = as_key(k.view<ropekit::BFloat16>(), layer, weights);
    Tensor wide(DType::f32, k.layout, 3);
    REQUIRE_OK(kernels::apply(plan, at, into(key, wide.view())));
    const Head widened = stored.head({});
    const Reference reference(scaled(48, 3));
    CHECK(query_excess(wide, k, &reference, layer_of(plan, 48, norm),
                       {widened.begin(), widened.end()}, {50'000, 50'001, 50'002}) <= 1);

    const auto caches_of = [&](const auto& x) {
      Tensor fp8(DType::f8_e4m3, dense(1, 4, 2, 48), 4);
      Tensor int8(DType::i8, fp8.layout, 5);
      Tensor scales(DType::f32, dense(1, 4, 2, 1), 6);
      REQUIRE_OK(kernels::apply(plan, at,
                                into(x, scaled(fp8.view<ropekit::Float8E4M3>(), 0.01F), slots),
                                into(x, scaled(int8.view<std::int8_t>(), scales.view()), slots)));
      return std::vector{fp8.bytes, int8.bytes, scales.bytes};
    };
    CHECK((caches_of(key) == caches_of(unrotated(wide.view()))));
  }
}

TEST_CASE("a layer with no norm and no scale has the plain rotation's bits") {
  for (const auto numerics : {ropekit::Numerics::exact, ropekit::Numerics::transformers}) {
    for (const DType type : all_types) {
      for (const std::int64_t tokens : {1, 4}) {
        Spec spec = scaled(64, 3);
        spec.rotary_dim = 48;
        spec.numerics = numerics;
        const Plan plan = plan_of(spec);
        Tensor q(type, dense(1, tokens, 5, 64), 1);
        Tensor want = q;
        REQUIRE_OK(rotate(plan, Positions::start(-2), want));
        REQUIRE_OK(q.visit([&](auto view) {
          return kernels::apply(plan, Positions::start(-2), as_query(view, layer_of(plan, 64)));
        }));
        CHECK((q.bytes == want.bytes));
      }
    }
  }
}

TEST_CASE("Q's scale has the same bits from a plan and a Rotation, and in any parts") {
  const Plan rotating = plan_of(scaled(48, 3));
  const Ids ids{70, 71, 72, 0, 1, 2};
  const Ids starts{70, 0};
  const Ids lengths{0, 3, 6};
  for (const Plan* plan : {&rotating, &ropekit::no_rope}) {
    const Attention layer = layer_of(*plan, 48, {}, {0.5, 2, 1});
    const auto result_of = [&](const ropekit::Angles& angles, std::int64_t batch, int parts = 1) {
      Tensor q(DType::f32, dense(batch, 6 / batch, 5, 48), 1);
      const auto call = kernels::prepare(angles, as_query(q.view(), Attention(layer)));
      REQUIRE_OK(call);
      for (int part = 0; part < parts; ++part) REQUIRE_OK(call->run({part, parts}));
      return q.bytes;
    };
    const auto want = result_of({*plan, Positions::ids(ids)}, 1);
    const Plan plans[] = {*plan, *plan};
    const Ids indices{1, 0};
    for (const std::int64_t batch : {1, 2}) {
      const Positions at =
          batch == 1 ? Positions::packed(lengths, starts) : Positions::offsets(starts);
      for (const ropekit::Angles& angles : {ropekit::Angles(*plan, at), {plans, indices, at}}) {
        CHECK((result_of(angles, batch, 4) == want));
        std::vector<float> storage(6 * rotation_floats_per_token(*plan));
        std::vector<float> copy = storage;
        ropekit::Rotation rotation;
        for (int part = 0; part < 4; ++part) {
          rotation = *kernels::make_rotation(angles, batch, 6 / batch, storage, {part, 4});
        }
        CHECK((result_of(rotation, batch, 5) == want));
        CHECK(
            (result_of(*kernels::make_rotation(rotation, batch, 6 / batch, copy), batch) == want));
      }
    }
  }
}

TEST_CASE("Q's scale refuses a token whose position is not plain") {
  Spec spec = plain(48);
  spec.axes = axis_layout(1, 24);
  const Plan plan = plan_of(spec);
  const Tensor given(DType::f32, dense(1, 2, 5, 48), 1);
  Tensor q = given;
  const auto query = as_query(q.view(), layer_of(plan, 48, {}, llama4_scale));
  const auto still = as_query(q.view(), layer_of(ropekit::no_rope, 48, {}, llama4_scale));
  std::vector<float> storage(2 * rotation_floats_per_token(plan));
  const auto check = [&](const char* words, const ropekit::Angles& angles, const auto& x) {
    CHECK_REFUSED(invalid_argument, words, kernels::apply(angles, x));
    CHECK_REFUSED(invalid_argument, words,
                  kernels::apply(*kernels::make_rotation(angles, 1, 2, storage), x));
    CHECK((q.bytes == given.bytes));
  };
  check("token 0 of sequence 0 has a negative one", {plan, Positions::start(-1)}, query);
  const Ids image{4, 5, /**/ 4, 5, /**/ 4, 6};
  check("token 1 of sequence 0 has positions that differ", {plan, Positions::axes(image, 3)},
        query);

  std::vector<float> cos(96);
  std::vector<float> sin(96);
  const auto table = ropekit::transformers_table<float>(cos, sin, 2);
  REQUIRE_OK(kernels::fill_table(plan, Positions::ids(Ids{0, 9001}), table));
  check("which a table hides", {plan, table, Positions::start(0)}, query);
  check("which a table hides", {ropekit::no_rope, table, Positions::start(0)}, still);

  const Positions at = Positions::start(9000);
  CHECK_REFUSED(invalid_argument, "had no room",
                kernels::apply(*kernels::make_rotation(ropekit::no_rope, at, 1, 2, {}), still));
  const auto stale = *kernels::make_rotation(ropekit::no_rope, at, 1, 2, storage);
  REQUIRE_OK(kernels::make_rotation(ropekit::no_rope, Positions::start(0), 1, 2, storage));
  CHECK_REFUSED(invalid_argument, "has changed", kernels::apply(stale, still));

  // The positions of a layer that does not rotate land on the first row of another's Rotation.
  const auto overwritten = *kernels::make_rotation(plan, at, 1, 2, storage);
  REQUIRE_OK(kernels::make_rotation(ropekit::no_rope, at, 1, 2, storage));
  CHECK_REFUSED(invalid_argument, "has changed", kernels::apply(overwritten, q.view()));

  // Text has equal axes, and pads count as position 0.
  REQUIRE_OK(kernels::apply(plan, Positions::axes(Ids{4, 5, 4, 5, 4, 5}, 3), query));
  const Tensor before = q;
  REQUIRE_OK(kernels::apply(ropekit::no_rope, Positions::left_padded(Ids{1}), still));
  CHECK((q.bytes == before.bytes));
}

TEST_CASE("a latent layer's parts and a rank's heads get what the whole would") {
  Spec spec = plain(48, Pairing::adjacent);
  spec.rotary_offset = 32;
  const Plan plan = plan_of(spec);
  const Positions at = Positions::start(100'000);
  Attention layer = layer_of(plan, 48, {}, llama4_scale);
  layer.kind = LayerKind::latent;
  const Tensor given(DType::f32, dense(1, 2, 5, 48), 1);
  Tensor whole = given;
  Tensor parts = given;
  const auto turning = as_query(windowed(head_slice(parts.view(), 32, 16), 0), layer);
  REQUIRE_OK(kernels::apply(plan, at, as_query(whole.view(), layer)));
  CHECK_REFUSED(invalid_argument, "all 48 dims of a head, and this call has 16",
                kernels::apply(plan, at, turning));
  Tensor key(DType::f32, dense(1, 2, 1, 16), 2);
  Tensor plain_key = key;
  REQUIRE_OK(kernels::apply(plan, at, windowed(as_key(key.view(), layer), 0),
                            windowed(plain_key.view(), 0)));
  CHECK((key.bytes == plain_key.bytes));
  REQUIRE_OK(kernels::apply(plan, at, turning,
                            unrotated(as_query(head_slice(parts.view(), 0, 32), layer))));
  CHECK((parts.bytes == whole.bytes));

  layer.query_norm = {Norm::Kind::rms, 1e-3, Norm::Weights::per_head};
  const std::vector<float> weights = weights_for(layer.query_norm, given.layout);
  REQUIRE_OK(kernels::apply(plan, at, as_query(whole.view(), layer, weights)));
  const auto shard = [&](std::int64_t first, std::int64_t heads) {
    return as_query(ropekit::thd(parts.view().data + first * 48, 2, heads, 48, 240), layer,
                    std::span(weights.data() + first * 48, static_cast<std::size_t>(heads * 48)));
  };
  REQUIRE_OK(kernels::apply(plan, at, shard(0, 1), shard(1, 4)));
  CHECK((parts.bytes == whole.bytes));
  layer.query_norm.whole_projection = true;
  CHECK_REFUSED(invalid_argument, "4 of its layer's 5 heads",
                kernels::apply(plan, at, shard(1, 4)));
}

// One token would take the short cut, which must refuse as much.
TEST_CASE("what a layer's call cannot do is refused by name, and nothing is written") {
  const Plan plan = plan_of(plain(48));
  Spec parity = plain(48);
  parity.numerics = ropekit::Numerics::transformers;
  const double nan = std::numeric_limits<double>::quiet_NaN();
  for (const std::int64_t tokens : {1, 3}) {
    const Tensor given(DType::f32, dense(1, tokens, 7, 48), 1);
    Tensor x = given;
    const auto q = ropekit::thd(x.view().data, tokens, 5, 48, 336);
    const auto k = ropekit::thd(q.data + 240, tokens, 2, 48, 336);
    const std::vector<float> ones(240, 1);
    const Attention sound = layer_of(plan, 48);
    Attention layer = sound;
    const auto with = [&](std::size_t weights, const Plan& own) {
      const ropekit::Status status =
          kernels::apply(own, Positions::start(5), as_key(k, sound),
                         as_query(q, std::exchange(layer, sound), std::span(ones).first(weights)));
      CHECK((x.bytes == given.bytes));
      return status;
    };
    const auto with_norm = [&](const Norm& norm, std::size_t weights) {
      layer.query_norm = norm;
      return with(weights, plan);
    };
    constexpr auto rms = Norm::Kind::rms;
    CHECK_REFUSED(unsupported, "LayerNorm", with_norm({Norm::Kind::layer, 1e-5}, 0));
    CHECK_REFUSED(invalid_argument, "0 norm weights; its layer needs 48", with_norm(usual_norm, 0));
    CHECK_REFUSED(invalid_argument, "its layer needs 48", with_norm(usual_norm, 240));
    CHECK_REFUSED(invalid_argument, "needs 240", with_norm({rms, 1, Norm::Weights::per_head}, 48));
    CHECK_REFUSED(invalid_argument, "no norm; give none", with_norm({}, 48));
    CHECK_REFUSED(invalid_argument, "without weights; give none", with_norm({rms, 1}, 48));
    CHECK_REFUSED(invalid_argument, "epsilon NaN", with_norm({rms, nan}, 0));
    CHECK_REFUSED(invalid_argument, "epsilon 0", with_norm({rms}, 0));
    CHECK_REFUSED(invalid_argument, "plus_one", with_norm({rms, 1, {}, true}, 0));
    CHECK_REFUSED(invalid_argument, "a bias", with_norm({rms, 1, {}, false, true}, 0));
    CHECK_REFUSED(invalid_argument, "kind 0, weights 1", with_norm({{}, 1, usual_norm.weights}, 0));
    for (const double clip : {8.0, nan}) {
      layer.clip = clip;
      CHECK_REFUSED(unsupported, "clip_qkv", with(0, plan));
    }
    layer.kind = LayerKind::none;
    CHECK_REFUSED(invalid_argument, "no attention", with(0, plan));
    layer.head_dim = 64;
    CHECK_REFUSED(invalid_argument, "head_dim 48; its layer has 64", with(0, plan));
    layer.query_heads = 4;
    CHECK_REFUSED(invalid_argument, "5 heads; its layer has 4 query heads", with(0, plan));
    for (const ropekit::QueryScale scale :
         {ropekit::QueryScale{nan, 1}, {0.1, 0}, {-1, 1}, {0.1, 1, -1}, {0.1, 1, INT64_MAX}}) {
      layer.query_scale = scale;
      CHECK_REFUSED(invalid_argument, "query_scale", with(0, plan));
    }
    layer.query_scale = llama4_scale;
    CHECK_REFUSED(invalid_argument, "scale by position needs a plan with exact",
                  with(0, plan_of(parity)));
    layer.query_norm = usual_norm;
    CHECK_REFUSED(invalid_argument, "norm needs a plan with exact", with(48, plan_of(parity)));

    Attention reusing = sound;
    reusing.key_layers_back = 2;
    CHECK_REFUSED(invalid_argument, "makes no K",
                  kernels::apply(plan, Positions::start(5), as_key(k, reusing)));

    const Attention with_weights = layer_of(plan, 48, usual_norm);
    const Positions at = Positions::start(0);
    CHECK_REFUSED(invalid_argument, "is a temporary",
                  kernels::prepare(plan, at, as_key(k, with_weights, std::vector<float>(48))));
    CHECK_REFUSED(invalid_argument, "norm weights",
                  kernels::apply(plan, at, as_key(k, with_weights, std::span(k.data, 48))));
  }
}

TEST_CASE("the angles of another layer are refused") {
  const Plan global = plan_of(scaled(48, 4));
  const Plan local = plan_of(plain(48));
  const Plan by_hand = *plan_from_fields(local);
  const Plan short_one = *make_plan(scaled(48, 4));
  for (const std::int64_t tokens : {1, 2}) {
    Tensor k(DType::f32, dense(1, tokens, 2, 48), 1);
    const Positions at = Positions::start(3);
    std::vector<float> storage(2 * rotation_floats_per_token(global));
    const auto check = [&](const char* words, const ropekit::Angles& angles, const Plan& own) {
      const auto key = as_key(k.view(), layer_of(own, 48));
      const auto rotation = *kernels::make_rotation(angles, 1, tokens, storage);
      for (const auto& status : {kernels::apply(angles, key), kernels::apply(rotation, key)}) {
        if (words == nullptr) {
          REQUIRE_OK(status);
        } else {
          CHECK_REFUSED(invalid_argument, words, status);
        }
      }
    };
    check("another spec", {local, at}, global);
    check("inverse", {*inverse(global), at}, global);
    check("inverse", {*inverse(by_hand), at}, global);
    check("transition", {*transition(short_one, global), at}, global);
    check("the layer rotates nothing", {local, at}, ropekit::no_rope);
    check("the layer rotates nothing", {by_hand, at}, ropekit::no_rope);
    check("this call would not", {ropekit::no_rope, at}, global);
    const Ids first{0};
    const Plan plans[] = {by_hand, short_one, global, local};
    check("another spec", {plans, first, at}, global);
    check(nullptr, {std::span(plans).first(3), first, at}, global);
    check(nullptr, {short_one, at}, global);
    check(nullptr, {by_hand, at}, global);
    check(nullptr, {global, at}, by_hand);  // whose origin is 0
    check(nullptr, {ropekit::no_rope_of(48), at}, ropekit::no_rope);
    CHECK_REFUSED(invalid_argument, "this call would not",
                  kernels::apply(global, at, unrotated(as_key(k.view(), layer_of(global, 48)))));
  }
}

}  // namespace
}  // namespace test
