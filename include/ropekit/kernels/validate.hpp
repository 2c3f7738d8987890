// Everything that is checked about a call's tensors before the first byte is written.
#pragma once

#include <cstdint>

#include "ropekit/core/region.hpp"
#include "ropekit/kernels/operand.hpp"
#include "ropekit/kernels/slots.hpp"
#include "ropekit/kernels/window.hpp"
#include "ropekit/plan/inverse.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

struct Footprint {
  const char* name;
  Region in, out;
};

ROPEKIT_INLINE bool is_in_place(const Task& task) {
  const Layout& a = task.in_layout;
  const Layout& b = task.out_layout;
  // The stride of a dim of size 1 is never used.
  return task.in == task.out && task.in_type == task.out_type && !task.has_slots &&
         a.batch == b.batch && a.tokens == b.tokens && a.heads == b.heads &&
         a.head_dim == b.head_dim && (a.batch == 1 || a.batch_stride == b.batch_stride) &&
         (a.tokens == 1 || a.token_stride == b.token_stride) &&
         (a.heads == 1 || a.head_stride == b.head_stride);
}

inline Status check_norm(const char* name, const Task& task, const Window& window) {
  const RmsNorm& norm = task.norm;
  ROPEKIT_TRY(require_exact("a fused norm", window.numerics));
  if (norm.weight == nullptr) return argument_error("the norm of {} has null weights", name);
  if (norm.size != task.in_layout.head_dim) {
    return argument_error("the norm of {} has {} weights; it needs head_dim, {}", name, norm.size,
                          task.in_layout.head_dim);
  }
  if (!is_within(norm.epsilon, 1e-30, 1e30)) {
    return argument_error("the norm of {} has epsilon {}; it must be from 1e-30 to 1e30", name,
                          static_cast<double>(norm.epsilon));
  }
  return {};
}

inline Status check_output(const Task& task, Footprint& footprint) {
  const Layout& in = task.in_layout;
  const Layout& out = task.out_layout;
  ROPEKIT_TRY(measure(task.has_slots ? "the cache" : "the output", task.out, out,
                      size_of(task.out_type), footprint.out));
  const bool same_tokens = in.batch == out.batch && in.tokens == out.tokens;
  if (in.heads != out.heads || in.head_dim != out.head_dim || !(same_tokens || task.has_slots)) {
    return argument_error("{} has shape [{}, {}, {}, {}], but its output has [{}, {}, {}, {}]",
                          footprint.name, in.batch, in.tokens, in.heads, in.head_dim, out.batch,
                          out.tokens, out.heads, out.head_dim);
  }
  if (overlap(footprint.in, footprint.out)) {
    return argument_error("{} and its output overlap; they must be the same view or apart",
                          footprint.name);
  }
  if (!task.has_slots) return {};
  return check_slots(task.slots, in.batch * in.tokens, out.batch * out.tokens);
}

ROPEKIT_INLINE Status check_task(const Task& task, const Window& window, Footprint& footprint) {
  const char* name = footprint.name;
  const std::int64_t head_dim = task.in_layout.head_dim;
  ROPEKIT_TRY(measure(name, task.in, task.in_layout, size_of(task.in_type), footprint.in));
  if (window.width == 0 && (head_dim < 1 || head_dim > max_head_dim)) {
    return argument_error("{} has head_dim {}; it must be from 1 to {}", name, head_dim,
                          max_head_dim);
  }
  if (window.width != 0 && head_dim != window.head_dim) {
    return argument_error("{} has head_dim {}; the plan has {}", name, head_dim, window.head_dim);
  }
  footprint.out = footprint.in;
  if (!is_in_place(task)) ROPEKIT_TRY(check_output(task, footprint));
  if (overlaps_itself(footprint.out)) {
    const Layout& out = task.out_layout;
    return argument_error("with strides [{}, {}, {}], the heads written for {} overlap each other",
                          out.batch_stride, out.token_stride, out.head_stride, name);
  }
  if (task.has_norm) ROPEKIT_TRY(check_norm(name, task, window));
  return {};
}

// `angles.is_in(region)` says whether the positions or tables of the call lie in that region.
template <int Count, class Angles>
ROPEKIT_INLINE Status check_tasks(const Task* const (&tasks)[Count], const Window& window,
                                  Angles& angles) {
  Footprint footprints[Count];
  for (int i = 0; i < Count; ++i) {
    footprints[i].name = Count == 1 ? "the tensor" : i == 0 ? "q" : "k";
    ROPEKIT_TRY(check_task(*tasks[i], window, footprints[i]));
  }
  const Layout& first = tasks[0]->in_layout;
  if constexpr (Count == 2) {
    const Layout& second = tasks[1]->in_layout;
    if (first.batch != second.batch || first.tokens != second.tokens) {
      return argument_error("q has a batch of {} with {} tokens, but k has {} with {}", first.batch,
                            first.tokens, second.batch, second.tokens);
    }
    const auto& [q, k] = footprints;
    if (overlap(q.out, k.out) || (q.in.layout != q.out.layout && overlap(q.in, k.out)) ||
        (k.in.layout != k.out.layout && overlap(k.in, q.out))) {
      return argument_error("q and k overlap: one would be written over the other");
    }
  }
  ROPEKIT_TRY(angles.check(first.batch, first.tokens));
  // A list that changed under the kernel could send it out of bounds.
  for (const Footprint& written : footprints) {
    bool clash = angles.is_in(written.out);
    for (const Task* task : tasks) {
      clash = clash || (task->has_slots && overlap(written.out, task->slots)) ||
              (task->has_norm && overlap(written.out, task->norm.weight, task->norm.size, 4));
    }
    if (clash) {
      return argument_error("the output of {} overlaps the call's positions, table, slots or norm",
                            written.name);
    }
  }
  return {};
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
