// Written by `ropekit emit` 0.1.0 for the model type "llama".
#pragma once

#include <cstdint>
#include <ropekit/plan/make_plan.hpp>

namespace released::llama3 {

inline constexpr int layer_count = 32;
/// The longest sequence that the plans of layer() serve; past it, use layer_at_length().
inline constexpr ::std::int64_t max_length = 2147483648;

inline constexpr ::ropekit::Spec spec_0{
    .head_dim = 128,
    .theta = 5e+05,
    .pairing = ::ropekit::Pairing::half,
    .scaling = ::ropekit::Llama3{
        .factor = 8.0,
        .low_freq_factor = 1.0,
        .high_freq_factor = 4.0,
        .original_max_position_embeddings = 8192},
    .axes = ::ropekit::OneAxis{},
    .rotary_dim = 128,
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
    case 0: case 1: case 2: case 3: case 4: case 5: case 6: case 7:
    case 8: case 9: case 10: case 11: case 12: case 13: case 14: case 15:
    case 16: case 17: case 18: case 19: case 20: case 21: case 22: case 23:
    case 24: case 25: case 26: case 27: case 28: case 29: case 30: case 31:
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
    case 0: case 1: case 2: case 3: case 4: case 5: case 6: case 7:
    case 8: case 9: case 10: case 11: case 12: case 13: case 14: case 15:
    case 16: case 17: case 18: case 19: case 20: case 21: case 22: case 23:
    case 24: case 25: case 26: case 27: case 28: case 29: case 30: case 31:
      return ::ropekit::make_plan(spec_0, length);
    default:
      return ::ropekit::no_rope;
  }
}

}  // namespace released::llama3
