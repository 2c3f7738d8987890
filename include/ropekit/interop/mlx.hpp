// A plan as the arguments of MLX's fast rope op. It needs no MLX.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ropekit/plan/make_plan.hpp"

namespace ropekit {

/// The arguments of `mx.fast.rope` under MLX's names, and the gain, which that op lacks. They serve
/// sequences up to the plan's `max_length`. MLX rounds the numbers to float32.
struct MlxRope {
  int dims{};                    ///< The first dims of a head rotate. If 0, leave the op out.
  bool traditional{};            ///< Adjacent pairing.
  std::optional<double> base{};  ///< Set if it and `scale` give the plan's frequencies.
  double scale = 1;
  /// Without a base, 1 / inv_freq for each pair, and 1e38 for a pair that stands still.
  std::vector<double> freqs{};
  double gain = 1;  ///< Multiply the first `dims` dims of Q and of K by it, and no others.
};

/// What the caller promises of the op's input, so that the op can do more plans.
struct MlxInput {
  bool text_only = false;    ///< Each token has one position on all axes, as in MRoPE's decode.
  bool window_only = false;  ///< A head holds only the dims that rotate, as DeepSeek's `q_pe`.
};

namespace detail::inline ROPEKIT_ISA {

// JSON has no infinity, and this turns no float32 at any position.
inline constexpr double mlx_still_pair = 1e38;

// Whether two numbers differ by no more than the rounding of a plan's frequencies.
inline bool is_same(Real a, Real b, Numerics numerics) {
  const double tolerance = numerics == Numerics::exact ? 1e-13 : 2e-6;
  return is_within((a / b - 1).value, -tolerance, tolerance);
}

// The base with which pair i turns by inv_freq[0] x base^(-i / pairs). A Plan knows no scheme, so
// its frequencies decide. That also finds the base that NTK scaling has made.
inline std::optional<double> base_of(const Plan& plan) {
  const int pairs = plan.rotary_dim / 2;
  const double first = plan.inv_freq[0];
  const double last = plan.inv_freq[pairs - 1];
  if (pairs == 1 || min(abs(first), abs(last)) < 1e-30) return {};
  const Real span = Real(first) / last;
  if (!is_within(span.value, 1e-18, 1e18)) return {};
  const double estimate = pow(span, Real(pairs) / (pairs - 1)).value;
  Spectrum unscaled{.pairs = pairs};
  unscaled.set_theta(estimate);
  for (int i = 1; i < pairs; ++i) {
    if (!is_same(plan.inv_freq[i], first * unscaled.inv_freq[i], plan.numerics)) return {};
  }
  // The roundest number that fits is the theta that the config states, without the noise.
  for (std::int64_t unit = 1'000'000'000'000; unit >= 1 && estimate < 1e18; unit /= 10) {
    const auto step = static_cast<double>(unit);
    const double round = floor(estimate / step + 0.5) * step;
    if (is_same(round, estimate, plan.numerics)) return round;
  }
  return estimate;
}

inline Status check_mlx_can_do(const Plan& plan, MlxInput input) {
  if (plan.axis_count > 1 && !input.text_only) {
    return make_error(ErrorCode::unsupported,
                      "mx.fast.rope has one axis of positions, and this plan has {}; rotate with "
                      "its tables or its phases, or for text call mlx_rope with text_only",
                      plan.axis_count);
  }
  if (plan.rotary_offset != 0 && !input.window_only) {
    return make_error(
        ErrorCode::unsupported,
        "mx.fast.rope starts at dim 0, and this plan at dim {}; rotate with its "
        "tables or its phases, or slice its {} dims out and call mlx_rope with window_only",
        plan.rotary_offset, plan.rotary_dim);
  }
  return {};
}

}  // namespace detail::inline ROPEKIT_ISA

inline namespace ROPEKIT_ISA {

/// The arguments with which MLX's op does this plan, with float32 angles; see docs/mlx.md.
/// Errors: `unsupported` for several axes or a window that starts past dim 0, unless `input`
/// allows them; as plan_from_fields.
inline Result<MlxRope> mlx_rope(const Plan& plan, MlxInput input = {}) {
  const Result<Plan> checked = plan_from_fields(plan);
  ROPEKIT_TRY(checked);
  ROPEKIT_TRY(detail::check_mlx_can_do(*checked, input));
  if (checked->rotary_dim == 0) return MlxRope{};

  MlxRope rope{.dims = checked->rotary_dim,
               .traditional = plan.pairing == Pairing::adjacent,
               .base = detail::base_of(*checked),
               .gain = plan.gain};
  if (rope.base) rope.scale = plan.inv_freq[0];
  for (int i = 0; !rope.base && i < rope.dims / 2; ++i) {
    const bool is_still = detail::abs(plan.inv_freq[i]) < 1 / detail::mlx_still_pair;
    rope.freqs.push_back(is_still ? detail::mlx_still_pair : 1 / plan.inv_freq[i]);
  }
  return rope;
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
