// The entry points of the CUDA kernel, and the way from a Call to a launch. Nothing here reads
// device memory, allocates or waits.
#pragma once

#include <cstdint>

#include "ropekit/cuda/grid.cuh"
#include "ropekit/cuda/kernel.cuh"

namespace ropekit::detail::gpu::inline ROPEKIT_ISA {

template <class Parameter>
Status queue(void (*kernel)(Parameter), const Parameter& params, cudaLaunchConfig_t config,
             bool dependent_launch) {
  cudaLaunchAttribute early{};
  if (dependent_launch) {
    // Code for an older GPU has no wait in it, and a newer one may still be given that code.
    cudaFuncAttributes compiled{};
    ROPEKIT_TRY(device_status(cudaFuncGetAttributes(&compiled, kernel)));
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    config.attrs = &early;
    config.numAttrs = compiled.ptxVersion >= 90 ? 1 : 0;
  }
  return device_status(cudaLaunchKernelEx(&config, kernel, params));
}

template <StaticTensor T>
using DeviceTensorOf =
    StaticDeviceTensor<T.in, T.out, T.target == Target::in_place, T.normed, T.rotates>;

template <Path P, class Pool, StaticTensor... T>
Status launch_path(const cuda::Launch& launch, const Call& call) {
  Params<Pool, sizeof...(T)> params{};
  const cudaLaunchConfig_t config = lay_out(launch, call, P, params.call, params.tensors);
  if (config.gridDim.y == 0) return {};
  fill_pool(call.angles, params.plans);
  return queue(rotate_heads<P, Pool, DeviceTensorOf<T>...>, params, config,
               launch.dependent_launch);
}

// Whether the tensors that have a norm are just those that a lean kernel for `T` gives one.
template <StaticTensor... T>
bool has_norms_of(const Call& call) {
  int i = 0;
  return ((call.tensors[i++]->has_norm == T.normed) && ...);
}

template <class Pool, StaticTensor... T>
Status launch_call(const cuda::Launch& launch, const Call& call) {
  ROPEKIT_TRY(check_launch(launch, call));
  if (call.shape().batch * call.shape().tokens == 0) return {};
  const Path path = path_of(call);
  if (path == Path::unaligned) return launch_path<Path::unaligned, Pool, T...>(launch, call);
  // So many plans are too rare to repay the time that more kernels take to compile.
  if constexpr (Pool::most_pairs <= max_pairs) {
    if (path == Path::lean && has_norms_of<T...>(call)) {
      return launch_path<Path::lean, Pool, T...>(launch, call);
    }
    if (path == Path::lean && has_norms_of<without_layer(T)...>(call)) {
      return launch_path<Path::lean, Pool, without_layer(T)...>(launch, call);
    }
  }
  return launch_path<Path::general, Pool, T...>(launch, call);
}

template <class Pool, StaticTensor... Tensors>
Status launch_operands(const cuda::Launch& launch, const AngleSource& source,
                       const Operand<Tensors>&... operands) {
  return launch_call<Pool, Tensors...>(launch, call_of(source, operands...));
}

// Takes the smaller pool if the plans fit it.
template <class... Operands>
Status launch_any(const cuda::Launch& launch, const AngleSource& source,
                  const Operands&... operands) {
  const bool is_small = source.plan_count <= SmallPool::most_plans &&
                        source.plan_count * (source.rotary.width / 2) <= SmallPool::most_pairs;
  return is_small ? launch_operands<SmallPool>(launch, source, operands...)
                  : launch_operands<LargePool>(launch, source, operands...);
}

// Plans of about one size share their kernels.
template <int Pairs>
using PoolFor = PlanPool<Pairs <= 64    ? 64
                         : Pairs <= 256 ? 256
                                        : max_pairs,
                         1>;

}  // namespace ropekit::detail::gpu::inline ROPEKIT_ISA

namespace ropekit::cuda::inline ROPEKIT_ISA {

/// Queues ropekit::apply on a stream, with the bits of the CPU's FMA targets. Plans are in host
/// memory, and are copied at once; tensors, lists, weights and scales are in device memory, and are
/// read when the kernel runs. It never allocates or waits, so a graph can capture it.
/// Errors: the shapes that apply refuses; `unsupported` for transformers numerics, a Rotation or a
/// Table; positions from a number on the host while a graph is captured, without the launch's
/// `fixed_positions`; `device` if the launch fails. Bad values in device memory set a Refusal
/// instead, and a slot that is used twice is not detected.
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

/// With a constexpr plan, which is checked at compile time, and which travels in fewer bytes.
template <const Plan& P, Rotatable... X>
Status apply(const Launch& launch, const Positions& positions, const X&... tensors) noexcept {
  namespace gpu = detail::gpu;
  static_assert(gpu::check_plan(P), "CUDA needs a plan from make_plan, with exact numerics");
  detail::AngleSource source = detail::source_of(P, positions);
  source.has_checked_plan = true;
  return gpu::launch_operands<gpu::PoolFor<P.rotary_dim / 2>>(launch, source,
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
