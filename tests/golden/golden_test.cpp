// Configs, plans and kernels against what transformers recorded; see make_vectors.py.
#include <fstream>

#include <nlohmann/json.hpp>
#include "cpu/kernel_test.hpp"

#include "ropekit/cpu/apply.hpp"
#include "ropekit/multimodal/rules.hpp"
#include "ropekit/readers.hpp"
#include "safetensors.hpp"

namespace test {
namespace {

using ropekit::Numerics;
const std::string folder = ROPEKIT_SOURCE_DIR "/tests/golden/";

template <class T>
std::vector<T> values_of(const ropekit::safetensors::File& file, const std::string& key) {
  const std::span<char> bytes = file.find(key)->bytes;
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

struct Golden {
  std::string name;
  nlohmann::json settings;

  static const ropekit::safetensors::File& file() {
    static const auto vectors = *ropekit::safetensors::File::read(folder + "vectors.safetensors");
    return vectors;
  }

  template <class T>
  std::vector<T> get(const std::string& key) const {
    return values_of<T>(file(), name + "/" + key);
  }

  bool is_vision() const { return settings.contains("grids"); }

  Spec spec(Numerics numerics) const {
    const auto model =
        ropekit::readers::parse_config(settings["config"].dump(), name, {.numerics = numerics});
    REQUIRE_OK(model);
    return is_vision() ? model->vision.value() : model->specs().at(0);
  }

  Plan plan(Numerics numerics = Numerics::transformers) const {
    return *make_plan(spec(numerics), settings["length"]);
  }

  // The recorded input, rotated by ropekit.
  Tensor rotated(const Plan& with, DType type) const {
    const std::vector<float> values = values_of<float>(file(), "x");
    Tensor x(type, dense(1, 8, 1, with.head_dim), 1);
    for_each_head(x.layout, [&](Index i) {
      for (int d = 0; d < with.head_dim; ++d)
        x.set(i, d, values[static_cast<std::size_t>(i.t * 256 + d)]);
    });
    REQUIRE_OK(rotate(with, Positions::axes(get<std::int64_t>("positions"), with.axis_count), x));
    return x;
  }

  // Calls visit(token, dim, index in the recording) except where the frequency's bits differ.
  template <class Visit>
  void for_each_comparable(const Plan& with, Visit visit) const {
    const std::vector<float> inv_freq = get<float>("inv_freq");
    int compared = 0;
    for (int d = 0; d < with.head_dim; ++d) {
      const int pair = with.pairing == Pairing::half ? d % (with.rotary_dim / 2) : d / 2;
      if (d < with.rotary_dim && with.inv_freq[pair] != inv_freq[static_cast<std::size_t>(pair)])
        continue;
      ++compared;
      for (int t = 0; t < 8; ++t)
        visit(Index{0, t, 0}, d, static_cast<std::size_t>(std::int64_t{t} * with.head_dim + d));
    }
    CHECK(compared > with.head_dim / 2);
  }
};

template <class Visit>
void for_each_golden(Visit visit) {
  const auto cases = nlohmann::json::parse(std::ifstream(folder + "cases.json"));
  REQUIRE(!cases.empty());
  for (const auto& item : cases.items()) {
    INFO(item.key());
    visit(Golden{item.key(), item.value()});
  }
}

// In the band where Llama 3 and YaRN mix the plain frequency with the slowed one.
bool is_blended(const Spec& spec, std::size_t pair) {
  const std::string_view scheme =
      spec.scaling.visit([]<class S>(const S&) { return ropekit::detail::Scheme<S>::name; });
  if (scheme != "llama3" && scheme != "yarn") return false;
  Spec unscaled = spec;
  unscaled.scaling = {};
  const auto slowed = [&](std::size_t i) {
    return Reference(unscaled).inv_freq[i] / Reference(spec).inv_freq[i];
  };
  return slowed(pair) > 1 + 1e-9 &&
         slowed(pair) < slowed(Reference(spec).inv_freq.size() - 1) - 1e-9;
}

TEST_CASE("frequencies and gains are those of transformers") {
  int equal = 0;
  int total = 0;
  for_each_golden([&](const Golden& golden) {
    const Plan parity = golden.plan();
    const Plan exact = golden.plan(Numerics::exact);
    const std::vector<float> want = golden.get<float>("inv_freq");
    REQUIRE(std::ssize(want) == parity.rotary_dim / 2);
    for (std::size_t i = 0; i < want.size(); ++i) {
      INFO("pair " << i);
      const double ulps = std::abs(parity.inv_freq[i] - want[i]) / ulp(DType::f32, want[i]);
      CHECK((ulps <= 2 || (ulps <= 8 && is_blended(golden.spec(Numerics::exact), i))));
      CHECK(std::abs(exact.inv_freq[i] - want[i]) <= 1e-5 * want[i]);
      equal += want[i] != 0 && ulps == 0 ? 1 : 0;
      total += want[i] != 0 ? 1 : 0;
    }
    CHECK(std::abs(parity.gain - golden.get<double>("gain")[0]) < 1e-15);
  });
  std::printf("%d of %d frequencies are bit-equal\n", equal, total);
  CHECK(equal >= 0.95 * total);
}

TEST_CASE("float32 rotations are those of transformers") {
  WorstError worst_of_all;
  for_each_golden([&](const Golden& golden) {
    const Plan plan = golden.plan();
    const Tensor got = golden.rotated(plan, DType::f32);
    const std::vector<float> want = golden.get<float>("f32");
    WorstError worst;
    golden.for_each_comparable(plan, [&](Index i, int d, std::size_t at) {
      worst.add((got.at(i, d) - want[at]) / plan.gain);
    });
    CHECK(worst.value() <= 3e-7);
    worst_of_all.add(worst.value());
  });
  std::printf("largest float32 difference: %.2g x gain\n", worst_of_all.value());
}

TEST_CASE("16-bit rotations have the bits of transformers' cast order") {
  for_each_golden([](const Golden& golden) {
    if (golden.is_vision()) return;  // those towers rotate in float32
    for (const DType type : {DType::f16, DType::bf16}) {
      const std::vector<std::uint16_t> want = golden.get<std::uint16_t>(name_of(type));
      const auto differences = [&](Numerics numerics) {
        const Tensor got = golden.rotated(golden.plan(numerics), type);
        int count = 0;
        golden.for_each_comparable(golden.plan(), [&](Index i, int d, std::size_t at) {
          count += got.bits(i, d) == want[at] ? 0 : 1;
        });
        return count;
      };
      CHECK(differences(Numerics::transformers) == 0);
      CHECK(differences(Numerics::exact) > 0);
    }
  });
}

TEST_CASE("a table in transformers' layout is what its rotary module returns") {
  for_each_golden([](const Golden& golden) {
    if (!golden.settings.contains("table")) return;
    const std::vector<float> want[] = {golden.get<float>("cos"), golden.get<float>("sin")};
    std::vector<float> cos(want[0].size());
    std::vector<float> sin(want[1].size());
    const Plan plan = golden.plan();
    REQUIRE_OK(fill_table(
        plan, Positions::ids(golden.get<std::int64_t>("positions")),
        ropekit::transformers_table<float>(cos, sin, std::ssize(cos) / plan.rotary_dim)));
    golden.for_each_comparable(plan, [&](Index, int, std::size_t at) {
      CHECK(std::abs(cos[at] - want[0][at]) <= 3e-7 * plan.gain);
      CHECK(std::abs(sin[at] - want[1][at]) <= 3e-7 * plan.gain);
    });
  });
}

TEST_CASE("fp8 codes are PyTorch's, at every value, every tie, beside them and for NaN") {
  const auto file = *ropekit::safetensors::File::read(folder + "e4m3.safetensors");
  const std::vector<float> values = values_of<float>(file, "values");
  for (std::uint32_t code = 0; code < 256; ++code) {  // so the tests' own decoder is right too
    const double own = decode(DType::f8_e4m3, code);
    CHECK((own == values[code] || (std::isnan(own) && std::isnan(values[code]))));
  }
  int index = 0;
  for (const float scale : values_of<float>(file, "scales")) {
    const std::vector<float> x = values_of<float>(file, "x" + std::to_string(index));
    std::vector<std::uint8_t> want =
        values_of<std::uint8_t>(file, "codes" + std::to_string(index++));
    std::replace(want.begin(), want.end(), 0xff, 0x7f);  // a NaN has no sign here
    std::vector<std::uint8_t> got(x.size());
    const auto out =
        ropekit::thd(reinterpret_cast<ropekit::Float8E4M3*>(got.data()), 3, 1, std::ssize(x) / 3);
    REQUIRE_OK(
        kernels::apply(ropekit::no_rope, Positions::start(0),
                       into(ropekit::View<const float>{x.data(), out.layout}, scaled(out, scale))));
    CHECK(got == want);
  }
  CHECK(index == 3);
}

TEST_CASE("patch coordinates are those of the vision towers") {
  for_each_golden([](const Golden& golden) {
    if (!golden.is_vision()) return;
    std::vector<ropekit::Grid> grids;
    for (const auto& grid : golden.settings["grids"]) grids.push_back({grid[0], grid[1], grid[2]});
    const auto ids = *ropekit::patch_positions(grids, 2);
    CHECK(Ids(ids.begin(), ids.end()) == golden.get<std::int64_t>("patches"));
  });
}

}  // namespace
}  // namespace test
