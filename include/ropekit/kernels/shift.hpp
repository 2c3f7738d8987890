#pragma once

#include <cstdint>

#include "ropekit/kernels/run.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

template <class Keys>
ROPEKIT_INLINE Status shift_by(const Plan& plan, const PositionRule& deltas, const Keys& keys,
                               Part part) {
  return run_operands(window_of(plan), PlanAngles(plan, deltas, PlanAngles::Use::shift), part,
                      keys);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA

namespace ropekit::inline ROPEKIT_ISA {

/// Moves keys that `plan` has rotated by `delta` positions on all axes, and leaves their gain.
/// Each call rounds to the storage type, so add up small shifts and apply them once.
/// Errors: as for apply; a plan whose numerics are not exact.
template <CachedKeys K>
Status shift(const Plan& plan, std::int64_t delta, const K& keys, Part part = {}) noexcept {
  return detail::shift_by(plan, detail::constant_rule(delta), detail::operand_of(keys), part);
}

/// With a delta for each token: [batch, tokens], or [tokens] for every sequence alike.
template <CachedKeys K>
Status shift(const Plan& plan, Integers deltas, const K& keys, Part part = {}) noexcept {
  return detail::shift_by(plan, Positions::ids(deltas).rule(), detail::operand_of(keys), part);
}

}  // namespace ropekit::inline ROPEKIT_ISA
