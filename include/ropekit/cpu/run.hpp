// The path of every call: check its shapes, then its values, then do its tokens a tile at a time.
// A call with one token may take the short cut, rotate_one_token, in place of all three.
//
// `Source` is the class for the call's kind of angles, with:
//   kind                                   its AngleSource::Kind
//   check_values(source, batch, tokens)    a Status
//   Source(source, batch, tokens)          for a source that has been checked
//   rows(b, t, n, scratch)                 n tokens' cos and sin, in `scratch` or its own memory
#pragma once

#include <cstdint>
#include <type_traits>

#include "ropekit/call/check_shapes.hpp"
#include "ropekit/cpu/slots.hpp"
#include "ropekit/cpu/table_angles.hpp"
#include "ropekit/cpu/walk.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// Stands for Source where the kind is known only at run time.
struct AnyAngles {};

// Returns visit<Own>() with the class that serves these angles, which is Source if that is known.
template <class Source, class Visit>
ROPEKIT_INLINE auto with_source(const AngleSource& angles, const Visit& visit) {
  if constexpr (std::is_same_v<Source, AnyAngles>) {
    using Kind = AngleSource::Kind;
    switch (angles.kind) {
      case Kind::plan: break;
      case Kind::shift: return visit.template operator()<ShiftAngles>();
      case Kind::plan_by_sequence: return visit.template operator()<PlanBySequenceAngles>();
      case Kind::stored: return visit.template operator()<StoredAngles>();
      case Kind::table: return visit.template operator()<TableAngles>();
    }
    return visit.template operator()<PlanAngles>();
  } else {
    return visit.template operator()<Source>();
  }
}

ROPEKIT_NOINLINE inline Status check_slots_and_scales(const Call& call) {
  const TensorArgs* checked = nullptr;  // K and V mostly share their slots
  const auto capacity = [](const TensorArgs& of) {
    return of.out.layout.batch * of.out.layout.tokens;
  };
  for (int i = 0; i < call.count; ++i) {
    const TensorArgs& tensor = *call.tensors[i];
    if (!tensor.has_output) continue;
    for (std::int64_t h = 0; tensor.out.scales.is_list && h < tensor.out.scales.layout.heads; ++h) {
      ROPEKIT_TRY(check_scale(name_of(call, i), tensor.out.scales.data[h]));
    }
    if (!tensor.has_slots) continue;
    const bool is_checked = checked != nullptr && checked->slots.data() == tensor.slots.data() &&
                            checked->slots.element_size() == tensor.slots.element_size() &&
                            capacity(*checked) <= capacity(tensor);
    if (!is_checked) ROPEKIT_TRY(check_slots(tensor.slots, capacity(tensor)));
    checked = &tensor;
  }
  return {};
}

// Checks all that the call reads from memory. Its shapes must have been checked.
template <class Source, StaticCall Known>
ROPEKIT_INLINE Status check_values(const Call& call) {
  if constexpr (!Known.plain) ROPEKIT_TRY(check_slots_and_scales(call));
  ROPEKIT_TRY(with_source<Source>(call.angles, [&]<class Own>() ROPEKIT_HOT_LAMBDA {
    return Own::check_values(call.angles, call.shape().batch, call.shape().tokens);
  }));
  for (int i = 0; Known.may_have_layers && i < Known.count_or(call.count); ++i) {
    if (call.tensors[i]->has_query_scale) return check_scale_positions(call);
  }
  return {};
}

template <class Source, StaticCall Known>
ROPEKIT_NOINLINE Status check_call(const Call& call) {
  if constexpr (std::is_same_v<Source, AnyAngles>) {
    ROPEKIT_TRY(check_shapes<Known>(call.angles.kind, call));
  } else {
    ROPEKIT_TRY(check_shapes<Known>(Source::kind, call));
  }
  return check_values<Source, Known>(call);
}

