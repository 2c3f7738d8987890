// The entry points of the CUDA kernel, and the way from a Call to a launch. Nothing here reads
// device memory, allocates or waits.
#pragma once

#include <cstdint>
#include <type_traits>

#include "ropekit/call/check_shapes.hpp"
#include "ropekit/cuda/kernel.cuh"

namespace ropekit::detail::gpu::inline ROPEKIT_ISA {

template <class... Values>
Error unsupported(const char* format, Values... values) {
  return make_error(ErrorCode::unsupported, format, values...);
}

inline Status check_source(const AngleSource& source) {
  using Kind = AngleSource::Kind;
  if (source.kind == Kind::stored || source.kind == Kind::table) {
    return unsupported("CUDA takes no Rotation or Table; give it the plan and the positions");
  }
  if (source.plan_count > cuda::max_plans ||
      source.plan_count * (source.rotary.width / 2) > cuda::max_total_pairs) {
    return unsupported("there are {} plans of {} pairs; CUDA takes {} plans, and {} pairs in all",
                       source.plan_count, source.rotary.width / 2, cuda::max_plans,
                       cuda::max_total_pairs);
  }
  for (std::int64_t i = 0; i < source.plan_count; ++i) {
    if (!rotate_alike(source.plans[i], source.plans[0])) return plans_differ(i);
    ROPEKIT_TRY(check_plan(source.plans[i]));
  }
  return {};
}

inline bool is_multiple(const void* data, int bytes) {
  return reinterpret_cast<std::uintptr_t>(data) % static_cast<unsigned>(max(bytes, 1)) == 0;
}

inline Status check_aligned(const char* what, const char* name, const void* data, int bytes) {
  if (is_multiple(data, bytes)) return {};
  return argument_error("the {} of {} is not aligned to its {} bytes, as a GPU needs", what, name,
                        bytes);
}

// What the kernel's 32-bit arithmetic and its loads ask for, beyond check_shapes.
inline Status check_tensor_limits(const char* name, const DeviceTensor& tensor,
                                  const TensorArgs& args) {
  const Layout& in = tensor.in_layout;
  const Layout& out = tensor.out.layout;
  if (in.batch * in.tokens > max_position || out.batch * out.tokens > max_position ||
      in.heads > 1 << 19) {
    return unsupported(
        "{} is too large for CUDA, which takes under 2^31 tokens or slots and 2^19 heads", name);
  }
  if (tensor.has_norm && tensor.norm.whole_projection && in.heads > max_projection_heads) {
    return unsupported("{} has {} heads; with a norm over the whole projection CUDA takes {}", name,
                       in.heads, max_projection_heads);
  }
  ROPEKIT_TRY(check_aligned("data", name, tensor.in, size_of(args.in_type)));
  ROPEKIT_TRY(check_aligned("output", name, tensor.out.data, size_of(args.out_type)));
  ROPEKIT_TRY(
      check_aligned("list of slots", name, tensor.slots.data(), tensor.slots.element_size()));
  ROPEKIT_TRY(check_aligned("list of scales", name, tensor.out.scales.data, 4));
  return check_aligned("norm", name, tensor.norm.weight, size_of(tensor.norm.weight_type));
}

inline bool allows_wide(const void* data, const Layout& layout, DType type) {
  const auto steps_wide = [](std::int64_t size, std::int64_t stride) {
    return size == 1 || stride % wide == 0;
  };
  return is_multiple(data, min(wide * size_of(type), 16)) &&
         steps_wide(layout.batch, layout.batch_stride) &&
         steps_wide(layout.tokens, layout.token_stride) &&
         steps_wide(layout.heads, layout.head_stride);
}

inline DeviceTensor device_tensor(const TensorArgs& args, const RotaryArgs& planned) {
  const HeadWindow window = window_for(args, planned);
  DeviceTensor tensor{
      static_cast<const char*>(args.in),
      args.in_layout,
      args.has_output ? args.out : OutputArgs{const_cast<void*>(args.in), args.in_layout},
      args.has_norm ? args.norm : NormArgs{},
      args.has_slots ? args.slots.list : Integers{},
      args.has_query_scale ? args.layer.query_scale : QueryScale{},
      window.offset,
      window.width / 2,
      args.has_norm,
      args.has_query_scale,
      has_factors(args),
      args.has_slots,
      false};
  tensor.is_aligned = (window.head_dim | window.offset | tensor.pairs) % wide == 0 &&
                      allows_wide(tensor.in, tensor.in_layout, args.in_type) &&
                      allows_wide(tensor.out.data, tensor.out.layout, args.out_type) &&
                      is_multiple(tensor.norm.weight, 16);
  return tensor;
}

template <class Pool>
void fill_pool(const AngleSource& source, Pool& pool) {
  const bool is_shift = source.kind == AngleSource::Kind::shift;
  for (int i = 0; i < source.plan_count; ++i) {
    const Plan& plan = source.plans[i];
    copy_pairs(plan, i * (plan.rotary_dim / 2), pool.all);
    pool.gain[i] = is_shift ? 1 : static_cast<float>(plan.gain);
    const std::int64_t length =
        is_shift ? max_sequence_length : min(plan.max_length, max_sequence_length);
    pool.last_position[i] = static_cast<std::int32_t>(max<std::int64_t>(length, 0) - 1);
  }
}

inline DeviceCall device_call(const Call& call, unsigned* refusals) {
  const AngleSource& source = call.angles;
  const bool has_indices = source.kind == AngleSource::Kind::plan_by_sequence;
  return {source.positions,
          has_indices ? source.plan_indices : Integers{},
          refusals,
          static_cast<std::uint32_t>(call.shape().tokens),
          static_cast<int>(source.plan_count),
          source.rotary.width / 2,
          has_indices &&
              source.plan_indices.size() != count_sequences(source.positions, call.shape().batch),
          source.rotary.pairing == Pairing::adjacent,
          false};
}

// Below this many tokens a GPU has idle multiprocessors, so each pass gets a block of its own.
inline constexpr std::int64_t few_tokens = 512;

template <class Pool, class... T>
Status launch_with(const cuda::Launch& launch, const Call& call) {
  if (launch.refusals == nullptr) return argument_error("the launch has no word for refusals");
  ROPEKIT_TRY(check_source(call.angles));
  ROPEKIT_TRY(check_shapes<StaticCall{}>(call.angles.kind, call));
  Params<Pool, sizeof...(T)> params{};
  params.call = device_call(call, launch.refusals);
  const Integers lists[] = {params.call.positions.list, params.call.positions.starts,
                            params.call.plan_indices};
  for (const Integers& list : lists) {
    ROPEKIT_TRY(
        check_aligned("list", "positions or plan indices", list.data(), list.element_size()));
  }
  fill_pool(call.angles, params.plans);

  std::int64_t passes = 0;
  bool needs_one_block = false;
  for (int i = 0; i < call.count; ++i) {
    const DeviceTensor& tensor = params.tensors[i] =
        device_tensor(*call.tensors[i], call.angles.rotary);
    ROPEKIT_TRY(check_tensor_limits(name_of(call, i), tensor, *call.tensors[i]));
    passes += (tensor.in_layout.heads + heads_per_pass - 1) / heads_per_pass;
    params.call.has_query_scale = params.call.has_query_scale || tensor.has_query_scale;
    needs_one_block = needs_one_block || tensor.norm.whole_projection;
  }
  const std::int64_t tokens = call.shape().batch * call.shape().tokens;
  if (tokens == 0 || passes == 0) return {};

  const std::int64_t blocks_per_token =
      tokens < few_tokens && !needs_one_block ? min<std::int64_t>(passes, 64) : 1;
  void* arguments[] = {&params};
  const cudaError_t error =
      cudaLaunchKernel(rotate_tokens<Pool, T...>,
                       dim3(static_cast<unsigned>(tokens), static_cast<unsigned>(blocks_per_token)),
                       dim3(block_threads), arguments, 0, launch.stream);
  if (error == cudaSuccess) return {};
  return make_error(ErrorCode::device, "the launch failed: {}", cudaGetErrorString(error));
}

template <class Pool, StaticTensor... Tensors>
Status launch_operands(const cuda::Launch& launch, const AngleSource& source,
                       const Operand<Tensors>&... operands) {
  return launch_with<Pool, Types<Tensors.in, Tensors.out, Tensors.in_layer>...>(
      launch, call_of(source, operands...));
}

// Takes the smaller pool if the plans fit it.
template <class... Operands>
Status launch_any(const cuda::Launch& launch, const AngleSource& source,
                  const Operands&... operands) {
  const bool is_small = source.kind != AngleSource::Kind::plan_by_sequence &&
                        source.rotary.width <= 2 * SmallPool::most_pairs;
  return is_small ? launch_operands<SmallPool>(launch, source, operands...)
                  : launch_operands<LargePool>(launch, source, operands...);
}

}  // namespace ropekit::detail::gpu::inline ROPEKIT_ISA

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
