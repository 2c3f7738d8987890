#pragma once

#include "ropekit/kernels/run.hpp"

namespace ropekit::inline ROPEKIT_ISA {

/// Rotates Q and K, computing cos and sin once a token. They must agree in batch and tokens, and
/// have the plan's head_dim; their head counts, types and strides may differ.
/// Errors, all found before anything is written: mismatched shapes or axes, null data, overflowing
/// sizes, a position out of range, or an output that overlaps anything but its own equal input.
template <Rotatable Q, Rotatable K>
Status apply(const Plan& plan, const Positions& positions, const Q& q, const K& k,
             Part part = {}) noexcept {
  return detail::run_operands(detail::window_of(plan), detail::PlanAngles(plan, positions.rule()),
                              part, detail::operand_of(q), detail::operand_of(k));
}

/// Rotates one tensor.
template <Rotatable X>
Status apply(const Plan& plan, const Positions& positions, const X& x, Part part = {}) noexcept {
  return detail::run_operands(detail::window_of(plan), detail::PlanAngles(plan, positions.rule()),
                              part, detail::operand_of(x));
}

/// With a constexpr plan: the same bits, and only that plan's loop is compiled.
template <const Plan& P, Rotatable Q, Rotatable K>
Status apply(const Positions& positions, const Q& q, const K& k, Part part = {}) noexcept {
  return detail::run_static<P>(positions.rule(), part, detail::operand_of(q),
                               detail::operand_of(k));
}

/// Rotates one tensor with a constexpr plan.
template <const Plan& P, Rotatable X>
Status apply(const Positions& positions, const X& x, Part part = {}) noexcept {
  return detail::run_static<P>(positions.rule(), part, detail::operand_of(x));
}

}  // namespace ropekit::inline ROPEKIT_ISA
