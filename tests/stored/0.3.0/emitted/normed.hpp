// Written by `ropekit emit` 0.3.0 for the model type "qwen3".
#pragma once

#include <cstdint>
#include <ropekit/plan/attention.hpp>
#include <ropekit/plan/make_plan.hpp>
#include <ropekit/plan/other_layers.hpp>

namespace release_0_3::normed {

inline constexpr int layer_count = 2;
/// The longest sequence that the plans of layer() serve; past it, use layer_at_length().
inline constexpr ::std::int64_t max_length = 2147483648;

inline constexpr ::ropekit::Spec spec_0{
    .head_dim = 32,
    .theta = 1e+06,
    .pairing = ::ropekit::Pairing::half,
    .scaling = ::ropekit::Unscaled{},
    .axes = ::ropekit::OneAxis{},
    .rotary_dim = 32,
    .rotary_offset = 0,
    .numerics = ::ropekit::Numerics::exact,
    .reversed = false,
    .softmax_multiplier = 1.0,
    .gain = 1.0,
    .divisors = {},
    .max_length = 0};
inline constexpr ::ropekit::Plan plan_0 = ::ropekit::make_plan(spec_0, 0).value();

inline constexpr ::ropekit::Plan plan_none = ::ropekit::no_rope_of(-1);

// These are static so that a copy built for one CPU never serves a file built for another.
[[maybe_unused]] static constexpr ::ropekit::Status check_layer(int number) {
  if (number >= 0 && number < layer_count) return {};
  return ::ropekit::Error{::ropekit::ErrorCode::invalid_argument,
                          "the layer is outside the model, which has 2 layers"};
}

/// A layer's plan, as in ropekit::apply<layer(0)>(...); plan_none if it rotates nothing.
/// A layer outside the model does not compile, and at run time aborts.
[[maybe_unused]] static constexpr const ::ropekit::Plan& layer(int number) {
  check_layer(number).value();
  switch (number) {
    case 0: case 1:
      return plan_0;
    default:
      return plan_none;
  }
}

/// A layer's plan for a sequence of `length` tokens, at compile time or at run time.
[[maybe_unused]] static constexpr ::ropekit::Result<::ropekit::Plan> layer_at_length(
    int number, [[maybe_unused]] ::std::int64_t length) {
  if (const ::ropekit::Status status = check_layer(number); !status) return status.error();
  switch (number) {
    case 0: case 1:
      return ::ropekit::make_plan(spec_0, length);
    default:
      return plan_none;
  }
}

/// A layer's heads, norms and scales, for ropekit::as_query and ropekit::as_key.
[[maybe_unused]] static constexpr ::ropekit::Result<::ropekit::Attention> layer_attention(
    [[maybe_unused]] int number) {
  ::ropekit::Attention attention{};
  switch (number) {
    case 0: case 1:
      attention = {
          .kind = ::ropekit::LayerKind::full,
          .query_heads = 4,
          .key_heads = 2,
          .head_dim = 32,
          .window = 0,
          .is_chunked = false,
          .key_layers_back = 0,
          .clip = 0.0,
          .query_norm = {
              .kind = ::ropekit::Norm::Kind::rms,
              .epsilon = 1e-05,
              .weights = ::ropekit::Norm::Weights::shared,
              .plus_one = false,
              .has_bias = false,
              .whole_projection = false,
              .after_rotation = false},
          .key_norm = {
              .kind = ::ropekit::Norm::Kind::rms,
              .epsilon = 1e-05,
              .weights = ::ropekit::Norm::Weights::shared,
              .plus_one = false,
              .has_bias = false,
              .whole_projection = false,
              .after_rotation = false},
          .query_scale = {0.0, 0, 0},
          .softmax_scale = 0.1767766952966369,
          .softcap = 0.0};
      break;
    default:
      return ::ropekit::Error{::ropekit::ErrorCode::invalid_argument,
                              "the layer is not one of the text model's"};
  }
  if (attention.kind != ::ropekit::LayerKind::none) attention.plan_origin = layer(number).origin;
  return attention;
}

}  // namespace release_0_3::normed
