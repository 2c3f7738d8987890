// Every entry point ends as the same Call: where the angles come from, and a short list of tensors.
#pragma once

#include <concepts>
#include <type_traits>

#include "ropekit/call/angles.hpp"
#include "ropekit/call/layer.hpp"
#include "ropekit/core/part.hpp"

namespace ropekit {

class PreparedCall;

namespace detail {

struct Call {
  ROPEKIT_INLINE explicit Call(const AngleSource& source) : angles(source) {}
  ROPEKIT_INLINE void add(const TensorArgs& tensor) { tensors[count++] = &tensor; }

  const AngleSource& angles;
  int count = 0;
  const TensorArgs* tensors[max_tensors];

  // All tensors agree in batch and tokens.
  ROPEKIT_INLINE const Layout& shape() const { return tensors[0]->in_layout; }
};

// What is known of a Call at compile time. The default knows nothing.
struct StaticCall {
  int count = 0;       // of tensors; 0 if not known
  bool plain = false;  // no tensor has a norm or an output
  bool may_have_layers = true;

  ROPEKIT_INLINE constexpr int count_or(int found) const { return count != 0 ? count : found; }
};

template <StaticTensor... Tensors>
inline constexpr StaticCall static_call_of{
    sizeof...(Tensors), ((Tensors.target == Target::in_place && !Tensors.normed) && ...),
    (Tensors.in_layer || ...)};

// The operands must outlive the Call.
template <class... Operands>
ROPEKIT_INLINE Call call_of(const AngleSource& angles, const Operands&... operands) {
  static_assert(sizeof...(Operands) >= 1 && sizeof...(Operands) <= max_tensors,
                "a call takes from 1 to 4 tensors");
  Call call(angles);
  (call.add(operands.args), ...);
  return call;
}

// The dims of one tensor's heads that are rotated.
struct HeadWindow {
  int head_dim, offset, width;
};

ROPEKIT_INLINE HeadWindow window_for(const TensorArgs& tensor, const RotaryArgs& planned) {
  const int width = tensor.rotary_dims == RotaryDims::none ? 0 : planned.width;
  const int offset =
      tensor.rotary_dims == RotaryDims::from_offset ? tensor.rotary_offset : planned.offset;
  return {static_cast<int>(tensor.in_layout.head_dim), width == 0 ? 0 : offset, width};
}

// `apply` takes one to four tensors and then an optional Part. A pack could not deduce a Part that
// is written as braces, so each argument is a parameter of its own. If it is braced or left out,
// its type is `After` the one before: a Part after a tensor, and NoArgument from there on.
struct NoArgument {};

template <class Before>
using After = std::conditional_t<Rotatable<Before>, Part, NoArgument>;

template <class T, class Before>
concept MayFollow = std::same_as<T, After<Before>> ||(Rotatable<Before>&& Rotatable<T>);

// Returns BackEnd::apply(angles, the Part, the tensors...).
template <class BackEnd, class Q, class K, class V, class W, class P>
ROPEKIT_INLINE Status apply_with(const AngleSource& angles, const Q& q, const K& k, const V& v,
                                 const W& w, P part) {
  static_assert(MayFollow<K, Q> && MayFollow<V, K> && MayFollow<W, V> && std::same_as<P, After<W>>,
                "apply takes from 1 to 4 writable tensors, and then at most one Part");
  if constexpr (!Rotatable<K>) {
    return BackEnd::apply(angles, k, q);
  } else if constexpr (!Rotatable<V>) {
    return BackEnd::apply(angles, v, q, k);
  } else if constexpr (!Rotatable<W>) {
    return BackEnd::apply(angles, w, q, k, v);
  } else {
    return BackEnd::apply(angles, part, q, k, v, w);
  }
}

// Checks the values of a Call whose shapes have been checked, and does one part of it.
using Runner = Status (*)(const Call&, Part);

ROPEKIT_INLINE Result<PreparedCall> prepared(const Call& checked, Runner runner) noexcept;

ROPEKIT_INLINE bool has_temporary_list(const Call& call) {
  using Kind = AngleSource::Kind;
  const AngleSource& angles = call.angles;
  bool found = angles.kind != Kind::stored &&
               (angles.positions.list.is_temporary() || angles.positions.starts.is_temporary() ||
                (angles.kind == Kind::plan_by_sequence && angles.plan_indices.is_temporary()));
  for (int i = 0; i < call.count; ++i) {
    const TensorArgs& tensor = *call.tensors[i];
    found = found || (tensor.has_slots && tensor.slots.list.is_temporary()) ||
            (tensor.has_layer && tensor.layer.has_temporary_weights);
  }
  return found;
}

}  // namespace detail

/// A call whose shapes `prepare` has checked, for many threads to run. It has a copy of its plan,
/// and borrows the rest: tensors, lists, tables and a list of plans. Those may change between runs.
class PreparedCall {
 public:
  /// Refuses to run.
  ROPEKIT_INLINE PreparedCall() noexcept = default;

  /// Does one thread's share of the tokens, or all of them. Any thread may, any number of times.
  /// Errors: a bad part; a position, slot or scale that has become bad; a PreparedCall that
  /// `prepare` did not make.
  ROPEKIT_INLINE Status run(Part part = {}) const noexcept {
    if (runner_ == nullptr) {
      return detail::argument_error("the call is empty; create it with prepare");
    }
    ROPEKIT_TRY(detail::check_part(part));
    detail::AngleSource angles = angles_;
    if (angles.kind != detail::AngleSource::Kind::plan_by_sequence) {
      angles.plans = &plan_;
    } else if (!detail::rotate_alike(*angles.plans, plan_)) {
      return detail::argument_error("the list of plans has changed its window since prepare");
    }
    detail::Call call(angles);
    for (int i = 0; i < count_; ++i) call.add(tensors_[i]);
    return runner_(call, part);
  }

 private:
  friend Result<PreparedCall> detail::prepared(const detail::Call& checked,
                                               detail::Runner runner) noexcept;

  detail::AngleSource angles_{};
  detail::TensorArgs tensors_[max_tensors]{};
  int count_ = 0;
  detail::Runner runner_ = nullptr;
  Plan plan_{};
};

ROPEKIT_INLINE Result<PreparedCall> detail::prepared(const Call& checked, Runner runner) noexcept {
  if (has_temporary_list(checked)) {
    return argument_error(
        "a list of weights, positions, slots or plan_indices is a temporary, which would be gone "
        "when the call runs; keep it in a variable");
  }
  PreparedCall call;
  if (checked.angles.plans != nullptr) call.plan_ = *checked.angles.plans;
  call.angles_ = checked.angles;
  call.angles_.has_checked_plan = true;  // Only the copy is read from now on.
  for (; call.count_ < checked.count; ++call.count_) {
    call.tensors_[call.count_] = *checked.tensors[call.count_];
  }
  call.runner_ = runner;
  return call;
}

}  // namespace ropekit
