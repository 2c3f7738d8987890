// Turns a checked Call into a kernel's parameter: picks its path, and deals its heads out to warps.
#pragma once

#include <cstdint>

#include "ropekit/cuda/check_launch.cuh"
#include "ropekit/cuda/head.cuh"

namespace ropekit::detail::gpu::inline ROPEKIT_ISA {

inline int divide_up(std::int64_t a, int b) { return static_cast<int>((a + b - 1) / b); }

// The stride of a dim of size 1 may be anything, and a lane past the last head would multiply it.
inline Layout without_idle_strides(Layout layout) {
  if (layout.batch == 1) layout.batch_stride = 0;
  if (layout.tokens == 1) layout.token_stride = 0;
  if (layout.heads == 1) layout.head_stride = 0;
  return layout;
}

inline bool has_aligned_runs(const void* data, const Layout& layout, DType type, int run) {
  const Layout used = without_idle_strides(layout);
  return is_multiple(data, min(run * size_of(type), 16)) &&
         (used.batch_stride | used.token_stride | used.head_stride) % run == 0;
}

// The pieces of a head. Dims outside the window need none if they stay where and what they are.
inline Deal pieces_of(const TensorArgs& tensor, const HeadWindow& window, int run) {
  const bool has_rest = has_factors(tensor) || (tensor.has_output && !writes_its_input(tensor));
  return {.first_warp = 0,
          .warps = 0,
          .lane_bits = 0,
          .window_pieces = window.width / (2 * run),
          .outside_pieces = has_rest ? divide_up(window.head_dim - window.width, 2 * run) : 0};
}

// The leanest path that can do a tensor.
inline Path path_of(const TensorArgs& tensor, const RotaryArgs& planned) {
  const HeadWindow window = window_for(tensor, planned);
  const int run = run_length(Path::lean, tensor.in_type);
  const bool is_aligned =
      (window.head_dim | window.offset | window.width / 2) % run == 0 &&
      has_aligned_runs(tensor.in, tensor.in_layout, tensor.in_type, run) &&
      (!tensor.has_output ||
       has_aligned_runs(tensor.out.data, tensor.out.layout, tensor.out_type, run)) &&
      (!tensor.has_norm || is_multiple(tensor.norm.weight, 16));
  if (!is_aligned) return Path::unaligned;
  const Deal deal = pieces_of(tensor, window, run);
  const bool has_other_norm =
      tensor.has_norm && (tensor.norm.whole_projection || tensor.norm.after_rotation);
  return has_other_norm || tensor.has_query_scale ||
                 deal.window_pieces + deal.outside_pieces > warp_size
             ? Path::general
             : Path::lean;
}

inline Path path_of(const Call& call) {
  Path path = call.angles.positions.is_fractional ? Path::general : Path::lean;
  for (int i = 0; i < call.count; ++i) {
    path = max(path, path_of(*call.tensors[i], call.angles.rotary));
  }
  return path;
}

// Up to `max_rounds` of heads share one warp's angles, as far as the tensor then keeps this many
// warps, which is twice what an H100 holds at once.
inline constexpr std::int64_t plenty_of_warps = 16'384;
inline constexpr std::int64_t max_rounds = 4;
// Past this, a warp takes any number of rounds, which keeps the grid within its limit.
inline constexpr int max_tensor_warps = 1024;

inline Deal deal_of(const TensorArgs& tensor, const HeadWindow& window, Path path,
                    int first_free_warp) {
  Deal deal = pieces_of(tensor, window, run_length(path, tensor.in_type));
  const int pieces = deal.window_pieces + deal.outside_pieces;
  const int lanes = min(max(pieces, tensor.has_norm ? lanes_per_sum : 1), warp_size);
  while (1 << deal.lane_bits < lanes) ++deal.lane_bits;
  deal.first_warp = first_free_warp;
  const Layout& layout = tensor.in_layout;
  if (layout.heads == 0) return deal;
  if (tensor.has_norm && tensor.norm.whole_projection) {
    deal.first_warp = divide_up(first_free_warp, max_block_warps) * max_block_warps;
    deal.warps = max_block_warps;
    return deal;
  }
  // A tensor with nothing to do keeps a warp, so that its tokens are still checked.
  const int rounds = pieces == 0 ? 1 : divide_up(layout.heads << deal.lane_bits, warp_size);
  const std::int64_t each =
      min(layout.batch * layout.tokens * rounds / plenty_of_warps, max_rounds);
  deal.warps = min(divide_up(rounds, max(static_cast<int>(each), 1)), max_tensor_warps);
  return deal;
}

inline DeviceTensor device_tensor(const TensorArgs& args, const RotaryArgs& planned, Path path,
                                  int first_free_warp) {
  const HeadWindow window = window_for(args, planned);
  const OutputArgs out =
      args.has_output ? args.out : OutputArgs{const_cast<void*>(args.in), args.in_layout};
  return {.in = static_cast<const char*>(args.in),
          .in_layout = without_idle_strides(args.in_layout),
          .out = out,
          .norm = args.has_norm ? args.norm : NormArgs{},
          .slots = args.has_slots ? args.slots : SlotArgs{},
          .query_scale = args.has_query_scale ? args.layer.query_scale : QueryScale{},
          .page_size = FastDivisor(out.layout.tokens),
          .capacity = static_cast<std::uint32_t>(out.layout.batch * out.layout.tokens),
          .deal = deal_of(args, window, path, first_free_warp),
          .rotary_offset = window.offset,
          .pairs = window.width / 2,
          .has_norm = args.has_norm,
          .has_query_scale = args.has_query_scale,
          .has_slots = args.has_slots};
}

inline DeviceCall device_call(const cuda::Launch& launch, const Call& call) {
  const AngleSource& source = call.angles;
  const Integers indices = plan_indices_of(source);
  const int pairs = source.rotary.width / 2;
  const int angle_floats = divide_up(pairs, 4) * 4;
  return {.positions = source.positions,
          .id_strides = id_strides(source.positions, call.shape().tokens),
          .plan_indices = indices,
          .refusals = launch.refusals,
          .tokens = FastDivisor(call.shape().tokens),
          .plan_count = static_cast<int>(source.plan_count),
          .pairs = pairs,
          .warp_floats = 2 * angle_floats,
          .angle_floats = angle_floats,
          .index_by_token = indices.size() != count_sequences(source.positions, call.shape().batch),
          .adjacent = source.rotary.pairing == Pairing::adjacent,
          .has_query_scale = false,
          .dependent_launch = launch.dependent_launch};
}

// Fills in all of a parameter but its plans, and returns the shape of its launch. The call must
// have a token. The grid is empty if it has no head.
inline cudaLaunchConfig_t lay_out(const cuda::Launch& launch, const Call& call, Path path,
                                  DeviceCall& device, DeviceTensor* tensors) {
  device = device_call(launch, call);
  int warps = 0;
  int staged = 0;
  bool has_projection = false;
  for (int i = 0; i < call.count; ++i) {
    const DeviceTensor& tensor = tensors[i] =
        device_tensor(*call.tensors[i], call.angles.rotary, path, warps);
    warps = tensor.deal.first_warp + tensor.deal.warps;
    if (tensor.has_norm) {
      staged = max(staged, staged_floats(tensor) * (warp_size >> tensor.deal.lane_bits));
    }
    has_projection = has_projection || tensor.norm.whole_projection;
    device.has_query_scale = device.has_query_scale || tensor.has_query_scale;
  }
  device.warp_floats += staged;
  const int blocks = divide_up(warps, max_block_warps);
  const int block_warps = has_projection ? max_block_warps : divide_up(warps, max(blocks, 1));
  const int floats = block_warps * device.warp_floats + (has_projection ? max_projection_heads : 0);

  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(call.shape().batch * call.shape().tokens),
                        static_cast<unsigned>(blocks));
  config.blockDim = dim3(static_cast<unsigned>(block_warps * warp_size));
  config.dynamicSmemBytes = sizeof(float) * static_cast<unsigned>(floats);
  config.stream = launch.stream;
  return config;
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

}  // namespace ropekit::detail::gpu::inline ROPEKIT_ISA
