// The kernels for every instruction set, compiled once and picked at run time. Link
// ropekit::dispatch. Errors and bounds are those of ropekit.hpp. The last bit of a result may
// differ between CPUs with and without FMA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ropekit/call/call.hpp"

namespace ropekit::detail {

// One instruction set's entry points.
struct Kernels {
  const char* name;
  Checker check;
  Checker check_values;  // the part of `check` that reads memory
  Runner run;
  Result<Rotation> (*make_rotation)(const AngleSource&, std::int64_t, std::int64_t,
                                    std::span<float>, Part);
  Status (*fill_table)(const AngleSource&, const TableArgs&, Part);
};

const Kernels& active_kernels() noexcept;

ROPEKIT_INLINE Status dispatch_call(const Call& call, Part part) {
  const Kernels& kernels = active_kernels();
  ROPEKIT_TRY(check_part(part));
  ROPEKIT_TRY(kernels.check(call));
  kernels.run(call, part);
  return {};
}

template <class... X>
ROPEKIT_INLINE Status dispatch_tensors(const AngleSource& angles, Part part, const X&... tensors) {
  return dispatch_call(call_of(angles, operand_of(tensors)...), part);
}

ROPEKIT_INLINE Result<PreparedCall> dispatch_prepare(const Call& call) {
  const Kernels& kernels = active_kernels();
  ROPEKIT_TRY(kernels.check(call));
  return prepared(call, kernels.check_values, kernels.run);
}

}  // namespace ropekit::detail

namespace ropekit::dispatch {

/// The kernels in use: at first, the widest that this CPU and operating system run.
const char* instruction_set() noexcept;

/// Switches the whole process to other kernels, for tests; null goes back to the widest.
/// Error: this build has none of that name, or this machine cannot run them.
Status use_instruction_set(const char* name) noexcept;

inline namespace ROPEKIT_ISA {

// Each of these is as its namesake in `ropekit`.

template <Rotatable First, Rotatable Second, Rotatable... More>
Status apply(const Angles& angles, const First& first, const Second& second,
             const More&... more) noexcept {
  return detail::dispatch_tensors(detail::source_of(angles), {}, first, second, more...);
}

template <class A = Angles, class X>
requires detail::AnglesOrRotation<A> && Rotatable<X> Status apply(A&& angles, X&& x)
noexcept { return detail::dispatch_tensors(detail::source_of(angles), {}, x); }

template <Rotatable... X>
Result<PreparedCall> prepare(const Angles& angles, const X&... tensors) noexcept {
  return detail::dispatch_prepare(
      detail::call_of(detail::source_of(angles), detail::operand_of(tensors)...));
}

template <Rotatable X>
Status apply(const Plan& plan, const Positions& positions, const X& x, Part part = {}) noexcept {
  return detail::dispatch_tensors(detail::source_of(plan, positions), part, x);
}

template <Rotatable Q, Rotatable K>
Status apply(const Plan& plan, const Positions& positions, const Q& q, const K& k,
             Part part = {}) noexcept {
  return detail::dispatch_tensors(detail::source_of(plan, positions), part, q, k);
}

template <Rotatable... X>
requires(sizeof...(X) > 2) Status
    apply(const Plan& plan, const Positions& positions, const X&... tensors)
noexcept { return detail::dispatch_tensors(detail::source_of(plan, positions), {}, tensors...); }

template <Rotatable X>
Status apply(const Rotation& rotation, const X& x, Part part = {}) noexcept {
  return detail::dispatch_tensors(detail::source_of(rotation), part, x);
}

template <Rotatable Q, Rotatable K>
Status apply(const Rotation& rotation, const Q& q, const K& k, Part part = {}) noexcept {
  return detail::dispatch_tensors(detail::source_of(rotation), part, q, k);
}

template <CachedKeys K>
Status shift(const Plan& plan, std::int64_t delta, const K& keys, Part part = {}) noexcept {
  return detail::dispatch_tensors(detail::shift_source(plan, detail::constant_rule(delta)), part,
                                  keys);
}

template <CachedKeys K>
Status shift(const Plan& plan, Integers deltas, const K& keys, Part part = {}) noexcept {
  return detail::dispatch_tensors(detail::shift_source(plan, Positions::ids(deltas).rule()), part,
                                  keys);
}

inline Result<Rotation> make_rotation(const Angles& angles, std::int64_t batch, std::int64_t tokens,
                                      std::span<float> storage, Part part = {}) noexcept {
  return detail::active_kernels().make_rotation(detail::source_of(angles), batch, tokens, storage,
                                                part);
}

inline Result<Rotation> make_rotation(const Plan& plan, const Positions& positions,
                                      std::int64_t batch, std::int64_t tokens,
                                      std::span<float> storage, Part part = {}) noexcept {
  return detail::active_kernels().make_rotation(detail::source_of(plan, positions), batch, tokens,
                                                storage, part);
}

template <class T>
Status fill_table(const Plan& plan, const Positions& positions, const Table<T>& table,
                  Part part = {}) noexcept {
  return detail::active_kernels().fill_table(detail::source_of(plan, positions),
                                             detail::writable_args_of(table), part);
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit::dispatch
