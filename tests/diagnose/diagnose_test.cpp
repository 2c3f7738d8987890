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
      model_of({{128, 1e6, half, {}, Sectioned{16, 24, 24}}}),                 // Qwen2-VL
      model_of({{80, 1e6, half, DynamicNtk{2, 4096}}})};                       // InternLM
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
      {Kind::layer,
       [](Engine& e, const Model& model) {
         e.spec = model.specs().back();
         return model.specs().size() > 1;
       }},
      {Kind::theta,
       [](Engine& e, const Model& model) {
         e.spec.theta = model.specs().back().theta;
         return model.specs().size() > 1;
       }},
      always(Kind::precision, [](Engine& e) { e.power_bits = bfloat16; }),
      always(Kind::precision,
             [](Engine& e) { e.power_bits = e.position_bits = e.angle_bits = bfloat16; }),
      {Kind::precision, [](Engine& e, const Model&) {
         e.power_bits = float16;
         return e.spec.theta < 65504;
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

constexpr int types[] = {float32, float16, bfloat16};

std::vector<double> consecutive(std::initializer_list<int> starts, int count) {
  std::vector<double> at;
  for (const int start : starts) {
    for (int i = 0; i < count; ++i) at.push_back(start + i);
  }
  return at;
}

// Each fault's kind and message, one to a line.
std::string verdict(const Model& model, const Run& r, int layer = 0) {
  std::string text;
  const Diagnosis found = *diagnose(model, layer, r.dump());
  for (const Fault& fault : found.faults) {
    text += (text.empty() ? "" : "\n") + std::string(name_of(fault.kind)) + ": " + fault.message;
  }
  return text;
}

std::string verdict(const Model& model, const std::vector<double>& at, int bits,
                    const std::function<void(Engine&)>& spoil) {
  Engine engine = right_engine(model, at, bits);
  spoil(engine);
  return verdict(model, run(engine, at, 1));
}

std::vector<Diagnosis> diagnose_both(const Model& model, const Run& q, const Run& k) {
  return *diagnose(model, 0, std::vector{q.dump(), k.dump()});
}

TEST_CASE("a bfloat16 table under float16 tensors gets no fitted number") {
  const Model model = model_of({{16, 5e4, half, Linear{4}}});
  const auto coarse = [](Engine& e) { e.table_bits = bfloat16; };
  CHECK(verdict(model, consecutive({0}, 48), float16, coarse).empty());
  for (int at = 7900; at < 7920; ++at) {
    CHECK(verdict(model_of({{80, 5e4, half}}), consecutive({at}, 1), float16, coarse).empty());
  }
}

TEST_CASE("outputs may be permuted, if those of Q and K are permuted alike") {
  for (const std::size_t family : {1U, 4U, 5U}) {
    const Model& model = families()[family];
    const Reference plan(model.specs()[0]);
    const auto dims = static_cast<std::size_t>(model.specs()[0].head_dim);
    const std::size_t pairs = plan.inv_freq.size();
    const std::size_t first = plan.first_dim(0);
    const bool is_half = model.specs()[0].pairing == half;
    const std::function<std::size_t(std::size_t)> orders[] = {
        [&](std::size_t dim) {  // the other pairing
          const std::size_t i = dim - first;
          if (i >= 2 * pairs) return dim;
          return first + (is_half ? i % pairs * 2 + i / pairs : i % 2 * pairs + i / 2);
        },
        [&](std::size_t dim) { return (dim + (dims == 64 ? 32 : 64)) % dims; },  // the other end
        [&](std::size_t dim) { return (dim * 37 + 5) % dims; }};
    for (const auto& order : orders) {
      for (const auto& at :
           {consecutive({0}, 11), consecutive({90'000}, 11), consecutive({700}, 1)}) {
        for (const int bits : types) {
          INFO("family " << family << ", order " << &order - orders << ", from " << at[0]
                         << ", bits " << bits);
          const bool is_one_token = at.size() == 1;
          if (is_one_token && &order == &orders[2]) continue;  // Too few values to match.
          Engine engine = right_engine(model, at, bits);
          const Run q = permuted(run(engine, at, 1, 3), order);
          const Run k = run(engine, at, 1, 1);
          for (const Diagnosis& found : diagnose_both(model, q, permuted(k, order))) {
            CHECK(found.faults.empty());
            CHECK(says(found.notes, "which changes no score"));
          }
          if (is_one_token || bits == float16) continue;
          const Diagnosis lone = *diagnose(model, 0, permuted(k, order).dump());
          CHECK((lone.faults.empty() && !lone.is_conclusive && says(lone.notes, "a dump of both")));
          CHECK(kinds_of(diagnose_both(model, q, k)[0]) == std::vector{Kind::pairing});
          const Run otherwise = permuted(k, orders[(&order - orders + 1) % 3]);
          CHECK(kinds_of(diagnose_both(model, q, otherwise)[1]) == std::vector{Kind::pairing});
          for (const std::size_t plant : {3U, 4U, 5U, 7U}) {
            INFO("plant " << plant);
            Engine wrong = engine;
            plants()[plant].spoil(wrong, model);
            CHECK(kinds_of(*diagnose(model, 0, permuted(run(wrong, at, 1, 1), order).dump())) ==
                  std::vector{plants()[plant].kind});
          }
        }
      }
    }
  }
}

TEST_CASE("a shared permutation makes no dump conclusive that was not") {
  const Model& model = families()[6];
  const auto adjacent = [](std::size_t dim) { return dim % 64 * 2 + dim / 64; };
  for (const bool has_image : {false, true}) {
    const std::vector<double> at = positions(0, 101, has_image ? 3 : 1);
    const Engine engine = right_engine(model, at, float32);
    const auto dump_of = [&](std::size_t heads) {
      return permuted(run(engine, at, has_image ? 3 : 1, heads), adjacent);
    };
    for (const Diagnosis& found : diagnose_both(model, dump_of(3), dump_of(1))) {
      CHECK((found.faults.empty() && says(found.notes, "changes no score")));
      CHECK(found.is_conclusive == has_image);
    }
  }
}

TEST_CASE("the largest position of all dumps picks the plan of each") {
  const Model& model = families()[3];  // LongRoPE, whose short plan ends at 4096 tokens
  const std::vector<double> early = consecutive({1000}, 8);
  const std::vector<double> late = consecutive({9000}, 8);
  const Engine engine = right_engine(model, late, float32);
  const Run far = run(engine, late, 1);
  const Run alike = run(engine, early, 1);
  const Run stale = run(right_engine(model, early, float32), early, 1);
  CHECK(diagnose_both(model, far, alike)[1].faults.empty());
  CHECK(diagnose_both(model, alike, far)[0].faults.empty());
  CHECK(kinds_of(diagnose_both(model, far, stale)[1]) == std::vector{Kind::scaling});
  CHECK(kinds_of(diagnose_both(model, stale, far)[0]) == std::vector{Kind::scaling});
}

TEST_CASE("the rotary part of K is held against the whole of Q") {
  const Model& model = families()[5];
  const std::vector<double> at = consecutive({5000}, 8);
  Engine engine = right_engine(model, at, bfloat16);
  const Run q = run(engine, at, 1);
  engine.spec.head_dim = 64;
  engine.spec.rotary_offset = 0;
  const auto halves = [](std::size_t dim) { return dim % 2 * 32 + dim / 2; };
  const Run k = permuted(run(engine, at, 1), halves);
  const Run alike =
      permuted(q, [&](std::size_t dim) { return dim < 128 ? dim : 128 + halves(dim - 128); });
  for (const Diagnosis& found : diagnose_both(model, alike, k))
    CHECK(says(found.notes, "changes no score"));
  CHECK(kinds_of(diagnose_both(model, q, k)[1]) == std::vector{Kind::pairing});
}

TEST_CASE("frequencies that were computed in 16 bits are named with their type") {
  for (const Spec& spec : {Spec{96, 1e4, Pairing::adjacent}, Spec{80, 1e4, half, Linear{3}},
                           Spec{128, 5e4, half, Yarn{4, 1024}}}) {
    const std::vector<double> at = consecutive({0, 300, 2000}, 11);
    for (const int bits : {float16, bfloat16}) {
      const std::string type = bits == float16 ? "float16" : "bfloat16";
      const std::string computed = "precision: frequencies were computed in " + type;
      const std::string angles = ", and angles were rounded to " + type;
      for (const int stored : {float32, bits}) {
        CHECK(verdict(model_of({spec}), at, stored,
                      [&](Engine& e) { e.power_bits = e.table_bits = bits; }) == computed);
      }
      CHECK(verdict(model_of({spec}), at, bits,
                    [&](Engine& e) { e.power_bits = e.angle_bits = bits; }) == computed + angles);
    }
  }
}

TEST_CASE("dynamic NTK gets its factor or length, and no fitted theta") {
  for (const int bits : types) {
    for (const auto& [dims, theta] : {std::pair{128, 1e4}, {80, 1e6}}) {
      INFO("bits " << bits << ", theta " << theta);
      const Model model = model_of({{dims, theta, half, DynamicNtk{2, 4096}}});
      const std::vector<double> at = consecutive({9989}, 11);
      CHECK(verdict(model, at, bits,
                    [](Engine& e) {
                      e.spec.scaling = DynamicNtk{4, 4096};
                    }) ==
            "scaling: dynamic NTK took a factor of 4 rather than 2, or a length of 15904 rather "
            "than 10000");
      CHECK(verdict(model, at, bits, [](Engine& e) {
              e.length = 9990;
            }).starts_with("scaling: dynamic NTK took a length of 9990 rather than 10000, or a"));
      CHECK(verdict(model, consecutive({0}, 200), bits, [](Engine& e) { e.length = 16000; }) ==
            "scaling: dynamic NTK took a length of 16000 rather than 200");
      CHECK(verdict(model, at, bits, [](Engine& e) { e.length = 9000, e.position_scale = 0.5; })
                .starts_with("scaling: its positions were divided by 2\nscaling: dynamic NTK took "
                             "a length of 9000 "));
      CHECK(verdict(model, at, bits, [](Engine& e) {
              e.spec.theta = 5e5;
            }).starts_with("theta: theta is 500000;"));
      if (theta == 1e4) continue;
      CHECK(
          verdict(model, at, bits,
                  [](Engine& e) { e.spec.theta = 1e4, e.spec.scaling = Unscaled{}; }) ==
          "theta: theta is 10000; the model says 1000000\nscaling: dynamic NTK scaling is missing");
    }
  }
}

TEST_CASE("an offset may differ by sequence") {
  for (const std::size_t family : {0U, 1U, 2U, 3U, 5U}) {
    const int bits = types[(family + 2) % 3];
    const Model& model = families()[family];
    INFO("family " << family);
    const auto batch = [&](const std::vector<double>& at, const std::vector<double>& used,
                           std::int64_t sequences) {
      Run r = run(right_engine(model, at, bits), used, 1);
      r.positions = at;
      r.sequences = sequences;
      return verdict(model, r);
    };
    for (const int count : {1, 5}) {
      CHECK(batch(consecutive({700, 650, 699, 650}, count),
                  consecutive({700, 700, 700, 700}, count), 4) ==
            "position_offset: the offset differs by sequence: positions are 1 too high in "
            "sequence 2, "
            "50 too high in sequences 1, 3; one offset of 700 served them all");
    }
    // transformers gives padding the position 1.
    CHECK(batch({0, 1, 2, 3, 4, 5, 1, 1, 1, 0, 1, 2}, consecutive({0, 0}, 6), 2) ==
          "position_offset: the offset differs by sequence: positions are 3 too high in sequence "
          "1");
    CHECK(batch(consecutive({40, 900}, 6), consecutive({0, 0}, 6), 1) ==
          "position_offset: the offset differs by packed sequence: positions are 900 too low in "
          "packed sequence 1, "
          "40 too low in packed sequence 0; each counts from 0, as if the cache's offset were "
          "dropped");
  }
  Run odd = run(right_engine(llama31(), {9}, float32), {1, 2, 3}, 1);
  odd.sequences = 2;
  Dump named = odd.dump();
  named.name = "k";
  CHECK_REFUSED(invalid_argument, "k: its 3 tokens are not 2 sequences",
                diagnose(llama31(), 0, named));
}

TEST_CASE("causes that look alike are both named, unless the dump tells them apart") {
  const Model& yarn = families()[1];
  const std::vector<double> at = consecutive({700}, 6);
  const auto twice = [](Engine& e) { e.passes = 2; };
  const auto doubled = [](Engine& e) { e.position_scale = 2; };
  const auto skipped = [](Engine& e) { e.passes = 0; };
  const auto dropped = [](Engine& e) { e.position_offset = -700; };
  const std::string counted =
      "position_offset: every position is 700 too low: the tokens count from 0, as if the cache's "
      "offset were dropped";
  for (const int bits : types) {
    CHECK(verdict(llama31(), at, bits, doubled) ==
          "twice: it was rotated twice, or its positions were doubled");
    CHECK(verdict(yarn, at, bits, twice) == "twice: it was rotated twice");
    CHECK(verdict(yarn, at, bits, doubled) == "scaling: its positions were doubled");
    CHECK(verdict(llama31(), {700}, bits, dropped)
              .starts_with("unrotated: it was not rotated, or the cache's offset"));
    CHECK(verdict(llama31(), at, bits, skipped) == "unrotated: it was not rotated");
    CHECK(verdict(llama31(), at, bits, dropped) == counted);
    CHECK(verdict(yarn, {700}, bits, skipped) == "unrotated: it was not rotated");
    CHECK(verdict(yarn, {700}, bits, dropped) == counted);
  }
}

TEST_CASE("the heads or sequences that are wrong are named") {
  const std::vector<double> at = consecutive({0, 3000, 500}, 8);
  for (const std::size_t family : {0U, 5U}) {
    for (const int bits : types) {
      INFO("family " << family << ", bits " << bits);
      const Model& model = families()[family];
      Engine engine = right_engine(model, at, bits);
      Run good = run(engine, at, 1, 8);
      good.sequences = 3;
      engine.spec.theta = 25000;
      const Run theta = run(engine, at, 1, 8);
      engine.passes = 0;
      const Run still = run(engine, at, 1, 8);
      const Run heads = mixed(good, theta, [](auto, auto head) { return head >= 4; });
      CHECK(verdict(model, heads).starts_with("theta: in heads 4 to 7, theta is 25000;"));
      CHECK(verdict(model, mixed(good, theta, [](auto token, auto) { return token >= 16; }))
                .starts_with("theta: in sequence 2, theta is 25000;"));
      CHECK(verdict(model, mixed(good, still, [](auto token, auto head) {
                      return token >= 8 && head == 1;
                    })) == "unrotated: in head 1 of sequences 1 to 2, it was not rotated");
      CHECK(verdict(model, mixed(heads, still, [](auto, auto head) { return head == 0; }))
                .starts_with("unrotated: in head 0, it was not rotated\ntheta: in heads 4 to 7,"));
    }
  }
}

TEST_CASE("only the part that came from another layer is named") {
  const Spec own{64, 1e4, half};
  const Spec other{64, 1.6e5, half, Yarn{16, 65536}};
  const Model model = model_of({own, other});
  const std::vector<double> at = consecutive({0, 300, 40'000}, 11);
  for (const int bits : types) {
    CHECK(verdict(model, at, bits, [&](Engine& e) { e.spec = other; }) ==
          "layer: it took the rotation of layer 1 (theta 160000, yarn scaling)");
    CHECK(verdict(model, at, bits, [&](Engine& e) {
            e.spec.scaling = other.scaling;
          }).starts_with("scaling: it took the YaRN scaling of layer 1 in pairs"));
    CHECK(verdict(model, at, bits, [&](Engine& e) { e.spec.theta = other.theta; }) ==
          "theta: theta is 160000, as in layer 1; the model says 10000");
  }
}

TEST_CASE("LongRoPE's wrong list is one fault, whichever gain goes with it") {
  const LongRope phimoe{ramp(48, 1, 0.05), ramp(48, 1, 1), 4096, 32, 1.1, 1.24};
  const Model model = model_of({{96, 1e4, half, phimoe}});
  for (const double gain : {1.0, 1.24 / 1.1}) {
    CHECK(verdict(model, consecutive({9000}, 11), bfloat16, [&](Engine& e) {
            e.length = 1, e.spec.gain = gain;
          }) == "scaling: LongRoPE scaling took the plan of a short sequence in pairs 1 to 47");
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

TEST_CASE("diff names a changed theta") {
  const auto says_against = [](const Spec& other, const char* words) {
    const std::vector<Difference> found = *diff(model_of({{64, 1e4, half}}), model_of({other}));
    REQUIRE(!found.empty());
    CHECK(found.back().kind == Difference::Kind::frequencies);
    return says({found.back().message}, words);
  };
  CHECK(says_against({64, 5e5, half}, "theta is 10000, against 500000; 31 of 32 frequencies"));
  CHECK(says_against({64, 5e5, half, Linear{4}}, "against 500000, and the scaling differs too"));
  CHECK(says_against({64, 5e5, half, {}, {}, 32}, "theta is 10000, against 500000"));
  CHECK_FALSE(says_against({64, 1e4, half, Linear{4}}, "theta"));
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