template <class Source>
ROPEKIT_NOINLINE void run_tiles(const Call& call, const BoundKernel* kernels, Part part) {
  bool has_heads = false;
  for (int i = 0; i < call.count; ++i) {
    has_heads = has_heads || call.tensors[i]->in_layout.heads != 0;
  }
  const Layout& shape = call.shape();
  if (!has_heads || shape.batch == 0) return;
  const RotaryArgs& rotary = call.angles.rotary;
  Source angles(call.angles, shape.batch, shape.tokens);
  alignas(64) float scratch[tile_floats];
  for_each_tile(share_of(shape.batch * shape.tokens, part), shape.tokens,
                tokens_per_tile(shape, rotary), [&](const Tile& tile) ROPEKIT_HOT_LAMBDA {
                  const float* table =
                      angles.rows(tile.sequence, tile.first_token, tile.tokens, scratch);
                  for (int i = 0; i < call.count; ++i) {
                    // A tensor without heads may have strides that overflow.
                    if (call.tensors[i]->in_layout.heads == 0) continue;
                    kernels[i].walk(kernels[i], call, tile, table);
                  }
                });
  for (int i = 0; i < call.count; ++i) {
    if (kernels[i].streams) finish_streaming();
  }
}

// Does one part of a call that has been checked.
template <class Source>
ROPEKIT_INLINE void run_call(const Call& call, const BoundKernel* kernels, Part part) {
  with_source<Source>(call.angles,
                      [&]<class Own>() ROPEKIT_HOT_LAMBDA { run_tiles<Own>(call, kernels, part); });
}

// The bytes of a tensor that is one token's heads side by side, and is only rotated in place. Any
// other tensor gives an empty range.
template <StaticCall Known>
ROPEKIT_HOT ByteRange bytes_of_token(const TensorArgs& tensor, const AngleSource& angles,
                                     const RotaryArgs& rotary) {
  if (!Known.plain && (tensor.has_output || tensor.has_norm || tensor.has_layer)) {
    if (tensor.has_output || tensor.has_norm || !layer_only_rotates(tensor, angles)) return {};
  }
  const Layout& layout = tensor.in_layout;
  const bool is_dense = layout.batch == 1 && layout.tokens == 1 && layout.heads > 0 &&
                        layout.heads <= 1 << 20 && layout.head_dim == rotary.head_dim &&
                        layout.head_stride == rotary.head_dim && rotary.head_dim > 0;
  if (!is_dense || tensor.in == nullptr || tensor.rotary_dims != RotaryDims::as_planned) return {};
  const auto begin = reinterpret_cast<std::uintptr_t>(tensor.in);
  const std::int64_t bytes = layout.heads * layout.head_dim * size_of(tensor.in_type);
  return {begin, begin + static_cast<std::uint64_t>(bytes)};
}

// The token's cos and sin, or null unless its angles are valid and lie apart from what is written.
template <class Source, StaticCall Known>
ROPEKIT_NOINLINE const float* checked_row(const AngleSource& angles, const ByteRange* written,
                                          int count, float* scratch) {
  if (!check_rotary(angles.rotary) || !check_angle_shape(Source::kind, angles, 1, 1)) {
    return nullptr;
  }
  for (int i = 0; i < Known.count_or(count); ++i) {
    if (reads_from(written[i], Source::kind, angles)) return nullptr;
  }
  if (!Source::check_values(angles, 1, 1)) return nullptr;
  return Source(angles, 1, 1).rows(0, 0, 1, scratch);
}

