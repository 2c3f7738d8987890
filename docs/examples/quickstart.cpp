#include <cstdio>
#include <ropekit/ropekit.hpp>
#include <vector>

// Llama 3.1's RoPE, built at compile time. An invalid spec does not compile.
constexpr auto llama31 = ropekit::make_plan({.head_dim = 128,
                                             .theta = 500'000,
                                             .pairing = ropekit::Pairing::half,
                                             .scaling = ropekit::Llama3{.factor = 8}})
                             .value();

// Q and K are [tokens, heads, head_dim], and are rotated in place.
ropekit::Status rotate(float* q, float* k, int tokens, int first_position) {
  return ropekit::apply<llama31>(ropekit::Positions::start(first_position),
                                 ropekit::thd(q, tokens, 32, 128), ropekit::thd(k, tokens, 8, 128));
}

int main() {
  const std::size_t tokens = 4;
  std::vector<float> q(tokens * 32 * 128, 1);
  std::vector<float> k(tokens * 8 * 128, 1);
  if (const ropekit::Status status = rotate(q.data(), k.data(), tokens, 100'000); !status) {
    std::fprintf(stderr, "%s\n", status.error().message);
    return 1;
  }
  std::printf("q[0] = %.5f\n", q[0]);  // cos 100000 - sin 100000 = -1.03511
}
