// What the host can check of a call for a GPU, beyond the shapes that every back end checks.
#pragma once

#include <cstdint>

#include "ropekit/call/check_shapes.hpp"
#include "ropekit/cuda/params.cuh"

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

// What the kernel's 32-bit arithmetic and its loads ask for.
inline Status check_tensor_limits(const char* name, const TensorArgs& tensor) {
  const Layout& in = tensor.in_layout;
  const Layout& out = tensor.has_output ? tensor.out.layout : in;
  if (in.batch * in.tokens > max_position || out.batch * out.tokens > max_position ||
      in.heads > 1 << 19) {
    return unsupported(
        "{} is too large for CUDA, which takes under 2^31 tokens or slots and 2^19 heads", name);
  }
  if (tensor.has_norm && tensor.norm.whole_projection && in.heads > max_projection_heads) {
    return unsupported("{} has {} heads; with a norm over the whole projection CUDA takes {}", name,
                       in.heads, max_projection_heads);
  }
  ROPEKIT_TRY(check_aligned("data", name, tensor.in, size_of(tensor.in_type)));
  if (tensor.has_output) {
    ROPEKIT_TRY(check_aligned("output", name, tensor.out.data, size_of(tensor.out_type)));
    ROPEKIT_TRY(check_aligned("list of scales", name, tensor.out.scales.data, 4));
  }
  if (tensor.has_slots) {
    const Integers& slots = tensor.slots.list;
    ROPEKIT_TRY(check_aligned("list of slots", name, slots.data(), slots.element_size()));
  }
  if (!tensor.has_norm) return {};
  return check_aligned("norm", name, tensor.norm.weight, size_of(tensor.norm.weight_type));
}

inline Status device_status(cudaError_t error) {
  if (error == cudaSuccess) return {};
  return make_error(ErrorCode::device, "the launch failed: {}", cudaGetErrorString(error));
}

// Names the number on the host that places the tokens, or returns null if lists alone do.
inline const char* host_number_of(const PositionRule& rule) {
  using Kind = PositionRule::Kind;
  if (rule.kind == Kind::start) return "Positions::start";
  if (rule.kind == Kind::constant) return "the delta";
  return rule.kind == Kind::left_padded || rule.first_column != 0 ? "first_column" : nullptr;
}

inline Status check_capture(const cuda::Launch& launch, const PositionRule& rule) {
  const char* const number = host_number_of(rule);
  if (number == nullptr || launch.fixed_positions) return {};
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  ROPEKIT_TRY(device_status(cudaStreamIsCapturing(launch.stream, &capture)));
  if (capture == cudaStreamCaptureStatusNone) return {};
  return argument_error(
      "a graph is being captured, and would repeat {} at every replay; give a list in device "
      "memory, or set the launch's fixed_positions if that is meant",
      number);
}

inline Integers plan_indices_of(const AngleSource& source) {
  return source.kind == AngleSource::Kind::plan_by_sequence ? source.plan_indices : Integers{};
}

inline Status check_launch(const cuda::Launch& launch, const Call& call) {
  const AngleSource& source = call.angles;
  if (launch.refusals == nullptr) {
    return argument_error(
        "the launch has no word for refusals, without which a bad position or slot would pass "
        "unseen; point `refusals` to an unsigned in device memory");
  }
  ROPEKIT_TRY(check_aligned("word", "refusals", launch.refusals, sizeof(unsigned)));
  // Here that flag marks a constexpr plan, which has passed gpu::check_plan at compile time.
  if (!source.has_checked_plan) ROPEKIT_TRY(check_source(source));
  ROPEKIT_TRY(check_shapes<StaticCall{}>(source.kind, call));
  const Integers lists[] = {source.positions.list, source.positions.starts,
                            plan_indices_of(source)};
  for (const Integers& list : lists) {
    ROPEKIT_TRY(
        check_aligned("list", "positions or plan indices", list.data(), list.element_size()));
  }
  for (int i = 0; i < call.count; ++i) {
    ROPEKIT_TRY(check_tensor_limits(name_of(call, i), *call.tensors[i]));
  }
  return check_capture(launch, source.positions);
}

}  // namespace ropekit::detail::gpu::inline ROPEKIT_ISA
