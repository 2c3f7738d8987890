// Calls too large for a cache are cut, prefetched and stored in other ways than short ones.
#include "kernel_test.hpp"

namespace test {
namespace {

// Just past the sizes at which those ways begin.
constexpr std::int64_t long_heads = 13;
constexpr int long_width = 72;
constexpr std::int64_t long_tokens = (8 << 20) / (long_heads * long_width) + 1;
constexpr auto long_size = static_cast<std::size_t>(long_tokens * long_heads * long_width);

std::vector<float> long_input() {
  const Tensor period(DType::f32, dense(1, 1, 1, 1021), 1);
  std::vector<float> x;
  x.reserve(2 * long_size);
  for (int d = 0; d < period.layout.head_dim; ++d)
    x.push_back(static_cast<float>(period.at({}, d)));
  while (x.size() < long_size) {
    const std::vector<float> copy = x;
    x.insert(x.end(), copy.begin(), copy.end());
  }
  x.resize(long_size);
  return x;
}

TEST_CASE("a long call equals short ones, and writes nothing else") {
  Spec spec = plain(long_width);
  spec.rotary_dim = 40;
  const Plan plan = plan_of(spec);
  const std::vector<float> input = long_input();
  for (const bool is_head_major : {false, true}) {
    const Layout layout =
        is_head_major ? ropekit::bhtd<float>(nullptr, 1, long_heads, long_tokens, long_width).layout
                      : dense(1, long_tokens, long_heads, long_width);
    // The output starts in the middle of a cache line, between two guards.
    std::vector<float> want(long_size + 2, 5);
    std::vector<float> got = want;
    for (std::int64_t first = 0; first < long_tokens; first += 1000) {
      Layout chunk = layout;
      chunk.tokens = std::min<std::int64_t>(1000, long_tokens - first);
      const std::int64_t at = first * layout.token_stride;
      REQUIRE_OK(kernels::apply(plan, Positions::start(first),
                                into(ropekit::View<const float>{input.data() + at, chunk},
                                     ropekit::View<float>{want.data() + 1 + at, chunk})));
    }
    REQUIRE_OK(kernels::apply(plan, Positions::start(0),
                              into(ropekit::View<const float>{input.data(), layout},
                                   ropekit::View<float>{got.data() + 1, layout})));
    CHECK(std::memcmp(got.data(), want.data(), got.size() * sizeof(float)) == 0);

    const std::vector<long double> last(input.end() - long_width, input.end());
    const long double ideal = Reference(spec).rotate(last, text_at(long_tokens - 1))[0];
    CHECK(std::abs(got[long_size + 1 - long_width] - ideal) <= 2 * rotation_error);
  }
}

// Its prefetching reads the slots of later tokens, and must not read past their end.
TEST_CASE("a long call to a cache equals short ones") {
  constexpr std::int64_t tokens = 520;
  constexpr std::int64_t heads = 8;
  constexpr int width = 256;
  constexpr std::int64_t row = heads * width;
  static_assert(tokens * row * 4 > 4 << 20);
  const Plan plan = plan_of(plain(width));
  const std::vector<float> input = long_input();
  Ids slots(tokens);
  for (std::size_t t = 0; t < slots.size(); ++t) {
    slots[t] = t % 50 == 7 ? -1 : static_cast<std::int64_t>((t / 8 * 7 % 65) * 8 + t % 8);
  }
  const ropekit::RmsNormOf<void> norm{.size = width, .epsilon = 1e-6F};
  const auto cache_after = [&](std::int64_t each, bool is_batch) {
    std::vector<float> cache(tokens * row, 5);
    for (std::int64_t first = 0; first < tokens; first += each) {
      const auto k = ropekit::bthd(input.data() + first * row, is_batch ? each : 1,
                                   is_batch ? 1 : each, heads, width);
      const ropekit::Integers own(slots.data() + first, each);
      REQUIRE_OK(kernels::apply(
          plan, Positions::ids(own),
          into(normed(k, norm), ropekit::bthd(cache.data(), 65, 8, heads, width), own)));
    }
    return cache;
  };
  const std::vector<float> want = cache_after(10, false);
  CHECK((cache_after(tokens, false) == want));
  CHECK((cache_after(tokens, true) == want));
}

}  // namespace
}  // namespace test
