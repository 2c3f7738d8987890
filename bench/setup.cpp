// What an engine pays once, at load.
#include "ropekit/readers.hpp"
#include "workload.hpp"

namespace bench {

void add_setup() {
  add("setup/make_plan", 0, [] {
    return [spec = ropekit::Spec{.head_dim = llama_heads.width,
                                 .theta = theta,
                                 .pairing = ropekit::Pairing::half,
                                 .scaling = ropekit::Llama3{.factor = 8}}]() mutable {
      benchmark::DoNotOptimize(spec);
      ropekit::Plan plan = *ropekit::make_plan(spec);
      benchmark::DoNotOptimize(plan);
    };
  });
  add("setup/load_config", 0, [] {
    return [] {
      int layers = ropekit::readers::load_model(ROPEKIT_EXAMPLE_CONFIG)->layer_count();
      benchmark::DoNotOptimize(layers);
    };
  });
}

}  // namespace bench
