// All that can be checked of a Call without reading its memory: sizes, windows and overlaps.
#pragma once

#include <cstdint>

#include "ropekit/call/call.hpp"
#include "ropekit/call/check_angles.hpp"
#include "ropekit/call/check_layer.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// The memory of one tensor.
struct Footprint {
  Region in, output, scales;
  const Region* written[2];  // `in` or `output`; then `scales`, or null if none is written
};

ROPEKIT_INLINE const char* name_of(const Call& call, int tensor) {
  if (call.count == 1) return "the tensor";
  return tensor == 0 ? "q" : tensor == 1 ? "k" : tensor == 2 ? "v" : "the fourth tensor";
}

ROPEKIT_INLINE bool writes_its_input(const TensorArgs& tensor) {
  const Layout& a = tensor.in_layout;
  const Layout& b = tensor.out.layout;
  // The stride of a dim of size 1 is never used.
  return tensor.in == tensor.out.data && tensor.in_type == tensor.out_type && !tensor.has_slots &&
         (a.batch == 1 || a.batch_stride == b.batch_stride) &&
         (a.tokens == 1 || a.token_stride == b.token_stride) &&
         (a.heads == 1 || a.head_stride == b.head_stride);
}

ROPEKIT_INLINE Status check_apart_from_itself(const char* name, const Region& written) {
  if (!overlaps_itself(written)) return {};
  const Layout& out = *written.layout;
  return argument_error("with strides [{}, {}, {}], the heads written for {} overlap each other",
                        out.batch_stride, out.token_stride, out.head_stride, name);
}

// Checks a tensor whose head_dim the plan does not fix, or differs from the plan's.
ROPEKIT_NOINLINE inline Status check_width(const char* name, const TensorArgs& tensor,
                                           const RotaryArgs& rotary) {
  const std::int64_t head_dim = tensor.in_layout.head_dim;
  if (rotary.width != 0 && tensor.rotary_dims == RotaryDims::as_planned) {
    return argument_error(
        "{} has head_dim {}; the plan has {}{}", name, head_dim, rotary.head_dim,
        rotary.offset == 0 ? "" : ". For a rotary key or a cached row, use windowed");
  }
  if (head_dim < 1 || head_dim > max_head_dim) {
    return argument_error("{} has head_dim {}; it must be from 1 to {}", name, head_dim,
                          max_head_dim);
  }
  const HeadWindow own = window_for(tensor, rotary);
  // In latent attention, the rotary dims end the head, and also a cached row of another width.
  const int last = own.head_dim - own.width;
  if (own.offset == rotary.offset && rotary.offset > 0 && own.width != 0 && own.offset < last &&
      rotary.offset + rotary.width == rotary.head_dim) {
    return argument_error(
        "{} has head_dim {}, but its offset of {} is the plan's, for heads of {}; if its last dims "
        "turn, give windowed {}, and else take a head_slice",
        name, head_dim, own.offset, rotary.head_dim, last);
  }
  if (own.offset >= 0 && own.offset <= last) return {};
  return argument_error("{} has head_dim {}, which does not hold {} rotary dims from dim {}", name,
                        head_dim, own.width, own.offset);
}

ROPEKIT_NOINLINE inline Status check_norm(const char* name, const TensorArgs& tensor,
                                          const RotaryArgs& rotary) {
  const NormArgs& norm = tensor.norm;
  const Layout& layout = tensor.in_layout;
  ROPEKIT_TRY(require_exact("a fused norm", rotary.numerics));
  if (norm.weight_type != DType::unknown && norm.weight == nullptr) {
    return argument_error("the norm of {} has null weights", name);
  }
  if (norm.weight_type == DType::unknown && (norm.weight != nullptr || norm.plus_one)) {
    return argument_error(
        "the norm of {} is without weights, so it takes neither weight nor plus_one", name);
  }
  const std::int64_t size = dense_stride(norm.whole_projection ? layout.heads : 1, layout.head_dim);
  if (!tensor.has_layer && norm.size != size) {
    return argument_error("the norm of {} has {} weights; it needs {}head_dim, {}", name, norm.size,
                          norm.whole_projection ? "heads x " : "", size);
  }
  if (!is_within(norm.epsilon, least_scale, greatest_scale)) {
    return argument_error("the norm of {} has epsilon {}; it must be from 1e-30 to 1e30", name,
                          static_cast<double>(norm.epsilon));
  }
  return {};
}

ROPEKIT_INLINE Status check_scale(const char* name, float scale) {
  if (is_within(scale, least_scale, greatest_scale)) return {};
  return argument_error("{} has a scale of {}; it must be from 1e-30 to 1e30", name,
                        static_cast<double>(scale));
}