// The short cut for decoding one sequence, whose few heads take no longer to rotate than their
// views take to measure and to cut into tiles. It never refuses a call. If it is unsure of one, it
// writes nothing and returns false, and the full checks name any error. `types` lists the types
// that the tensors may have.
template <class Source, class Plans, StaticCall Known, class Types>
ROPEKIT_HOT bool rotate_one_token(Types types, const Call& call, Part part) {
  const bool has_first_token = part.index == 0 && part.count > 0;
  if (!has_first_token) return false;
  // The bound tells the compiler that the unrolled loops stay inside their arrays.
  const int count = min(Known.count_or(call.count), max_tensors);
  const RotaryArgs rotary = call.angles.rotary;
  ByteRange written[max_tensors];
  ROPEKIT_UNROLL(4)
  for (int i = 0; i < count; ++i) {
    written[i] = bytes_of_token<Known>(*call.tensors[i], call.angles, rotary);
    if (written[i].end <= written[i].begin) return false;
    for (int earlier = 0; earlier < i; ++earlier) {
      if (overlap(written[earlier], written[i])) return false;
    }
  }
  alignas(64) float scratch[row_floats(max_head_dim)];
  const float* const row = with_source<Source>(call.angles, [&]<class Own>() ROPEKIT_HOT_LAMBDA {
    return checked_row<Own, Known>(call.angles, written, count, scratch);
  });
  if (row == nullptr) return false;
  HeadsKernel kernel = nullptr;
  ROPEKIT_UNROLL(4)
  for (int i = 0; i < count; ++i) {
    const TensorArgs& tensor = *call.tensors[i];
    if (i == 0 || tensor.in_type != call.tensors[i - 1]->in_type) {
      with_type(types, tensor.in_type, [&]<DType Type>() ROPEKIT_HOT_LAMBDA {
        kernel = Plans::template kernel<Type, Type, false>(rotary);
      });
    }
    const HeadCursor at = cursor_at(tensor.in, rotary.head_dim * size_of(tensor.in_type));
    kernel({.window = {rotary.head_dim, rotary.offset, rotary.width},
            .count = tensor.in_layout.heads,
            .in = at,
            .out = at,
            .table = row});
  }
  return true;
}

// The back end of the header-only calls, which compiles only what the types of its operands need.
// `Plans` is RunTimePlan, or a StaticPlan.
template <class Source, class Plans = RunTimePlan>
struct HeaderBackEnd {
  template <StaticTensor... Tensors>
  ROPEKIT_INLINE static Status apply(const AngleSource& angles, Part part,
                                     const Operand<Tensors>&... operands) {
    if constexpr (may_take_short_cut<Tensors...>) {
      if (took_short_cut<Tensors...>(call_of(angles, operands...), part)) return {};
      // These are copies, so that the short cut need not put its operands in memory.
      return check_and_run(angles, part, Operand<Tensors>{operands}...);
    } else {
      return check_and_run(angles, part, operands...);
    }
  }

  template <StaticTensor... Tensors>
  ROPEKIT_INLINE static Result<PreparedCall> prepare(const AngleSource& angles,
                                                     const Operand<Tensors>&... operands) {
    const Call call = call_of(angles, operands...);
    ROPEKIT_TRY(check_call<Source, known<Tensors...>>(call));
    return prepared(call, run_prepared<Tensors...>);
  }

 private:
  template <StaticTensor... Tensors>
  static constexpr StaticCall known{
      sizeof...(Tensors), ((Tensors.target == Target::in_place && !Tensors.normed) && ...),
      (Tensors.in_layer || ...)};

  template <StaticTensor... Tensors>
  static constexpr bool may_take_short_cut = (only_rotates_in_place<without_layer(Tensors)> && ...);

  template <StaticTensor... Tensors>
  ROPEKIT_HOT static bool took_short_cut(const Call& call, Part part) {
    return rotate_one_token<Source, Plans, known<Tensors...>>(DTypes<Tensors.in...>{}, call, part);
  }

  template <StaticTensor... Tensors>
  ROPEKIT_NOINLINE static Status check_and_run(const AngleSource& angles, Part part,
                                               const Operand<Tensors>&... operands) {
    const Call call = call_of(angles, operands...);
    ROPEKIT_TRY(check_part(part));
    ROPEKIT_TRY(check_call<Source, known<Tensors...>>(call));
    run<Tensors...>(call, part);
    return {};
  }

  template <StaticTensor... Tensors>
  static Status run_prepared(const Call& call, Part part) {
    if constexpr (may_take_short_cut<Tensors...>) {
      if (took_short_cut<Tensors...>(call, part)) return {};
    }
    ROPEKIT_TRY(check_values<Source, known<Tensors...>>(call));
    run<Tensors...>(call, part);
    return {};
  }

  template <StaticTensor... Tensors>
  ROPEKIT_INLINE static void run(const Call& call, Part part) {
    const TensorArgs* const* tensor = call.tensors;
    const BoundKernel kernels[] = {bind_operand<Plans, Tensors>(**tensor++, call.angles.rotary)...};
    run_call<Source>(call, kernels, part);
  }
};

}  // namespace ropekit::detail::inline ROPEKIT_ISA
