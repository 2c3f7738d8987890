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
  Region in, output;
  const Region* out;  // one of those two
};

ROPEKIT_INLINE bool writes_its_input(const Task& task) {
  const Layout& a = task.in_layout;
  const Layout& b = task.out_layout;
  // The stride of a dim of size 1 is never used.
  return task.in == task.out && task.in_type == task.out_type && !task.has_slots &&
         (a.batch == 1 || a.batch_stride == b.batch_stride) &&
         (a.tokens == 1 || a.token_stride == b.token_stride) &&
         (a.heads == 1 || a.head_stride == b.head_stride);
}

[[gnu::noinline]] inline Status check_norm(const char* name, const Task& task,
                                           const Window& window) {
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

[[gnu::noinline]] inline Status check_output(const char* name, const Task& task,
                                             Footprint& footprint) {
  const Layout& in = task.in_layout;
  const Layout& out = task.out_layout;
  ROPEKIT_TRY(measure(task.has_slots ? "the cache" : "the output", task.out, out,
                      size_of(task.out_type), footprint.output));
  const bool same_tokens = in.batch == out.batch && in.tokens == out.tokens;
  if (in.heads != out.heads || in.head_dim != out.head_dim || !(same_tokens || task.has_slots)) {
    return argument_error("{} has shape [{}, {}, {}, {}], but its output has [{}, {}, {}, {}]",
                          name, in.batch, in.tokens, in.heads, in.head_dim, out.batch, out.tokens,
                          out.heads, out.head_dim);
  }
  if (!writes_its_input(task) && overlap(footprint.in, footprint.output)) {
    return argument_error("{} and its output overlap; they must be the same view or apart", name);
  }
  if (!task.has_slots) return {};
  return check_slots(task.slots, in.batch * in.tokens, out.batch * out.tokens);
}

ROPEKIT_INLINE Status check_task(const char* name, const Task& task, const Window& window,
                                 Footprint& footprint) {
  const std::int64_t head_dim = task.in_layout.head_dim;
  ROPEKIT_TRY(measure(name, task.in, task.in_layout, size_of(task.in_type), footprint.in));
  if (window.width == 0 && (head_dim < 1 || head_dim > max_head_dim)) {
    return argument_error("{} has head_dim {}; it must be from 1 to {}", name, head_dim,
                          max_head_dim);
  }
  if (window.width != 0 && head_dim != window.head_dim) {
    return argument_error("{} has head_dim {}; the plan has {}", name, head_dim, window.head_dim);
  }
  if (task.has_output) ROPEKIT_TRY(check_output(name, task, footprint));
  footprint.out = task.has_output ? &footprint.output : &footprint.in;
  if (overlaps_itself(*footprint.out)) {
    const Layout& out = *footprint.out->layout;
    return argument_error("with strides [{}, {}, {}], the heads written for {} overlap each other",
                          out.batch_stride, out.token_stride, out.head_stride, name);
  }
  if (task.has_norm) ROPEKIT_TRY(check_norm(name, task, window));
  return {};
}

ROPEKIT_INLINE Status check_pair(const Footprint& q, const Footprint& k) {
  const Layout& a = *q.in.layout;
  const Layout& b = *k.in.layout;
  if (a.batch != b.batch || a.tokens != b.tokens) {
    return argument_error("q has a batch of {} with {} tokens, but k has {} with {}", a.batch,
                          a.tokens, b.batch, b.tokens);
  }
  if (overlap(*q.out, *k.out) || (q.out != &q.in && overlap(q.in, *k.out)) ||
      (k.out != &k.in && overlap(k.in, *q.out))) {
    return argument_error("q and k overlap: one would be written over the other");
  }
  return {};
}

ROPEKIT_INLINE bool reads_from(const Region& region, const Task& task) {
  return (task.has_slots && overlap(region, task.slots)) ||
         (task.has_norm && overlap(region, task.norm.weight, task.norm.size, 4));
}

// `k` may be null. `angles.is_in(region)` says whether the positions or tables lie in a region.
template <class Angles>
ROPEKIT_INLINE Status check_tasks(const Task& q, const Task* k, const Window& window,
                                  Angles& angles) {
  Footprint of_q;
  Footprint of_k;
  ROPEKIT_TRY(check_task(k == nullptr ? "the tensor" : "q", q, window, of_q));
  if (k != nullptr) {
    ROPEKIT_TRY(check_task("k", *k, window, of_k));
    ROPEKIT_TRY(check_pair(of_q, of_k));
  }
  ROPEKIT_TRY(angles.check(q.in_layout.batch, q.in_layout.tokens));
  // A list that changed under the kernel could send it out of bounds.
  const auto is_read = [&](const Region& written) ROPEKIT_INLINE_LAMBDA {
    return angles.is_in(written) || reads_from(written, q) ||
           (k != nullptr && reads_from(written, *k));
  };
  if (is_read(*of_q.out) || (k != nullptr && is_read(*of_k.out))) {
    return argument_error("an output overlaps the call's positions, table, slots or norm weights");
  }
  return {};
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