ROPEKIT_NOINLINE inline Status check_scales(const char* name, const TensorArgs& tensor,
                                            Footprint& footprint) {
  const ScaleArgs& scales = tensor.out.scales;
  const Layout& has = scales.layout;
  const Layout& out = tensor.out.layout;
  const bool is_given = scale_of(tensor.out_type) == Scale::given;
  if (is_given && !scales.is_list) return check_scale(name, scales.value);
  ROPEKIT_TRY(measure("the list of scales", scales.data, has, 4, footprint.scales));
  if (is_given) {
    if (has.heads == 1 || has.heads == out.heads) return {};
    return argument_error("{} has {} scales; it needs 1, or one for each of its {} heads", name,
                          has.heads, out.heads);
  }
  if (has.batch != out.batch || has.tokens != out.tokens || has.heads != out.heads ||
      has.head_dim != 1) {
    return argument_error("the scales of {} have shape [{}, {}, {}, {}]; they need [{}, {}, {}, 1]",
                          name, has.batch, has.tokens, has.heads, has.head_dim, out.batch,
                          out.tokens, out.heads);
  }
  if (overlap(footprint.scales, footprint.output) || overlap(footprint.scales, footprint.in)) {
    return argument_error("the scales of {} overlap its input or its output", name);
  }
  footprint.written[1] = &footprint.scales;
  return check_apart_from_itself(name, footprint.scales);
}

// A list may end before the padding at the end of one row of tokens. For several rows, a short one
// is more likely the slots of one sequence, and a list without data one that was never set.
ROPEKIT_INLINE Status check_slot_count(const Integers& slots, const Layout& in) {
  ROPEKIT_TRY(check_readable("slots", slots));
  const std::int64_t tokens = in.batch * in.tokens;
  const bool may_end_early = (in.batch == 1 || in.tokens == 1) && slots.data() != nullptr;
  if (slots.size() == tokens || (slots.size() < tokens && may_end_early)) return {};
  const char* const advice =
      slots.size() > tokens || slots.data() == nullptr
          ? ""
          : ". It may end early only for a batch of one, or for one token in each sequence";
  return argument_error("slots has {} values; it needs one for each of the {} tokens{}",
                        slots.size(), tokens, advice);
}

ROPEKIT_NOINLINE inline Status check_output(const char* name, const TensorArgs& tensor,
                                            Footprint& footprint) {
  const Layout& in = tensor.in_layout;
  const Layout& out = tensor.out.layout;
  ROPEKIT_TRY(measure(tensor.has_slots ? "the cache" : "the output", tensor.out.data, out,
                      size_of(tensor.out_type), footprint.output));
  footprint.written[0] = &footprint.output;
  const bool same_tokens = in.batch == out.batch && in.tokens == out.tokens;
  if (in.heads != out.heads || in.head_dim != out.head_dim || !(same_tokens || tensor.has_slots)) {
    return argument_error("{} has shape [{}, {}, {}, {}], but its output has [{}, {}, {}, {}]",
                          name, in.batch, in.tokens, in.heads, in.head_dim, out.batch, out.tokens,
                          out.heads, out.head_dim);
  }
  if (!writes_its_input(tensor) && overlap(footprint.in, footprint.output)) {
    return argument_error("{} and its output overlap; they must be the same view or apart", name);
  }
  if (tensor.has_slots) ROPEKIT_TRY(check_slot_count(tensor.slots.list, in));
  return scale_of(tensor.out_type) == Scale::none ? Status{}
                                                  : check_scales(name, tensor, footprint);
}

template <StaticCall Known>
ROPEKIT_INLINE Status check_tensor(const char* name, const TensorArgs& tensor, const Call& call,
                                   Footprint& footprint) {
  const RotaryArgs& rotary = call.angles.rotary;
  ROPEKIT_TRY(measure(name, tensor.in, tensor.in_layout, size_of(tensor.in_type), footprint.in));
  if (Known.may_have_layers && tensor.has_layer) ROPEKIT_TRY(check_layer(name, tensor, call));
  if (tensor.rotary_dims != RotaryDims::as_planned || rotary.width == 0 ||
      tensor.in_layout.head_dim != rotary.head_dim) {
    ROPEKIT_TRY(check_width(name, tensor, rotary));
  }
  footprint.written[0] = &footprint.in;
  footprint.written[1] = nullptr;
  if (!Known.plain && tensor.has_output) ROPEKIT_TRY(check_output(name, tensor, footprint));
  if (!Known.plain && tensor.has_norm) ROPEKIT_TRY(check_norm(name, tensor, rotary));
  return check_apart_from_itself(name, *footprint.written[0]);
}

