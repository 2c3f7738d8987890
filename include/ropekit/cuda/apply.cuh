#pragma once

#include <type_traits>

#include "ropekit/cuda/launch.cuh"

namespace ropekit::cuda::inline ROPEKIT_ISA {

/// Queues ropekit::apply on a stream, with the bits of the CPU's FMA targets. Plans are in host
/// memory, and are copied at once; tensors, lists, weights and scales are in device memory, and are
/// read when the kernel runs. It never allocates or waits, so a graph can capture it.
/// Errors: the shapes that apply refuses; `unsupported` for transformers numerics, a Rotation or a
/// Table; `device` if the launch fails. Bad values in device memory set a Refusal instead, and a
/// slot that is used twice is not detected.
template <Rotatable... X>
Status apply(const Launch& launch, const Angles& angles, const X&... tensors) noexcept {
  return detail::gpu::launch_any(launch, detail::source_of(angles), detail::operand_of(tensors)...);
}

/// Short for apply(launch, {plan, positions}, ...).
template <Rotatable... X>
Status apply(const Launch& launch, const Plan& plan, const Positions& positions,
             const X&... tensors) noexcept {
  return detail::gpu::launch_any(launch, detail::source_of(plan, positions),
                                 detail::operand_of(tensors)...);
}

/// With a constexpr plan, which is checked at compile time, and for which one kernel is compiled.
template <const Plan& P, Rotatable... X>
Status apply(const Launch& launch, const Positions& positions, const X&... tensors) noexcept {
  namespace gpu = detail::gpu;
  static_assert(gpu::check_plan(P), "CUDA needs a plan from make_plan, with exact numerics");
  using Pool = std::conditional_t<P.rotary_dim <= 2 * gpu::SmallPool::most_pairs, gpu::SmallPool,
                                  gpu::LargePool>;
  return gpu::launch_operands<Pool>(launch, detail::source_of(P, positions),
                                    detail::operand_of(tensors)...);
}

/// As ropekit::shift, by one delta or by a list in device memory.
template <CachedKeys K>
Status shift(const Launch& launch, const Plan& plan, std::int64_t delta, const K& keys) noexcept {
  return detail::gpu::launch_any(launch, detail::shift_source(plan, detail::constant_rule(delta)),
                                 detail::operand_of(keys));
}

template <CachedKeys K>
Status shift(const Launch& launch, const Plan& plan, Integers deltas, const K& keys) noexcept {
  return detail::gpu::launch_any(launch, detail::shift_source(plan, Positions::ids(deltas).rule()),
                                 detail::operand_of(keys));
}

}  // namespace ropekit::cuda::inline ROPEKIT_ISA
