// Written by `ropekit emit` 0.1.0 for the model type "qwen2_5_vl".
#pragma once

#include <cstdint>
#include <ropekit/plan/make_plan.hpp>

namespace released::vision {

inline constexpr int layer_count = 1;
/// The longest sequence that the plans of layer() serve; past it, use layer_at_length().
inline constexpr ::std::int64_t max_length = 2147483648;

inline constexpr ::ropekit::Spec spec_0{
    .head_dim = 12,
    .theta = 1e+06,
    .pairing = ::ropekit::Pairing::half,
    .scaling = ::ropekit::Yarn{
        .factor = 4.0,
        .original_max_position_embeddings = 32768,
        .beta_fast = 32.0,
        .beta_slow = 1.0,
        .truncate = false,
        .attention_factor = 0.0,
        .mscale = 0.0,
        .mscale_all_dim = 0.0},
    .axes = ::ropekit::Sectioned{2, 2, 2},
    .rotary_dim = 12,
    .rotary_offset = 0,
    .numerics = ::ropekit::Numerics::exact,
    .reversed = false,
    .softmax_multiplier = 1.0};
inline constexpr ::ropekit::Plan plan_0 = ::ropekit::make_plan(spec_0, 0).value();

inline constexpr ::ropekit::Spec vision_spec{
    .head_dim = 16,
    .theta = 10000.0,
    .pairing = ::ropekit::Pairing::half,
    .scaling = ::ropekit::Unscaled{},
    .axes = ::ropekit::Axial{},
    .rotary_dim = 0,
    .rotary_offset = 0,
    .numerics = ::ropekit::Numerics::exact,
    .reversed = false,
    .softmax_multiplier = 1.0};
inline constexpr ::ropekit::Plan vision = ::ropekit::make_plan(vision_spec).value();

ROPEKIT_INLINE constexpr ::ropekit::Status check_layer(int number) {
  if (number >= 0 && number < layer_count) return {};
  return ::ropekit::detail::argument_error("layer {} is outside the model", number);
}

/// A layer's plan, as in ropekit::apply<layer(0)>(...); ropekit::no_rope if it rotates nothing.
/// A layer outside the model does not compile, and at run time aborts.
ROPEKIT_INLINE constexpr const ::ropekit::Plan& layer(int number) {
  check_layer(number).value();
  switch (number) {
    case 0:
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
    case 0:
      return ::ropekit::make_plan(spec_0, length);
    default:
      return ::ropekit::no_rope;
  }
}

}  // namespace released::vision
