#pragma once

#include <cstdint>

#include "ropekit/plan/axes.hpp"
#include "ropekit/plan/plan.hpp"
#include "ropekit/plan/scaling.hpp"

namespace ropekit {

/// The numbers that define one layer's rotation. `head_dim`, `theta` and `pairing` are required;
/// any scaling goes with any axes, pairing and window.
struct Spec {
  int head_dim{};  ///< Elements in a head.
  double theta{};  ///< The base of the frequencies: `rope_theta`.
  Pairing pairing{};
  Scaling scaling{};
  AxisLayout axes{};
  int rotary_dim{};     ///< Even width of the window that turns; 0 for the rest of the head.
  int rotary_offset{};  ///< First dim of the window.
  Numerics numerics = Numerics::exact;
  bool reversed = false;          ///< Turns by the negative angle (nanochat).
  double softmax_multiplier = 1;  ///< Copied to the Plan.
  double gain = 1;                ///< Multiplies the scheme's own gain.
  /// Empty, or for each pair a positive number that divides its frequency after any scheme.
  PairValues divisors{};
  /// If not 0, no plan serves a longer sequence: past it, the model does what is no plain rotation,
  /// as Qwen2.5-1M does with its dual chunks.
  std::int64_t max_length{};
};

}  // namespace ropekit
