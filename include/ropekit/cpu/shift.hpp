#pragma once

#include <cstdint>

#include "ropekit/cpu/run.hpp"

namespace ropekit::inline ROPEKIT_ISA {

/// Moves keys that `plan` has rotated by `delta` positions on all axes, and leaves their gain.
/// Each call rounds to the storage type, so add up small shifts and apply them once.
/// Errors: as for apply; a plan whose numerics are not exact.
template <CachedKeys K>
Status shift(const Plan& plan, std::int64_t delta, const K& keys, Part part = {}) noexcept {
  return detail::Typed<detail::ShiftAngles>::apply(
      detail::shift_source(plan, detail::constant_rule(delta)), part, detail::operand_of(keys));
}

/// With a delta for each token: [batch, tokens], or [tokens] for every sequence alike.
template <CachedKeys K>
Status shift(const Plan& plan, Integers deltas, const K& keys, Part part = {}) noexcept {
  return detail::Typed<detail::ShiftAngles>::apply(
      detail::shift_source(plan, Positions::ids(deltas).rule()), part, detail::operand_of(keys));
}

}  // namespace ropekit::inline ROPEKIT_ISA
