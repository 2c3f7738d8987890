// Input past any of these limits is refused with an error.
#pragma once

#include <cstdint>

namespace ropekit {

/// Widest attention head, in elements.
inline constexpr int max_head_dim = 1024;
/// Most pairs that one head can rotate.
inline constexpr int max_pairs = max_head_dim / 2;
/// Most position axes: text has one, MRoPE three.
inline constexpr int max_axes = 4;
/// Most tensors in one call.
inline constexpr int max_tensors = 4;
/// Most layers in a model.
inline constexpr int max_layers = 4096;
/// Most multi-token-prediction layers in a model.
inline constexpr int max_mtp_layers = 16;
/// Largest magnitude of a position or a shift, in tokens.
inline constexpr std::int64_t max_position = (std::int64_t{1} << 31) - 1;
/// Longest sequence, in tokens.
inline constexpr std::int64_t max_sequence_length = max_position + 1;
/// Largest magnitude of a frequency, in radians per position.
inline constexpr double max_frequency = 256;

namespace detail {
// The widest vector holds this many floats. Tables are padded to it, so any kernel can read them.
inline constexpr int max_lanes = 16;
// An fp8 scale and a norm's epsilon must lie between these, so that no quotient overflows.
inline constexpr float least_scale = 1e-30F;
inline constexpr float greatest_scale = 1e30F;
}  // namespace detail

}  // namespace ropekit