// Whether `list` lies in what any tensor writes.
template <StaticCall Known>
ROPEKIT_INLINE bool is_written(const ByteRange& list, const Call& call,
                               const Footprint* footprints) {
  for (int i = 0; i < Known.count_or(call.count); ++i) {
    const Region* const* const written = footprints[i].written;
    if (overlap(*written[0], list) || (written[1] != nullptr && overlap(*written[1], list)))
        [[unlikely]] {
      return true;
    }
  }
  return false;
}

// Whether any tensor's slots, weights or given scales lie in what a tensor writes.
template <StaticCall Known>
ROPEKIT_INLINE bool has_written_list(const Call& call, const Footprint* footprints) {
  ByteRange lists[3 * max_tensors];
  int count = 0;
  const auto add = [&](const ByteRange& list) ROPEKIT_HOT_LAMBDA { lists[count++] = list; };
  for (int i = 0; i < Known.count_or(call.count); ++i) {
    const TensorArgs& tensor = *call.tensors[i];
    if (tensor.has_slots) add(range_of(tensor.slots.list));
    if (tensor.has_norm && tensor.norm.weight != nullptr) {
      add(range_of(tensor.norm.weight, tensor.norm.size, size_of(tensor.norm.weight_type)));
    }
    if (tensor.has_output && tensor.out.scales.is_list) {
      add(range_of(tensor.out.scales.data, tensor.out.scales.layout.heads, 4));
    }
  }
  for (int i = 0; i < count; ++i) {
    if (is_written<Known>(lists[i], call, footprints)) return true;
  }
  return false;
}

// Whether `writer` writes to the input of `other`, which is not its output.
ROPEKIT_INLINE bool writes_to_input(const Footprint& writer, const Footprint& other) {
  return other.written[0] != &other.in &&
         (overlap(*writer.written[0], other.in) ||
          (writer.written[1] != nullptr && overlap(*writer.written[1], other.in)));
}

// Whether either tensor writes where the other reads or writes.
template <StaticCall Known>
ROPEKIT_INLINE bool collide(const Footprint& a, const Footprint& b) {
  if (overlap(*a.written[0], *b.written[0])) return true;
  if constexpr (Known.plain) return false;
  const Region* const a_scales = a.written[1];
  const Region* const b_scales = b.written[1];
  return writes_to_input(a, b) || writes_to_input(b, a) ||
         (a_scales != nullptr && overlap(*a_scales, *b.written[0])) ||
         (b_scales != nullptr && (overlap(*b_scales, *a.written[0]) ||
                                  (a_scales != nullptr && overlap(*a_scales, *b_scales))));
}

// Nothing else in the call may touch what a tensor writes.
template <StaticCall Known>
ROPEKIT_INLINE Status check_written(AngleSource::Kind kind, const Call& call,
                                    const Footprint* footprints) {
  // A list that changed under the kernel could send it out of bounds.
  bool is_read = !Known.plain && has_written_list<Known>(call, footprints);
  for (int i = 0; i < Known.count_or(call.count); ++i) {
    for (int earlier = 0; earlier < i; ++earlier) {
      if (!collide<Known>(footprints[earlier], footprints[i])) continue;
      return argument_error("{} and {} overlap: one would be written over the other",
                            name_of(call, earlier), name_of(call, i));
    }
    for (int n = 0; n < (Known.plain || footprints[i].written[1] == nullptr ? 1 : 2); ++n) {
      is_read = is_read || reads_from(*footprints[i].written[n], kind, call.angles);
    }
  }
  if (!is_read) return {};
  return argument_error(
      "an output overlaps the call's positions, table, slots, scales or norm weights");
}

template <StaticCall Known>
ROPEKIT_INLINE Status check_shapes(AngleSource::Kind kind, const Call& call) {
  ROPEKIT_TRY(check_rotary(call.angles.rotary));
  Footprint footprints[max_tensors];
  const Layout& first = call.shape();
  for (int i = 0; i < Known.count_or(call.count); ++i) {
    ROPEKIT_TRY(check_tensor<Known>(name_of(call, i), *call.tensors[i], call, footprints[i]));
    const Layout& own = call.tensors[i]->in_layout;
    if (own.batch != first.batch || own.tokens != first.tokens) {
      return argument_error("q has a batch of {} with {} tokens, but {} has {} with {}",
                            first.batch, first.tokens, name_of(call, i), own.batch, own.tokens);
    }
  }
  ROPEKIT_TRY(check_angle_shape(kind, call.angles, first.batch, first.tokens));
  return check_written<Known>(kind, call, footprints);
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
