// Apart from rotation.hpp so that users of ropekit::dispatch need not compile xsimd.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ropekit/kernels/window.hpp"

namespace ropekit {

/// The cos and sin of one step, for all layers that share a plan. It borrows the storage given to
/// make_rotation; its members are not part of the API.
struct Rotation {
  detail::Window window{};
  std::int64_t batch{}, tokens{};
  const float* table{};
};

inline namespace ROPEKIT_ISA {

/// The floats of storage that make_rotation needs for each token.
constexpr std::size_t rotation_floats_per_token(const Plan& plan) noexcept {
  return 2 * static_cast<std::size_t>(detail::padded_pairs(plan.rotary_dim));
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
