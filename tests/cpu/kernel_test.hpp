// These tests call the kernels through ropekit::dispatch, so that they are compiled once and run on
// every instruction set. ways_in_test.cpp shows that the header-only calls give the same bits.
#pragma once

#include "ropekit/dispatch.hpp"
#include "support/checks.hpp"
#include "support/reference.hpp"
#include "support/specs.hpp"
#include "support/tensor.hpp"

namespace test {

namespace kernels = ropekit::dispatch;
using ropekit::Pairing;
using ropekit::Plan;
using ropekit::Positions;
using ropekit::Spec;
using Ids = std::vector<std::int64_t>;

inline constexpr DType all_types[] = {DType::f32, DType::f16, DType::bf16};
inline constexpr Pairing both_pairings[] = {Pairing::half, Pairing::adjacent};

// Float32 error for a pair of length 1, from docs/numerics.md.
inline constexpr double rotation_error = 4e-7;
inline constexpr double normed_error = 8e-7;

inline ropekit::Status rotate(const Plan& plan, const Positions& positions, Tensor& x) {
  return x.visit([&](auto view) { return kernels::apply(plan, positions, view); });
}

// The largest error of a head, as a share of what is allowed: `relative` of each pair's length,
// plus `roundings` times half a step of the storage type.
inline double excess(const Tensor& got, Index i, const Reference& reference,
                     const std::vector<long double>& want, double relative, double roundings = 1) {
  const std::vector<long double> lengths = reference.pair_lengths(want);
  WorstError worst;
  for (std::size_t d = 0; d < want.size(); ++d) {
    const auto length = static_cast<double>(lengths[d]);
    const double value = got.at(i, static_cast<int>(d));
    const double step = ulp(got.type, roundings > 1 ? length : value);
    const double allowed = relative * length + (got.type == DType::f32 ? 0 : roundings * step / 2);
    if (value != want[d]) worst.add((value - want[d]) / allowed);
  }
  return worst.value();
}

}  // namespace test
