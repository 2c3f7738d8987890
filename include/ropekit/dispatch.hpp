// The kernels for every instruction set, compiled once and picked at run time. Link
// ropekit::dispatch. Errors and bounds are those of ropekit.hpp. The last bit of a result may
// differ between CPUs with and without FMA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ropekit/core/part.hpp"
#include "ropekit/kernels/operand.hpp"
#include "ropekit/kernels/rotation_data.hpp"
#include "ropekit/positions/positions.hpp"

namespace ropekit::detail {

// One instruction set's entry points. A null `k` means one tensor.
struct Kernels {
  const char* name;
  Status (*apply)(const Plan&, const Positions&, const Task& q, const Task* k, Part);
  Status (*apply_rotation)(const Rotation&, const Task& q, const Task* k, Part);
  Status (*shift)(const Plan&, const PositionRule&, const Task&, Part);
  Result<Rotation> (*make_rotation)(const Plan&, const Positions&, std::int64_t, std::int64_t,
                                    std::span<float>, Part);
};

const Kernels& active_kernels() noexcept;

}  // namespace ropekit::detail

namespace ropekit::dispatch {

/// The kernels in use: at first, the widest that this CPU and operating system run.
const char* instruction_set() noexcept;

/// Switches the whole process to other kernels, for tests; null goes back to the widest.
/// Error: this build has none of that name, or this machine cannot run them.
Status use_instruction_set(const char* name) noexcept;

inline namespace ROPEKIT_ISA {

/// As ropekit::apply with a run-time plan, for Q and K or for one tensor.
template <Rotatable Q, Rotatable K>
Status apply(const Plan& plan, const Positions& positions, const Q& q, const K& k,
             Part part = {}) noexcept {
  const auto& keys = detail::operand_of(k);
  return detail::active_kernels().apply(plan, positions, detail::operand_of(q).task, &keys.task,
                                        part);
}

template <Rotatable X>
Status apply(const Plan& plan, const Positions& positions, const X& x, Part part = {}) noexcept {
  return detail::active_kernels().apply(plan, positions, detail::operand_of(x).task, nullptr, part);
}

/// As ropekit::make_rotation.
inline Result<Rotation> make_rotation(const Plan& plan, const Positions& positions,
                                      std::int64_t batch, std::int64_t tokens,
                                      std::span<float> storage, Part part = {}) noexcept {
  return detail::active_kernels().make_rotation(plan, positions, batch, tokens, storage, part);
}

/// As ropekit::apply with a Rotation, for Q and K or for one tensor.
template <Rotatable Q, Rotatable K>
Status apply(const Rotation& rotation, const Q& q, const K& k, Part part = {}) noexcept {
  const auto& keys = detail::operand_of(k);
  return detail::active_kernels().apply_rotation(rotation, detail::operand_of(q).task, &keys.task,
                                                 part);
}

template <Rotatable X>
Status apply(const Rotation& rotation, const X& x, Part part = {}) noexcept {
  return detail::active_kernels().apply_rotation(rotation, detail::operand_of(x).task, nullptr,
                                                 part);
}

template <class R, class X>
requires std::same_as<std::remove_cvref_t<R>, Rotation> && Rotatable<X> Status apply(R&& rotation,
                                                                                     X&& x)
noexcept { return dispatch::apply(rotation, x, Part{}); }

/// As ropekit::shift, by one delta or by one for each token.
template <CachedKeys K>
Status shift(const Plan& plan, std::int64_t delta, const K& keys, Part part = {}) noexcept {
  return detail::active_kernels().shift(plan, detail::constant_rule(delta),
                                        detail::operand_of(keys).task, part);
}

template <CachedKeys K>
Status shift(const Plan& plan, Integers deltas, const K& keys, Part part = {}) noexcept {
  return detail::active_kernels().shift(plan, Positions::ids(deltas).rule(),
                                        detail::operand_of(keys).task, part);
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit::dispatch
