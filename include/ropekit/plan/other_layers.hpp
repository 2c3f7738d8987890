// The rotations that a model has outside its text layers. Each is chosen in place of a layer's
// number.
#pragma once

#include "ropekit/core/compiler.hpp"
#include "ropekit/core/limits.hpp"

namespace ropekit {

/// The layers of the vision tower.
inline constexpr int vision_layer = -1000;
/// The indexers of sparse attention, which pick the tokens that a layer attends to.
inline constexpr int indexer_layer = -1001;
/// A multi-token-prediction layer, from 0. Outside `max_mtp_layers` it gives -1, which is no layer.
ROPEKIT_INLINE constexpr int mtp_layer(int number = 0) noexcept {
  return number >= 0 && number < max_mtp_layers ? -2000 - number : -1;
}

namespace detail {
// The inverse of mtp_layer; -1 for any other layer.
ROPEKIT_INLINE constexpr int mtp_number(int layer) {
  return layer <= mtp_layer(0) && layer >= mtp_layer(max_mtp_layers - 1) ? mtp_layer(0) - layer
                                                                         : -1;
}
}  // namespace detail

}  // namespace ropekit
