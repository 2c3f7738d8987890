// Written by `ropekit emit` 0.2.0 for the model type "neomme".
#pragma once

#include <cstdint>
#include <ropekit/plan/make_plan.hpp>

namespace release_0_2::listed_axes {

inline constexpr int layer_count = 2;
/// The longest sequence that the plans of layer() serve; past it, use layer_at_length().
inline constexpr ::std::int64_t max_length = 2147483648;

inline constexpr ::ropekit::Spec spec_0{
    .head_dim = 16,
    .theta = 10000.0,
    .pairing = ::ropekit::Pairing::half,
    .scaling = ::ropekit::Unscaled{},
    .axes = ::ropekit::ListedAxes{2, {
            0.0, 1.0, 0.0, 1.0, 
            0.0, 1.0, 0.0, 1.0}, {}},
    .rotary_dim = 16,
    .rotary_offset = 0,
    .numerics = ::ropekit::Numerics::exact,
    .reversed = false,
    .softmax_multiplier = 1.0,
    .gain = 1.0,
    .divisors = {}};
inline constexpr ::ropekit::Plan plan_0 = ::ropekit::make_plan(spec_0, 0).value();

inline constexpr ::ropekit::Spec spec_1{
    .head_dim = 16,
    .theta = 1e+06,
    .pairing = ::ropekit::Pairing::half,
    .scaling = ::ropekit::Unscaled{},
    .axes = ::ropekit::ListedAxes{2, {
            0.0, 1.0}, {}},
    .rotary_dim = 4,
    .rotary_offset = 0,
    .numerics = ::ropekit::Numerics::exact,
    .reversed = false,
    .softmax_multiplier = 1.0,
    .gain = 1.0,
    .divisors = {}};
inline constexpr ::ropekit::Plan plan_1 = ::ropekit::make_plan(spec_1, 0).value();

// These are static so that a copy built for one CPU never serves a file built for another.
[[maybe_unused]] static constexpr ::ropekit::Status check_layer(int number) {
  if (number >= 0 && number < layer_count) return {};
  return ::ropekit::Error{::ropekit::ErrorCode::invalid_argument,
                          "the layer is outside the model, which has 2 layers"};
}

/// A layer's plan, as in ropekit::apply<layer(0)>(...); ropekit::no_rope if it rotates nothing.
/// A layer outside the model does not compile, and at run time aborts.
[[maybe_unused]] static constexpr const ::ropekit::Plan& layer(int number) {
  check_layer(number).value();
  switch (number) {
    case 0:
      return plan_0;
    case 1:
      return plan_1;
    default:
      return ::ropekit::no_rope;
  }
}

/// A layer's plan for a sequence of `length` tokens, at compile time or at run time.
[[maybe_unused]] static constexpr ::ropekit::Result<::ropekit::Plan> layer_at_length(
    int number, [[maybe_unused]] ::std::int64_t length) {
  if (const ::ropekit::Status status = check_layer(number); !status) return status.error();
  switch (number) {
    case 0:
      return ::ropekit::make_plan(spec_0, length);
    case 1:
      return ::ropekit::make_plan(spec_1, length);
    default:
      return ::ropekit::no_rope;
  }
}

}  // namespace release_0_2::listed_axes
