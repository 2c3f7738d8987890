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
  std::uint32_t witness{};  // of the last row as it was stored; 0 if it is not known
};

// Tells one token's cos and sin from those of another plan or position, by a few of them. Never 0.
ROPEKIT_INLINE std::uint32_t witness_of(const float* row, int width) {
  const float* const sin = row + padded_pairs(width);
  const auto bits = [](const float& value) ROPEKIT_HOT_LAMBDA { return as<std::uint32_t>(value); };
  return (bits(row[0]) + 3 * bits(sin[width / 4]) + 5 * bits(sin[width / 2 - 1])) << 1 | 1;
}
}  // namespace detail

/// The cos and sin of one step, for all layers that share a plan. It borrows the storage given to
/// make_rotation. Kernels refuse a default-constructed one, and one whose storage they find filled
/// again since.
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
