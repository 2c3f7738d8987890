#include <cstdio>
#include <ropekit/ropekit.hpp>

#include "llama_plans.hpp"
#include "odd_plans.hpp"

static_assert(odd::layer(0).pairing == ropekit::Pairing::adjacent);

int main() {
  float head[128] = {};
  head[63] = 1;
  const auto q = ropekit::thd(head, 1, 1, 128);
  ropekit::apply<llama::layer(31)>(ropekit::Positions::start(1'000'000), q).value();
  std::printf("%.4f\n", head[127]);
}
