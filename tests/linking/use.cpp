// Compiled at -O0 once for each set of CPU flags, with ROPEKIT_USE as the function's name.
#include "ropekit/ropekit.hpp"

// Returns the sine of 1, by way of most of the library.
float ROPEKIT_USE(double factor, const char** instruction_set) {
  using namespace ropekit;
  *instruction_set = ropekit::instruction_set();
  const Spec spec{.head_dim = 4,
                  .theta = 1e4,
                  .pairing = Pairing::half,
                  .scaling = Llama3{.factor = factor},
                  .axes = Interleaved{1, 1, 0}};
  const Plan plan = make_plan(spec).value();
  const float weight[] = {1, 1, 1, 1};
  const int slots[] = {0};
  float q[] = {1, 0, 0, 0};
  float k[] = {1, 0, 0, 0};
  Float16 cache[4];
  float storage[33];
  const Rotation rotation = make_rotation(plan, Positions::start(3), 1, 1, storage).value();
  apply(rotation, thd(q, 1, 1, 4),
        into(normed(thd(k, 1, 1, 4), {weight, 4, 1e-6F}), thd(cache, 1, 1, 4), slots))
      .value();
  shift(plan, -1, thd(q, 1, 1, 4)).value();
  apply(inverse(plan).value(), Positions::start(1), thd(q, 1, 1, 4)).value();
  const Attention layer{.kind = LayerKind::full, .query_heads = 1, .head_dim = 4};
  apply(plan, Positions::start(0), as_query(thd(q, 1, 1, 4), layer)).value();
  const bool refused = !apply(plan, Positions::start(0), thd(q, 1, 2, 2));
  return refused && fingerprint(plan) != 0 ? q[2] : 0;
}
