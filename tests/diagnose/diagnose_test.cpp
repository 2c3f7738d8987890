#include <algorithm>
#include <cstdio>
#include <functional>
#include <numeric>
#include <utility>

#include "diagnose/pretend_engine.hpp"
#include "support/checks.hpp"
#include "support/specs.hpp"

namespace test {
namespace {

using namespace ropekit;
using Kind = Fault::Kind;
constexpr Pairing half = Pairing::half;

Model model_of(const std::vector<Spec>& specs) {
  std::vector<int> layers(specs.size());
  std::iota(layers.begin(), layers.end(), 0);
  layers.push_back(Model::no_plan);
  return {*ModelPlans::make(specs, layers)};
}

Model llama31() { return model_of({{128, 5e5, half, Llama3{8}}}); }

const std::vector<Model>& families() {
  static const std::vector<Model> models{
      llama31(),
      model_of({{64, 1.5e5, half, Yarn{32, 4096, 32, 1, false}}}),  // gpt-oss
      model_of({{64, 1e6, half, Linear{8}}, {64, 1e4, half}}),      // Gemma 3
      model_of({{96, 1e4, half, LongRope{ramp(48, 1, 0.05), ramp(48, 1, 1), 4096, 32}}}),
      model_of({{128, 1e4, Pairing::adjacent, {}, {}, 64}}),                   // GLM-4
      model_of({{192, 1e4, Pairing::adjacent, Yarn{40, 4096}, {}, 64, 128}}),  // DeepSeek
      model_of({{128, 1e6, half, {}, Sectioned{16, 24, 24}}})};                // Qwen2-VL
  return models;
}

// 40 tokens from `first`, every `step`. With three axes, the last 12 are an image.
std::vector<double> positions(int first, int step, std::size_t axes = 1) {
  std::vector<double> rows;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    for (int i = 0; i < 40; ++i) {
      const int cell = i - 28;
      const int within = axis == 0 ? 0 : axis == 1 ? cell / 4 : cell % 4;
      rows.push_back(first + step * (axes == 1 || cell < 0 ? i : 28 + within));
    }
  }
  return rows;
}

struct Plant {
  Kind kind;
  std::function<bool(Engine&, const Model&)> spoil;  // false where the family has no such fault
};

Plant always(Kind kind, const std::function<void(Engine&)>& spoil) {
  return {kind, [spoil](Engine& engine, const Model& /*model*/) { return spoil(engine), true; }};
}

const std::vector<Plant>& plants() {
  static const std::vector<Plant> list{
      always(Kind::unrotated, [](Engine& e) { e.passes = 0; }),
      always(Kind::twice, [](Engine& e) { e.passes = 2; }),
      always(Kind::direction, [](Engine& e) { e.spec.reversed = true; }),
      always(Kind::pairing,
             [](Engine& e) { e.spec.pairing = e.spec.pairing == half ? Pairing::adjacent : half; }),
      always(Kind::theta, [](Engine& e) { e.spec.theta = e.spec.theta == 1e4 ? 5e5 : 25000; }),
      always(Kind::gain, [](Engine& e) { e.spec.gain = 0.9; }),
      always(Kind::position_offset, [](Engine& e) { e.position_offset = 1; }),
      always(Kind::position_offset, [](Engine& e) { e.position_offset = 517; }),
      always(Kind::precision, [](Engine& e) { e.position_bits = bfloat16; }),
      always(Kind::precision, [](Engine& e) { e.frequency_bits = bfloat16; }),
      always(Kind::precision, [](Engine& e) { e.angle_bits = bfloat16; }),
      {Kind::window,
       [](Engine& e, const Model&) {
         e.spec.rotary_dim = e.spec.rotary_dim == 0 ? e.spec.head_dim / 2 : 0;
         e.spec.rotary_offset = 0;
         return static_cast<bool>(make_plan(e.spec));
       }},
      {Kind::scaling,
       [](Engine& e, const Model&) {
         return !std::exchange(e.spec.scaling, Unscaled{}).holds<Unscaled>();
       }},
      {Kind::scaling,
       [](Engine& e, const Model&) {
         return std::exchange(e.spec.scaling, Linear{3}).holds<Unscaled>();
       }},
      {Kind::axes,
       [](Engine& e, const Model&) {
         return !std::exchange(e.spec.axes, Interleaved{24, 20, 20}).holds<OneAxis>();
       }},
      {Kind::layer, [](Engine& e, const Model& model) {
         e.spec = model.specs().back();
         return model.specs().size() > 1;
       }}};
  return list;
}

Engine right_engine(const Model& model, const std::vector<double>& at, int bits) {
  const auto length = static_cast<std::int64_t>(*std::max_element(at.begin(), at.end())) + 1;
  return {model.specs()[0], length, bits, bits};
}

// Whether a fault moves some value by more than rounding does; at small positions, a few do not.
bool is_visible(const Run& good, const Run& bad, int bits) {
  WorstError moved;
  for (std::size_t i = 0; i < good.after.size(); ++i) moved.add(good.after[i] - bad.after[i]);
  return !(moved.value() <= std::ldexp(32.0, -std::min(bits, 16)));
}

std::vector<Kind> kinds_of(const Diagnosis& found) {
  std::vector<Kind> kinds;
  kinds.reserve(found.faults.size());
  for (const Fault& fault : found.faults) kinds.push_back(fault.kind);
  return kinds;
}

bool says(const std::vector<std::string>& notes, const std::string& words) {
  return std::any_of(notes.begin(), notes.end(), [&](const std::string& note) {
    return note.find(words) != std::string::npos;
  });
}

TEST_CASE("each planted fault is found, and no right engine is blamed") {
  int planted = 0;
  int named_first = 0;
  for (const Model& model : families()) {
    const auto axes = static_cast<std::size_t>(model.plans()[0].axis_count);
    for (const auto& at :
         {positions(0, 1, axes), positions(3, 3001, axes), positions(120'000, 1, axes)}) {
      for (const int bits : {float32, float16, bfloat16}) {
        INFO("family " << &model - families().data() << ", to " << at[39] << ", bits " << bits);
        Engine right = right_engine(model, at, bits);
        const Run good = run(right, at, axes);
        CHECK(diagnose(model, 0, good.dump())->faults.empty());
        for (const Plant& plant : plants()) {
          Engine engine = right;
          if (!plant.spoil(engine, model)) continue;
          const Run bad = run(engine, at, axes);
          if (!is_visible(good, bad, bits)) continue;
          INFO("plant " << &plant - plants().data());
          const Diagnosis found = *diagnose(model, 0, bad.dump());
          REQUIRE_FALSE(found.faults.empty());
          ++planted;
          named_first += found.faults[0].kind == plant.kind ? 1 : 0;
          if (found.faults[0].kind != plant.kind) WARN(found.faults[0].message);
        }
        right.tensor_bits = float32;  // only the table is coarse
        CHECK(diagnose(model, 0, run(right, at, axes).dump())->faults.empty());
      }
    }
  }
  std::printf("%d of %d planted faults were named first\n", named_first, planted);
  CHECK(planted > 700);
  CHECK(named_first * 100 >= planted * 98);
}

TEST_CASE("faults come with their numbers") {
  const std::vector<double> at = positions(0, 257);
  const auto first_fault = [&](const std::function<void(Engine&)>& spoil) {
    Engine engine = right_engine(llama31(), at, bfloat16);
    spoil(engine);
    return diagnose(llama31(), 0, run(engine, at, 1).dump())->faults.at(0);
  };
  CHECK(first_fault([](Engine& e) { e.spec.theta = 1e4; }).message ==
        "theta is 10000; the model says 500000");
  // As in ggml, where the scaling is a tensor that the right theta gave.
  CHECK(first_fault([](Engine& e) {
          const Reference scaled(e.spec);
          e.spec.scaling = Unscaled{};
          const Reference unscaled(e.spec);
          for (std::size_t i = 0; i < 64; ++i) {
            e.spec.divisors.push_back(
                static_cast<double>(unscaled.inv_freq[i] / scaled.inv_freq[i]));
          }
          e.spec.theta = 1e4;
        }).message == "theta is 10000; the model says 500000");
  CHECK(first_fault([](Engine& e) { e.spec.scaling = Unscaled{}; }).message ==
        "Llama 3 scaling is missing in pairs 29 to 63");
  CHECK(first_fault([](Engine& e) { e.spec.scaling = Llama3{32}; }).message ==
        "the Llama 3 factor is 32; the model says 8");
  CHECK(first_fault([](Engine& e) { e.position_bits = bfloat16; }).message ==
        "positions were rounded to bfloat16, from position 257");
  CHECK(first_fault([](Engine& e) { e.position_offset = -12; }).message ==
        "every position is 12 too low");
  CHECK(says({first_fault([](Engine& e) { e.spec.pairing = Pairing::adjacent; }).cure}, "GGUF"));
  CHECK(first_fault([](Engine& e) { e.spec.divisors = ramp(64, 1, 0.01); }).kind == Kind::scaling);
}

TEST_CASE("two faults are found at once") {
  const std::vector<double> at = positions(0, 301);
  const std::vector<std::size_t> chosen{2, 3, 4, 5, 7, 8, 12};
  for (const std::size_t i : chosen) {
    for (const std::size_t j : chosen) {
      if (i >= j) continue;
      INFO("plants " << i << " and " << j);
      Engine engine = right_engine(llama31(), at, float16);
      plants()[i].spoil(engine, llama31());
      plants()[j].spoil(engine, llama31());
      const auto [first, second] = std::minmax(plants()[i].kind, plants()[j].kind);
      CHECK(kinds_of(*diagnose(llama31(), 0, run(engine, at, 1).dump())) ==
            std::vector{first, second});
    }
  }
}

TEST_CASE("what fits no theory is unknown, with its first bad place") {
  const Run good = run(right_engine(llama31(), positions(0, 9), float32), positions(0, 9), 1, 5);
  Run bad = good;
  bad.after[(17 * 5 + 1) * 128 + 70] += 1;
  const Fault fault = diagnose(llama31(), 0, bad.dump())->faults.at(0);
  CHECK(fault.kind == Kind::unknown);
  CHECK(says({fault.message}, "token 17 (position 153), head 1, dim 70"));
  bad = good;
  bad.positions[30] += 1;
  CHECK(kinds_of(*diagnose(llama31(), 0, bad.dump())) == std::vector{Kind::unknown});
  bad = good;
  bad.after.back() = NAN;
  CHECK(says({diagnose(llama31(), 0, bad.dump())->faults.at(0).message}, "NaN"));
  bad.before[130] = INFINITY;
  CHECK_REFUSED(invalid_argument, "token 0 (position 0), head 1, dim 2",
                diagnose(llama31(), 0, bad.dump()));
  bad.before.assign(bad.before.size(), 0);
  CHECK_REFUSED(invalid_argument, "all zero", diagnose(llama31(), 0, bad.dump()));
  CHECK_REFUSED(invalid_argument, "empty", diagnose(llama31(), 0, Dump{}));
  CHECK_REFUSED(invalid_argument, "have 128 dims", diagnose(families()[1], 0, good.dump()));
  // Layer 1 rotates nothing.
  CHECK(kinds_of(*diagnose(llama31(), 1, good.dump())) == std::vector{Kind::layer});
}

TEST_CASE("a right dump tells what it cannot show, and each pair's frequency") {
  const auto of = [](const Model& model, const std::vector<double>& at, int bits) {
    return *diagnose(model, 0, run(right_engine(model, at, bits), at, 1).dump());
  };
  const Diagnosis short_one = of(llama31(), {0, 1, 2, 3, 4}, bfloat16);
  CHECK(says(short_one.notes, "cannot show whether Llama 3 scaling is missing"));
  CHECK(says(short_one.notes, "positions held in bfloat16"));
  CHECK_FALSE(short_one.inv_freq.at(63));
  CHECK(says(of(families()[6], positions(0, 1), float32).notes, "needs an image"));
  CHECK(says(of(families()[3], positions(0, 1), float32).notes, "more than 4096 tokens"));
  CHECK(says(of(llama31(), {0}, float32).notes, "any rotation"));

  const Diagnosis long_one = of(llama31(), positions(0, 3001), float32);
  REQUIRE(long_one.notes.size() == 1);
  CHECK(says(long_one.notes, "float32 angles"));
  const Reference reference(llama31().specs()[0]);
  for (std::size_t i = 0; i < 64; ++i) {
    CHECK(std::abs(long_one.inv_freq.at(i).value() / reference.inv_freq[i] - 1) < 1e-5);
  }
}

TEST_CASE("diff tells the layers, the pairs, the size and where it matters") {
  const auto gpt_oss = [](bool truncate) {
    return model_of({{64, 1.5e5, half, Yarn{32, 4096, 32, 1, truncate}}});
  };
  CHECK(diff(llama31(), llama31())->empty());
  const std::vector<Difference> found = *diff(gpt_oss(true), gpt_oss(false));
  REQUIRE(found.size() == 1);
  CHECK(says({found[0].message}, "layer 0: 9 of 32 frequencies differ, by up to 1.76 times"));
  const Reference a(gpt_oss(true).specs()[0]);
  const Reference b(gpt_oss(false).specs()[0]);
  WorstError gap;
  for (std::size_t i = 0; i < 32; ++i) gap.add(a.inv_freq[i] - b.inv_freq[i]);
  CHECK(std::abs(gap.value() * static_cast<double>(found[0].from_position) - 0.1) < 0.01);
}

TEST_CASE("diff finds each kind, at any length") {
  using Is = Difference::Kind;
  const Spec base{64, 1e4, half};
  const auto only = [&](const Spec& other, std::int64_t length = 0) {
    const std::vector<Difference> found = *diff(model_of({base}), model_of({other}), length);
    REQUIRE(found.size() == 1);
    return found[0];
  };
  CHECK(only({64, 1e4, half, {}, {}, 32}).kind == Is::window);
  CHECK(only({64, 1e4, Pairing::adjacent}).kind == Is::pairing);
  CHECK(only({64, 1e4, half, {}, Sectioned{30, 1, 1}}).pairs == std::vector{30, 31});
  CHECK(only({.head_dim = 64, .theta = 1e4, .pairing = half, .gain = 2}).kind == Is::gain);
  CHECK(only({.head_dim = 64, .theta = 1e4, .pairing = half, .softmax_multiplier = 2}).ratio == 2);
  CHECK(only({64, 1e4, half, Proportional{0.5}}).ratio == 0);

  const Spec dynamic{64, 1e4, half, DynamicNtk{2, 1 << 20}};
  CHECK(only(dynamic).from_length == (1 << 20) + 1);
  CHECK(std::abs(only(dynamic).ratio - 3) < 1e-9);
  CHECK(diff(model_of({base}), model_of({dynamic}), 4096)->empty());

  const std::vector<Difference> layers = *diff(model_of({base}), model_of({base, base}));
  REQUIRE(layers.size() == 2);
  CHECK(layers[1].message == "layer 1: only the second model rotates");

  Model converted = model_of({{64, 1e4, Pairing::adjacent}});
  converted.source_pairing = half;
  CHECK(diff(model_of({base}), converted)->empty());
}

}  // namespace
}  // namespace test
