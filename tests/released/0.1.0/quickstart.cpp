#include <cstdio>
#include <ropekit/ropekit.hpp>
#include <vector>

// Llama 3.1's RoPE, built at compile time. An invalid spec does not compile.
constexpr auto llama31 = ropekit::make_plan({.head_dim = 128,
                                             .theta = 500'000,
                                             .pairing = ropekit::Pairing::half,
                                             .scaling = ropekit::Llama3{.factor = 8}})
                             .value();

int main() {
  const std::int64_t tokens = 4;
  std::vector<float> q(tokens * 32 * 128, 1);
  std::vector<float> k(tokens * 8 * 128, 1);
  const ropekit::Status status = ropekit::apply<llama31>(ropekit::Positions::start(100'000),
                                                         ropekit::thd(q.data(), tokens, 32, 128),
                                                         ropekit::thd(k.data(), tokens, 8, 128));
  if (!status) {
    std::fprintf(stderr, "%s\n", status.error().message);
    return 1;
  }
  std::printf("q[0] = %.5f\n", q[0]);  // cos 100000 - sin 100000 = -1.03511
}
