#include <bit>

#include "cpu/kernel_test.hpp"
#include "ropekit/cpu/apply.hpp"

namespace test {
namespace {

using ropekit::Table;
using ropekit::TableLayout;

constexpr std::size_t rows = 50;
constexpr std::size_t pairs = 21;

template <class T>
struct Storage {
  explicit Storage(TableLayout kind)
      : layout(kind),
        cos(rows * pairs * (kind == TableLayout::separate ? 1 : 2)),
        sin(kind == TableLayout::cos_then_sin ? 0 : cos.size()) {}
  Table<T> table() { return {layout, rows, cos, sin}; }

  TableLayout layout;
  std::vector<T> cos, sin;
};

const TableLayout layouts[] = {TableLayout::cos_then_sin, TableLayout::separate,
                               TableLayout::halves_twice, TableLayout::values_twice};

TEST_CASE("each layout holds cos and sin where its readers look") {
  const Spec spec = scaled(2 * pairs, 3);
  const Reference reference(spec);
  for (const TableLayout layout : layouts) {
    Storage<float> s(layout);
    for (const int part : {2, 0, 1}) {
      REQUIRE_OK(fill_table(plan_of(spec), Positions::start(1000), s.table(), {part, 3}));
    }
    const std::size_t width = s.cos.size() / rows;
    WorstError worst;
    for (std::size_t at = 0; at < s.cos.size(); ++at) {
      const std::size_t row = at / width;
      const std::size_t pair = layout == TableLayout::values_twice ? at % width / 2 : at % pairs;
      const long double angle = (1000 + row) * reference.inv_freq[pair];
      const bool holds_sin = layout == TableLayout::cos_then_sin && at % width >= pairs;
      worst.add(s.cos[at] / reference.gain - (holds_sin ? std::sin(angle) : std::cos(angle)));
      if (!s.sin.empty()) worst.add(s.sin[at] / reference.gain - std::sin(angle));
    }
    CHECK(worst.value() <= 2e-7);
  }
}

TEST_CASE("rotating from a table gives the bits of its plan") {
  const Ids ids{0, 49, 7, 3, 3, 48, 20, 0, 1};
  for (const TableLayout layout : layouts) {
    for (const Pairing pairing : both_pairings) {
      Spec spec = scaled(2 * pairs, 3, pairing);
      spec.axes = axis_layout(2, pairs);
      const Plan plan = plan_of(spec);
      Storage<float> s(layout);
      REQUIRE_OK(fill_table(plan, Positions::start(0), s.table()));
      const Table<const float> table{layout, rows, s.cos, s.sin};
      Tensor want(DType::f32, dense(1, 3, 2, 2 * pairs), 1);
      Tensor q = want;
      Tensor k = want;
      REQUIRE_OK(apply(plan, table, Positions::axes(ids, 3), q.view(), k.view()));
      std::vector<float> scratch(3 * rotation_floats_per_token(plan));
      REQUIRE_OK(apply(*make_rotation(plan, Positions::axes(ids, 3), 1, 3, scratch), want.view()));
      CHECK((q.bytes == want.bytes && k.bytes == want.bytes));
    }
  }
}

TEMPLATE_TEST_CASE("a table that turns against its plan is refused", "", float, ropekit::BFloat16) {
  const Plan plan = plan_of(scaled(2 * pairs, 2));
  const Plan undo = *inverse(plan);
  Storage<TestType> s(TableLayout::cos_then_sin);
  Tensor x(DType::f32, dense(1, 1, 1, 2 * pairs), 1);
  const auto with = [&](const Plan& p) {
    return apply(p, s.table(), Positions::start(7), x.view());
  };
  REQUIRE_OK(fill_table(plan, Positions::start(0), s.table()));
  CHECK_REFUSED(invalid_argument, "opposite way", with(undo));
  REQUIRE_OK(with(plan));
  REQUIRE_OK(fill_table(undo, Positions::start(0), s.table()));
  CHECK_REFUSED(invalid_argument, "opposite way", with(plan));
  REQUIRE_OK(with(undo));

  Ids by_token(rows, 5);  // sin 5 is negative, as sin -1 is
  by_token[0] = 0;
  REQUIRE_OK(fill_table(plan, Positions::ids(by_token), s.table()));
  REQUIRE_OK(with(plan));
}

TEMPLATE_TEST_CASE("a swapped, mislaid or foreign table is refused", "", float, ropekit::BFloat16) {
  const Plan plan = plan_of(plain(2 * pairs));
  Spec other_theta = plain(2 * pairs);
  other_theta.theta = 5e5;
  for (const std::int64_t tokens : {std::int64_t{1}, std::int64_t{rows}}) {
    Tensor x(DType::f32, dense(1, tokens, 1, 2 * pairs), 1);
    const Tensor before = x;
    const auto with = [&](const Table<TestType>& table) {
      return apply(plan, table, Positions::start(0), x.view());
    };
    Storage<TestType> s(TableLayout::halves_twice);
    REQUIRE_OK(fill_table(plan, Positions::start(0), s.table()));
    CHECK_REFUSED(invalid_argument, "swapped", with({s.layout, rows, s.sin, s.cos}));
    CHECK_REFUSED(invalid_argument, "layout",
                  with({TableLayout::values_twice, rows, s.cos, s.sin}));
    CHECK_REFUSED(invalid_argument, "layout", with({TableLayout::cos_then_sin, rows, s.cos, {}}));
    for (const std::int64_t first : {0, 1000}) {
      for (const Spec& other : {other_theta, scaled(2 * pairs, 1), scaled(2 * pairs, 2),
                                scaled(2 * pairs, 3), scaled(2 * pairs, 7)}) {
        // Llama 3 changes only slow pairs, whose step a later row's rounding hides.
        if (first != 0 && other.scaling.holds<ropekit::Llama3>()) continue;
        REQUIRE_OK(fill_table(plan_of(other), Positions::start(first), s.table()));
        CHECK_REFUSED(invalid_argument, "plan", with(s.table()));
      }
    }
    CHECK((x.bytes == before.bytes));
  }
}

TEMPLATE_TEST_CASE("a plan's own table passes, whatever its positions", "", float, ropekit::Float16,
                   ropekit::BFloat16) {
  // The first position, the next two, and the step from there on.
  const std::int64_t starts[][4] = {
      {0, 1, 2, 1},        {0, 0, 0, 1},           {1, 1, 0, 1},     {0, 8, 16, 8},
      {0, 700, 1400, 700}, {0, 100000, 7, 3},      {90, 89, 88, -1}, {999999, 1000000, 1000001, 1},
      {5, 5, 5, 0},        {4000, 4300, 4600, 300}};
  Storage<TestType> s(TableLayout::halves_twice);
  Tensor x(DType::f32, dense(1, rows, 1, 2 * pairs), 1);
  for (int scheme = 0; scheme < scheme_count; ++scheme) {
    for (const auto numerics : {ropekit::Numerics::exact, ropekit::Numerics::transformers}) {
      Spec spec = scaled(2 * pairs, scheme);
      spec.numerics = numerics;
      const Plan plan = plan_of(spec);
      for (const auto& [first, second, third, step] : starts) {
        Ids ids{first, second, third};
        while (ids.size() < rows) ids.push_back(ids.back() + step);
        INFO("scheme " << scheme << ", from " << first << ", " << second);
        REQUIRE_OK(fill_table(plan, Positions::ids(ids), s.table()));
        REQUIRE_OK(apply(plan, s.table(), Positions::start(0), x.view()));
      }
    }
  }
}

TEST_CASE("a float16 table is rounded once, and can be read back") {
  const Plan plan = plan_of(plain(2 * pairs));
  Storage<float> wide(TableLayout::values_twice);
  Storage<ropekit::Float16> narrow(TableLayout::values_twice);
  REQUIRE_OK(fill_table(plan, Positions::start(0), wide.table()));
  REQUIRE_OK(fill_table(plan, Positions::start(0), narrow.table()));
  CHECK(std::equal(wide.sin.begin(), wide.sin.end(), narrow.sin.begin(),
                   [](float a, ropekit::Float16 b) { return encode(DType::f16, a) == b.bits; }));
  std::vector<float> x(2 * pairs);
  std::fill_n(x.begin(), pairs, 1.0F);
  REQUIRE_OK(
      apply(plan, narrow.table(), Positions::start(9), ropekit::thd(x.data(), 1, 1, 2 * pairs)));
  CHECK(x[pairs + 1] ==
        decode(DType::f16, encode(DType::f16, std::sin(9 * std::pow(1e4, -1.0 / pairs)))));
}

TEST_CASE("pitfall: a table's bounds are checked before anything is written") {
  const Plan plan = plan_of(plain(4));
  std::vector<float> cos(std::size_t{4096} * 2, 1);
  std::vector<float> sin(cos.size());
  Tensor x(DType::f32, dense(1, 2, 1, 4), 1);
  const Tensor before = x;
  const auto table = ropekit::onnx_table<float>(cos, sin, 4096);
  const auto at = [&](const Table<float>& t, std::int64_t id) {
    return apply(plan, t, Positions::ids(Ids{0, id}), x.view());
  };
  REQUIRE_OK(fill_table(plan, Positions::start(0), table));
  REQUIRE_OK(at(table, 4095));
  x = before;
  std::fill(cos.begin(), cos.end(), 1.0F);
  CHECK_REFUSED(invalid_argument, "position 4096 is outside 0 to 4095", at(table, 4096));
  CHECK_REFUSED(invalid_argument, "position -1", at(table, -1));
  CHECK_REFUSED(invalid_argument, "8190 sin",
                at(ropekit::onnx_table<float>(cos, std::span(sin).first(8190), 4096), 0));
  CHECK_REFUSED(invalid_argument, "not 1 rows of 4",
                at(ropekit::vllm_table(std::span(cos).first(6), 1), 0));
  CHECK_REFUSED(invalid_argument, "not 1024 rows of 4",
                at(ropekit::vllm_table<float>(cos, 1024), 0));  // of width 8
  REQUIRE_OK(apply(ropekit::no_rope, table, Positions::start(5000), x.view()));
  CHECK_REFUSED(invalid_argument, "overlap",
                apply(plan, table, Positions::start(0), ropekit::thd(sin.data(), 1, 1, 4)));
  CHECK_REFUSED(invalid_argument, "overlap",
                fill_table(plan, Positions::start(0), ropekit::onnx_table<float>(cos, cos, 4096)));
  CHECK_REFUSED(invalid_argument, "has 2 ids", fill_table(plan, Positions::ids(Ids(2)), table));
  CHECK_REFUSED(invalid_argument, "no table",
                fill_table(ropekit::no_rope, Positions::start(0), table));
  CHECK((x.bytes == before.bytes));
  CHECK(std::count(cos.begin(), cos.end(), 1.0F) == 8192);
}

// Rounded to bfloat16 as it is, this payload would carry into the sign and give a zero.
TEST_CASE("a NaN in a table stays a NaN, and in its first rows is refused") {
  std::vector<float> cos(128);
  std::vector<float> sin(128);
  const auto table = ropekit::onnx_table<float>(cos, sin, 4);
  for (const Pairing pairing : both_pairings) {
    Tensor x(DType::bf16, dense(1, 1, 1, 64), 1);
    const Plan plan = plan_of(plain(64, pairing));
    const auto rotate = [&] {
      return apply(plan, table, Positions::start(3), x.view<ropekit::BFloat16>());
    };
    REQUIRE_OK(fill_table(plan, Positions::start(0), table));
    std::fill(cos.begin() + 96, cos.end(), std::bit_cast<float>(0x7fffffffU));
    REQUIRE_OK(rotate());
    for (int d = 0; d < 64; ++d) CHECK(std::isnan(x.at({}, d)));
    sin[40] = cos[96];
    CHECK_REFUSED(invalid_argument, "row 1", rotate());
  }
}

}  // namespace
}  // namespace test
