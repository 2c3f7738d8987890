// One example of every scheme and axis layout, for any number of pairs from 2.
#pragma once

#include <array>

#include "ropekit/plan/make_plan.hpp"

namespace test {

// Past the original length of the length-dependent examples, and every position that tests use.
inline constexpr std::int64_t long_length = 1 << 21;

inline constexpr std::array scheme_names{"default",  "linear",     "llama3",    "yarn",
                                         "longrope", "dynamic",    "ntk_alpha", "proportional",
                                         "divisors", "frequencies"};
inline constexpr int scheme_count = scheme_names.size();

constexpr ropekit::PairValues ramp(int pairs, double first, double step) {
  ropekit::PairValues list;
  for (int i = 0; i < pairs; ++i) list.push_back(first + step * i);  // exact, so fused or not
  return list;
}

constexpr ropekit::Scaling scheme(int which, int pairs) {
  using namespace ropekit;
  switch (which) {
    case 0: return Unscaled{};
    case 1: return Linear{3};
    case 2: return Llama3{.factor = 8};
    case 3: return Yarn{.factor = 4, .original_max_position_embeddings = 4096, .truncate = false};
    case 4: return LongRope{ramp(pairs, 1, 0.0625), ramp(pairs, 1.5, 0.75), 4096, 32};
    case 5: return DynamicNtk{2, 4096};
    case 6: return NtkAlpha{1000};
    case 7: return Proportional{0.5, 2};
    case 8: return Divisors{ramp(pairs, 1, 0.25), 0.75};
    default: return Frequencies{ramp(pairs, 0.75, -0x1p-9), 1.25};
  }
}

inline constexpr int axis_layout_count = 5;

constexpr ropekit::AxisLayout axis_layout(int which, int pairs) {
  using namespace ropekit;
  const int third = pairs / 3;
  if (which == 1) return Sectioned{pairs - 2 * third, third, third};
  if (which == 2) return Interleaved{pairs - 2 * third, third, third};
  if (which == 3 && pairs % 2 == 0) return Axial{};
  if (which != 4) return OneAxis{};
  ListedAxes listed{.count = 4, .frequency = ramp(pairs, pairs - 1, -1)};
  for (int i = 0; i < pairs; ++i) listed.axis.push_back(i % 4);
  return listed;
}

constexpr ropekit::Spec plain(int head_dim, ropekit::Pairing pairing = ropekit::Pairing::half) {
  return {.head_dim = head_dim, .theta = 1e4, .pairing = pairing};
}

constexpr ropekit::Spec scaled(int head_dim, int which,
                               ropekit::Pairing pairing = ropekit::Pairing::half) {
  ropekit::Spec spec = plain(head_dim, pairing);
  spec.scaling = scheme(which, head_dim / 2);
  return spec;
}

inline ropekit::Plan plan_of(const ropekit::Spec& spec) {
  return *ropekit::make_plan(spec, long_length);
}

}  // namespace test
