// Written by `ropekit emit` 0.1.0 for the model type "phi3".
#pragma once

#include <cstdint>
#include <ropekit/plan/make_plan.hpp>

namespace released::longrope {

inline constexpr int layer_count = 2;
/// The longest sequence that the plans of layer() serve; past it, use layer_at_length().
inline constexpr ::std::int64_t max_length = 4096;

inline constexpr ::ropekit::Spec spec_0{
    .head_dim = 4,
    .theta = 10000.0,
    .pairing = ::ropekit::Pairing::half,
    .scaling = ::ropekit::LongRope{
        .short_factor = {
            1.0, 1.0},
        .long_factor = {
            2.5, 4.1},
        .original_max_position_embeddings = 4096,
        .factor = 32.0,
        .attention_factor = 0.0,
        .long_mscale = 0.0},
    .axes = ::ropekit::OneAxis{},
    .rotary_dim = 4,
    .rotary_offset = 0,
    .numerics = ::ropekit::Numerics::exact,
    .reversed = false,
    .softmax_multiplier = 1.0};
inline constexpr ::ropekit::Plan plan_0 = ::ropekit::make_plan(spec_0, 0).value();

ROPEKIT_INLINE constexpr ::ropekit::Status check_layer(int number) {
  if (number >= 0 && number < layer_count) return {};
  return ::ropekit::detail::argument_error("layer {} is outside the model", number);
}

/// A layer's plan, as in ropekit::apply<layer(0)>(...); ropekit::no_rope if it rotates nothing.
/// A layer outside the model does not compile, and at run time aborts.
ROPEKIT_INLINE constexpr const ::ropekit::Plan& layer(int number) {
  check_layer(number).value();
  switch (number) {
    case 0: case 1:
      return plan_0;
    default:
      return ::ropekit::no_rope;
  }
}

/// A layer's plan for a sequence of `length` tokens, at compile time or at run time.
ROPEKIT_INLINE constexpr ::ropekit::Result<::ropekit::Plan> layer_at_length(
    int number, [[maybe_unused]] ::std::int64_t length) {
  ROPEKIT_TRY(check_layer(number));
  switch (number) {
    case 0: case 1:
      return ::ropekit::make_plan(spec_0, length);
    default:
      return ::ropekit::no_rope;
  }
}

}  // namespace released::longrope
