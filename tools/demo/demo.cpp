// `tools/dev run`: rotates the end of a long prompt with a config's first plan, and reports the
// speed and the error against long double.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <vector>

#include "ropekit/readers.hpp"
#include "ropekit/ropekit.hpp"
#include "support/reference.hpp"
#include "support/worst.hpp"

namespace {

constexpr std::int64_t tokens = 4096;
constexpr std::int64_t q_heads = 32;
constexpr std::int64_t k_heads = 8;
constexpr std::int64_t heads = q_heads + k_heads;

// Over one head of every token, as a share of its pair's length.
double largest_error(const test::Reference& reference, std::int64_t first, std::int64_t width,
                     const std::vector<float>& before, const std::vector<float>& after) {
  test::WorstError worst;
  for (std::int64_t t = 0; t < tokens; ++t) {
    const std::int64_t at = (t * heads + t % heads) * width;
    const auto want = reference.rotate({before.begin() + at, before.begin() + at + width},
                                       test::text_at(first + t));
    const auto lengths = reference.pair_lengths(want);
    for (std::size_t d = 0; d < want.size(); ++d) {
      const float got = after[static_cast<std::size_t>(at) + d];
      if (got != want[d]) worst.add((got - want[d]) / lengths[d]);
    }
  }
  return worst.value();
}

ropekit::Status demonstrate(const char* config) {
  const auto model = ropekit::readers::load_model(config, {.on_warning = [](std::string_view) {}});
  ROPEKIT_TRY(model);
  if (model->specs().empty()) {
    std::puts("\nNo layer of this model rotates.");
    return {};
  }
  const std::int64_t length = std::max(model->trained_length, tokens);
  const std::int64_t first = length - tokens;
  const ropekit::Spec& spec = model->specs().front();
  const auto plan = ropekit::make_plan(spec, length);
  ROPEKIT_TRY(plan);

  const std::int64_t width = plan->head_dim;
  std::vector<float> input(static_cast<std::size_t>(tokens * heads * width));
  std::minstd_rand random(1);
  for (float& x : input) x = std::uniform_real_distribution<float>(-1, 1)(random);
  std::vector<float> qk = input;
  const auto q = ropekit::thd(qk.data(), tokens, q_heads, width, heads * width);
  const auto k = ropekit::thd(qk.data() + q_heads * width, tokens, k_heads, width, heads * width);
  double seconds = HUGE_VAL;
  for (int run = 0; run < 5; ++run) {
    std::copy(input.begin(), input.end(), qk.begin());
    const auto start = std::chrono::steady_clock::now();
    ROPEKIT_TRY(ropekit::apply(*plan, ropekit::Positions::start(first), q, k));
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    seconds = std::min(seconds, taken.count());
  }

  const double error = largest_error(test::Reference(spec, length), first, width, input, qk);
  std::printf("\nRotated float32 Q and K, %d + %d heads of %d, at positions %lld to %lld\n",
              int{q_heads}, int{k_heads}, plan->head_dim, static_cast<long long>(first),
              static_cast<long long>(length - 1));
  std::printf("  instruction set  %s\n", ropekit::instruction_set());
  std::printf("  throughput       %.1f GB/s, %.2f million tokens/s (one thread, best of 5)\n",
              static_cast<double>(qk.size() * sizeof(float)) / seconds / 1e9,
              tokens / seconds / 1e6);
  std::printf("  largest error    %.1e against long double\n", error);
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: ropekit_demo CONFIG\n", stderr);
    return 2;
  }
  const ropekit::Status status = demonstrate(argv[1]);
  if (!status) std::fprintf(stderr, "error: %s\n", status.error().message);
  return status ? 0 : 1;
}
