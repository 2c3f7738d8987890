#pragma once

#include <cstddef>
#include <cstdint>

#include "ropekit/call/window.hpp"

namespace ropekit {

namespace detail {
struct RotationData {
  Window window{};
  std::int64_t batch{}, tokens{};
  const float* table{};
};
}  // namespace detail

/// The cos and sin of one step, for all layers that share a plan. It borrows the storage given to
/// make_rotation. Kernels refuse a default-constructed one.
class Rotation {
 public:
  ROPEKIT_INLINE constexpr Rotation() noexcept = default;

  // For the kernels; not part of the API.
  ROPEKIT_INLINE constexpr explicit Rotation(const detail::RotationData& data) : data_(data) {}
  ROPEKIT_INLINE constexpr const detail::RotationData& data() const noexcept { return data_; }

 private:
  detail::RotationData data_;
};

inline namespace ROPEKIT_ISA {

/// The floats of storage that make_rotation needs for each token.
constexpr std::size_t rotation_floats_per_token(const Plan& plan) noexcept {
  return static_cast<std::size_t>(detail::row_floats(plan.rotary_dim));
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
