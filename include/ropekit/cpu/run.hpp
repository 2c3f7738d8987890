// The path of every call: check its shapes, then its values, then do its tokens a tile at a time.
// A call with one token may take the short cut of one_token.hpp in place of all three.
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
#include "ropekit/cpu/bind.hpp"
#include "ropekit/cpu/slots.hpp"
#include "ropekit/cpu/table_angles.hpp"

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
    if (checked == nullptr) ROPEKIT_TRY(check_stored_positions(call.angles));
    const bool is_checked = checked != nullptr && are_same(checked->slots, tensor.slots) &&
                            capacity(*checked) <= capacity(tensor);
    if (!is_checked) ROPEKIT_TRY(check_slots(live_slots(tensor, call.angles), capacity(tensor)));
    checked = &tensor;
  }
  return {};
}

// Checks all that the call reads from memory. Its shapes must have been checked.
template <class Source, StaticCall Known>
ROPEKIT_INLINE Status check_values(const Call& call) {
  ROPEKIT_TRY(with_source<Source>(call.angles, [&]<class Own>() ROPEKIT_HOT_LAMBDA {
    return Own::check_values(call.angles, call.shape().batch, call.shape().tokens);
  }));
  // The angles come first, since they say which slots are padding.
  if constexpr (!Known.plain) ROPEKIT_TRY(check_slots_and_scales(call));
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
  const Layout& shape = call.shape();
  if (shape.batch == 0 || shape.tokens == 0) return;
  std::int64_t token_bytes = 0;
  for (int i = 0; i < call.count; ++i) {
    const TensorArgs& tensor = *call.tensors[i];
    token_bytes += tensor.in_layout.heads * tensor.in_layout.head_dim * size_of(tensor.in_type);
  }
  if (token_bytes == 0) return;
  Source angles(call.angles, shape.batch, shape.tokens);
  alignas(64) float scratch[tile_floats];
  for_each_tile(share_of(shape.batch * shape.tokens, part), shape.tokens,
                tiling_of(call, token_bytes), [&](const Tile& tile) ROPEKIT_HOT_LAMBDA {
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

}  // namespace ropekit::detail::inline ROPEKIT_ISA
