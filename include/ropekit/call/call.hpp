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

// Does one part of a Call that has been checked.
using Runner = void (*)(const Call&, Part);

ROPEKIT_INLINE PreparedCall prepared(const Call& checked, Runner runner) noexcept;

}  // namespace detail

/// A call that `prepare` has checked, for many threads to run without checking it again. It borrows
/// all that the call did, whose plans, positions, slots and scales must not change meanwhile.
class PreparedCall {
 public:
  /// Refuses to run.
  ROPEKIT_INLINE PreparedCall() noexcept = default;

  /// Does one thread's share of the tokens, or all of them. Any thread may, any number of times.
  /// Errors: a bad part; a PreparedCall that `prepare` did not make.
  ROPEKIT_INLINE Status run(Part part = {}) const noexcept {
    if (runner_ == nullptr) {
      return detail::argument_error("the call is empty; create it with prepare");
    }
    ROPEKIT_TRY(detail::check_part(part));
    detail::Call call(angles_);
    for (int i = 0; i < count_; ++i) call.add(tensors_[i]);
    runner_(call, part);
    return {};
  }

 private:
  friend PreparedCall detail::prepared(const detail::Call& checked, detail::Runner runner) noexcept;

  detail::AngleSource angles_{};
  detail::TensorArgs tensors_[max_tensors]{};
  int count_ = 0;
  detail::Runner runner_ = nullptr;
};

ROPEKIT_INLINE PreparedCall detail::prepared(const Call& checked, Runner runner) noexcept {
  PreparedCall call;
  call.angles_ = checked.angles;
  for (; call.count_ < checked.count; ++call.count_) {
    call.tensors_[call.count_] = *checked.tensors[call.count_];
  }
  call.runner_ = runner;
  return call;
}

}  // namespace ropekit
