// Every way in ends as the same Call: where the angles come from, and a short list of tensors.
#pragma once

#include "ropekit/call/angles.hpp"
#include "ropekit/call/operand.hpp"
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

// What a caller knows of a Call at compile time, which spares compiling and running the rest.
struct CallTraits {
  int count = 0;       // of tensors; 0 if not known
  bool plain = false;  // no tensor has a norm or an output

  ROPEKIT_INLINE constexpr int count_of(const Call& call) const {
    return count != 0 ? count : call.count;
  }
};

// The operands must outlive the Call.
template <class... Operands>
ROPEKIT_INLINE Call call_of(const AngleSource& angles, const Operands&... operands) {
  static_assert(sizeof...(Operands) >= 1 && sizeof...(Operands) <= max_tensors,
                "a call takes from 1 to 4 tensors");
  Call call(angles);
  (call.add(operands.args), ...);
  return call;
}

// The dims of one tensor's heads that turn.
struct HeadWindow {
  int head_dim, offset, width;
};

ROPEKIT_INLINE HeadWindow window_for(const TensorArgs& tensor, const Window& planned) {
  const int width = tensor.turning == Turning::none ? 0 : planned.width;
  const int offset = tensor.turning == Turning::from_offset ? tensor.rotary_offset : planned.offset;
  return {static_cast<int>(tensor.in_layout.head_dim), width == 0 ? 0 : offset, width};
}

using Checker = Status (*)(const Call&);
// Does one part of a Call that has been checked.
using Runner = void (*)(const Call&, Part);

ROPEKIT_INLINE Result<PreparedCall> prepared(const Call& checked, Checker check_values,
                                             Runner runner) noexcept;

ROPEKIT_INLINE bool has_temporary_list(const Call& call) {
  using Kind = AngleSource::Kind;
  const AngleSource& angles = call.angles;
  bool found = angles.kind != Kind::stored &&
               (angles.positions.list.is_temporary() || angles.positions.starts.is_temporary() ||
                (angles.kind == Kind::plan_by_sequence && angles.plan_indices.is_temporary()));
  for (int i = 0; i < call.count; ++i) {
    found = found || (call.tensors[i]->has_slots && call.tensors[i]->slots.is_temporary());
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
    } else if (!detail::turn_alike(*angles.plans, plan_)) {
      return detail::argument_error("the list of plans has changed its window since prepare");
    }
    detail::Call call(angles);
    for (int i = 0; i < count_; ++i) call.add(tensors_[i]);
    ROPEKIT_TRY(check_values_(call));
    runner_(call, part);
    return {};
  }

 private:
  friend Result<PreparedCall> detail::prepared(const detail::Call& checked,
                                               detail::Checker check_values,
                                               detail::Runner runner) noexcept;

  detail::AngleSource angles_{};
  detail::TensorArgs tensors_[max_tensors]{};
  int count_ = 0;
  detail::Checker check_values_ = nullptr;
  detail::Runner runner_ = nullptr;
  Plan plan_{};
};

ROPEKIT_INLINE Result<PreparedCall> detail::prepared(const Call& checked, Checker check_values,
                                                     Runner runner) noexcept {
  if (has_temporary_list(checked)) {
    return argument_error(
        "a list of positions, slots or plan_indices is a temporary, which would be gone when the "
        "call runs; keep it in a variable");
  }
  PreparedCall call;
  if (checked.angles.plans != nullptr) call.plan_ = *checked.angles.plans;
  call.check_values_ = check_values;
  call.angles_ = checked.angles;
  for (; call.count_ < checked.count; ++call.count_) {
    call.tensors_[call.count_] = *checked.tensors[call.count_];
  }
  call.runner_ = runner;
  return call;
}

}  // namespace ropekit
