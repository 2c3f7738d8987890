// The kernels for every instruction set, compiled once and picked at run time. Link
// ropekit::dispatch. Errors and bounds are those of ropekit.hpp. The last bit of a result may
// differ between CPUs with and without FMA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ropekit/call/dense_token.hpp"

namespace ropekit::detail {

// One instruction set's entry points.
struct Kernels {
  const char* name;
  // The short cut returns false if it wrote nothing.
  bool (*rotate_one_token)(const AngleSource&, const DenseToken*, int count);
  Status (*check)(const Call&);
  Status (*check_values)(const Call&);  // the part of `check` that reads memory
  void (*run)(const Call&, Part);
  Result<Rotation> (*make_rotation)(const AngleSource&, std::int64_t, std::int64_t,
                                    std::span<float>, Part);
  Status (*fill_table)(const AngleSource&, const TableArgs&, Part);
};

const Kernels& active_kernels() noexcept;

// `Check` is Kernels::check, or Kernels::check_values for a call whose shapes have been checked.
template <auto Check = &Kernels::check>
ROPEKIT_INLINE Status check_and_dispatch(const Call& call, Part part) {
  const Kernels& kernels = active_kernels();
  ROPEKIT_TRY(check_part(part));
  ROPEKIT_TRY((kernels.*Check)(call));
  kernels.run(call, part);
  return {};
}

// The same, after trying the short cut.
template <auto Check = &Kernels::check>
ROPEKIT_INLINE Status dispatch_call(const Call& call, Part part) {
  DenseToken tokens[max_tensors];
  if (has_first_token(part) && find_dense_tokens<StaticCall{}>(call, tokens) &&
      active_kernels().rotate_one_token(call.angles, tokens, call.count)) [[likely]]
    return {};
  return check_and_dispatch<Check>(call, part);
}

inline namespace ROPEKIT_ISA {

struct DispatchBackEnd {
  template <class... X>
  ROPEKIT_INLINE static Status apply(const AngleSource& angles, Part part, const X&... x) {
    if constexpr ((may_be_dense_token<OperandOf<X>::known> && ...)) {
      DenseToken tokens[sizeof...(X)];
      if (has_first_token(part) && find_dense_tokens(angles, tokens, operand_of(x)...) &&
          active_kernels().rotate_one_token(angles, tokens, sizeof...(X))) [[likely]]
        return {};
    }
    return check_and_dispatch(call_of(angles, operand_of(x)...), part);
  }

  template <class... Operands>
  ROPEKIT_INLINE static Result<PreparedCall> prepare(const AngleSource& angles,
                                                     const Operands&... operands) {
    return prepare_call(call_of(angles, operands...));
  }

  ROPEKIT_INLINE static Result<PreparedCall> prepare_call(const Call& call) {
    ROPEKIT_TRY(active_kernels().check(call));
    return prepared(call, run_prepared);
  }

  static Status run_prepared(const Call& call, Part part) {
    return dispatch_call<&Kernels::check_values>(call, part);
  }
};

}  // namespace ROPEKIT_ISA
}  // namespace ropekit::detail

namespace ropekit::dispatch {

/// The kernels in use: at first, the widest that this CPU and operating system run.
const char* instruction_set() noexcept;

/// Switches the whole process to other kernels, for tests; null goes back to the widest.
/// Error: this build has none of that name, or this machine cannot run them.
Status use_instruction_set(const char* name) noexcept;

inline namespace ROPEKIT_ISA {

// Each of these is as its namesake in `ropekit`.

template <Rotatable Q, class K = Part, class V = detail::After<K>, class W = detail::After<V>,
          class P = detail::After<W>>
Status apply(const Plan& plan, const Positions& positions, const Q& q, const K& k = {},
             const V& v = {}, const W& w = {}, P part = {}) noexcept {
  return detail::apply_with<detail::DispatchBackEnd>(detail::source_of(plan, positions), q, k, v, w,
                                                     part);
}

template <class T, Rotatable Q, class K = Part, class V = detail::After<K>,
          class W = detail::After<V>, class P = detail::After<W>>
Status apply(const Plan& plan, const Table<T>& table, const Positions& positions, const Q& q,
             const K& k = {}, const V& v = {}, const W& w = {}, P part = {}) noexcept {
  return detail::apply_with<detail::DispatchBackEnd>(detail::source_of(plan, table, positions), q,
                                                     k, v, w, part);
}

template <detail::AnglesOrRotation A = Angles, Rotatable Q, class K = Part,
          class V = detail::After<K>, class W = detail::After<V>, class P = detail::After<W>>
Status apply(const A& angles, const Q& q, const K& k = {}, const V& v = {}, const W& w = {},
             P part = {}) noexcept {
  return detail::apply_with<detail::DispatchBackEnd>(detail::source_of(angles), q, k, v, w, part);
}

template <class A = Angles, class X>
requires detail::AnglesOrRotation<A> && Rotatable<X> Status apply(A&& angles, X&& x)
noexcept { return dispatch::apply(angles, x, Part{}); }

template <Rotatable... X>
Result<PreparedCall> prepare(const Plan& plan, const Positions& positions,
                             const X&... tensors) noexcept {
  return detail::DispatchBackEnd::prepare(detail::source_of(plan, positions),
                                          detail::operand_of(tensors)...);
}

template <class T, Rotatable... X>
Result<PreparedCall> prepare(const Plan& plan, const Table<T>& table, const Positions& positions,
                             const X&... tensors) noexcept {
  return detail::DispatchBackEnd::prepare(detail::source_of(plan, table, positions),
                                          detail::operand_of(tensors)...);
}

template <detail::AnglesOrRotation A = Angles, Rotatable... X>
Result<PreparedCall> prepare(const A& angles, const X&... tensors) noexcept {
  return detail::DispatchBackEnd::prepare(detail::source_of(angles),
                                          detail::operand_of(tensors)...);
}

template <CachedKeys K>
Status shift(const Plan& plan, std::int64_t delta, const K& keys, Part part = {}) noexcept {
  return detail::DispatchBackEnd::apply(detail::shift_source(plan, detail::constant_rule(delta)),
                                        part, keys);
}

template <CachedKeys K>
Status shift(const Plan& plan, Integers deltas, const K& keys, Part part = {}) noexcept {
  return detail::DispatchBackEnd::apply(detail::shift_source(plan, Positions::ids(deltas).rule()),
                                        part, keys);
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
