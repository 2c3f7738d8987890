// `tools/dev run`: rotates the end of a long prompt with a config's first plan, and reports the
// speed and the error against long double.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <complex>
#include <random>
#include <vector>

#include "ropekit/readers.hpp"
#include "ropekit/ropekit.hpp"

namespace {

using Pair = std::complex<long double>;

constexpr std::int64_t tokens = 4096;
constexpr std::int64_t q_heads = 32;
constexpr std::int64_t k_heads = 8;
constexpr std::int64_t heads = q_heads + k_heads;

// Over one head of every token, as a share of its pair's length. NaN if any result is one.
double largest_error(const ropekit::Plan& plan, std::int64_t first, const float* before,
                     const float* after) {
  const int pairs = plan.rotary_dim / 2;
  const bool is_half = plan.pairing == ropekit::Pairing::half;
  long double largest = 0;
  for (std::int64_t t = 0; t < tokens; ++t) {
    for (int pair = 0; pair < pairs; ++pair) {
      const std::int64_t a = (t * heads + t % heads) * plan.head_dim + plan.rotary_offset +
                             (is_half ? pair : 2 * pair);
      const std::int64_t b = a + (is_half ? pairs : 1);
      const long double angle = static_cast<long double>(first + t) * plan.inv_freq[pair];
      const auto want = Pair(before[a], before[b]) * std::polar<long double>(plan.gain, angle);
      const long double error = std::abs(Pair(after[a], after[b]) - want) / std::abs(want);
      if (std::isnan(error) || error > largest) largest = error;
    }
  }
  return static_cast<double>(largest);
}

ropekit::Status demonstrate(const char* config) {
  const auto model = ropekit::readers::load_model(config);
  ROPEKIT_TRY(model);
  if (model->specs().empty()) {
    std::puts("\nNo layer of this model rotates.");
    return {};
  }
  const ropekit::Spec& spec = model->specs().front();
  const std::int64_t length =
      spec.max_length != 0 ? spec.max_length : std::max(model->trained_length, tokens);
  const std::int64_t first = length - tokens;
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

  const double error = largest_error(*plan, first, input.data(), qk.data());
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
