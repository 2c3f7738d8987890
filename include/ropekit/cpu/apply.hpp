#pragma once

#include "ropekit/cpu/run.hpp"

namespace ropekit::inline ROPEKIT_ISA {

/// The whole step in one pass, for up to `max_tensors` tensors: each is normalised, turned and
/// stored as its operand says, with cos and sin found once a token. They must agree in batch and
/// tokens; their head counts, types and strides may differ.
/// Errors, all found before anything is written: mismatched shapes or axes, null data, overflowing
/// sizes, a bad position, slot or scale, or an output that overlaps anything but its own equal
/// input.
template <Rotatable First, Rotatable Second, Rotatable... More>
Status apply(const Angles& angles, const First& first, const Second& second,
             const More&... more) noexcept {
  return detail::Typed<detail::AnyAngles>::apply(
      detail::source_of(angles), {}, detail::operand_of(first), detail::operand_of(second),
      detail::operand_of(more)...);
}

/// One tensor. The parameters match as closely as std::apply's, so this wins where that is visible.
template <class A = Angles, class X>
requires detail::AnglesOrRotation<A> && Rotatable<X> Status apply(A&& angles, X&& x)
noexcept {
  constexpr bool is_stored = std::is_same_v<std::remove_cvref_t<A>, Rotation>;
  using Source = std::conditional_t<is_stored, detail::StoredAngles, detail::AnyAngles>;
  return detail::Typed<Source>::apply(detail::source_of(angles), {}, detail::operand_of(x));
}

/// Checks that call, for threads to run its parts. Errors: as for apply; a temporary list.
template <Rotatable... X>
Result<PreparedCall> prepare(const Angles& angles, const X&... tensors) noexcept {
  return detail::Typed<detail::AnyAngles>::prepare(detail::source_of(angles),
                                                   detail::operand_of(tensors)...);
}

/// Short forms of apply({plan, positions}, ...). With a Part, each part checks the whole call.
template <Rotatable X>
Status apply(const Plan& plan, const Positions& positions, const X& x, Part part = {}) noexcept {
  return detail::Typed<detail::PlanAngles>::apply(detail::source_of(plan, positions), part,
                                                  detail::operand_of(x));
}

template <Rotatable Q, Rotatable K>
Status apply(const Plan& plan, const Positions& positions, const Q& q, const K& k,
             Part part = {}) noexcept {
  return detail::Typed<detail::PlanAngles>::apply(detail::source_of(plan, positions), part,
                                                  detail::operand_of(q), detail::operand_of(k));
}

template <Rotatable... X>
requires(sizeof...(X) > 2) Status
    apply(const Plan& plan, const Positions& positions, const X&... tensors)
noexcept {
  return detail::Typed<detail::PlanAngles>::apply(detail::source_of(plan, positions), {},
                                                  detail::operand_of(tensors)...);
}

/// The same with a constexpr plan: the same bits, and only that plan's loop is compiled.
template <const Plan& P, Rotatable X>
Status apply(const Positions& positions, const X& x, Part part = {}) noexcept {
  return detail::Constant<P>::apply(detail::source_of(P, positions), part, detail::operand_of(x));
}

template <const Plan& P, Rotatable Q, Rotatable K>
Status apply(const Positions& positions, const Q& q, const K& k, Part part = {}) noexcept {
  return detail::Constant<P>::apply(detail::source_of(P, positions), part, detail::operand_of(q),
                                    detail::operand_of(k));
}

template <const Plan& P, Rotatable... X>
requires(sizeof...(X) > 2) Status apply(const Positions& positions, const X&... tensors)
noexcept {
  return detail::Constant<P>::apply(detail::source_of(P, positions), {},
                                    detail::operand_of(tensors)...);
}

template <const Plan& P, Rotatable... X>
Result<PreparedCall> prepare(const Positions& positions, const X&... tensors) noexcept {
  return detail::Constant<P>::prepare(detail::source_of(P, positions),
                                      detail::operand_of(tensors)...);
}

}  // namespace ropekit::inline ROPEKIT_ISA
