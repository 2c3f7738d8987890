#pragma once

#include <cstddef>

#include "ropekit/kernels/operand.hpp"
#include "ropekit/kernels/window.hpp"

namespace ropekit::detail {

// What one call of the loop body works on: some heads of one token.
struct Heads {
  static constexpr int most = 64;  // so that they are still in cache after their norm has read them

  const Task& task;
  const Window& window;
  std::int64_t ahead{};            // elements from a head to input that will be needed soon, or 0
  std::int64_t in_at{}, out_at{};  // of the first head, in elements
  int count{};
  const float* table{};  // the token's row of cos and sin
};

// Steps through those heads.
template <DType In, DType Out>
struct HeadCursor {
  const char* in;
  char* out;
  std::uint64_t in_step, out_step;  // unsigned, since the stride of a lone head may be anything

  ROPEKIT_INLINE explicit HeadCursor(const Heads& heads) {
    const Task& task = heads.task;
    const void* target = task.has_output ? task.out : task.in;
    const Layout& to = task.has_output ? task.out_layout : task.in_layout;
    in = static_cast<const char*>(task.in) + heads.in_at * size_of(In);
    out = static_cast<char*>(const_cast<void*>(target)) + heads.out_at * size_of(Out);
    in_step = static_cast<std::uint64_t>(task.in_layout.head_stride) * size_of(In);
    out_step = static_cast<std::uint64_t>(to.head_stride) * size_of(Out);
  }

  // `at` may lie outside the tensor, which is harmless.
  ROPEKIT_INLINE void prefetch(std::int64_t at) const {
    __builtin_prefetch(reinterpret_cast<const char*>(reinterpret_cast<std::uintptr_t>(in) +
                                                     static_cast<std::uint64_t>(at * size_of(In))));
  }

  ROPEKIT_INLINE void next() {
    in = reinterpret_cast<const char*>(reinterpret_cast<std::uintptr_t>(in) + in_step);
    out = reinterpret_cast<char*>(reinterpret_cast<std::uintptr_t>(out) + out_step);
  }
};

using HeadsKernel = void (*)(const Heads&);

}  // namespace ropekit::detail
