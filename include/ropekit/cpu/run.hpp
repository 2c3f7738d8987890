// The path of every call: check its shapes, then its values, then do its tokens a tile at a time.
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

// A short cut for decoding one sequence. So few heads take no longer to turn than run.hpp takes to
// measure their views and cut them into tiles. It only accepts: whatever it is unsure of goes the
// usual way, which names any error.

// The bytes of a tensor that is one token's heads side by side, or else an empty range.
ROPEKIT_HOT ByteRange bytes_of_token(const TensorArgs& tensor, const Window& window, int size) {
  const Layout& layout = tensor.in_layout;
  const bool is_dense = layout.batch == 1 && layout.tokens == 1 && layout.heads > 0 &&
                        layout.heads <= 1 << 20 && layout.head_dim == window.head_dim &&
                        layout.head_stride == window.head_dim && window.head_dim > 0;
  if (!is_dense || tensor.in == nullptr || tensor.turning != Turning::as_planned) return {};
  const auto begin = reinterpret_cast<std::uintptr_t>(tensor.in);
  return {begin, begin + static_cast<std::uint64_t>(layout.heads * layout.head_dim * size)};
}

// The token's cos and sin, or null unless its angles are valid and lie apart from what is written.
template <class Source, int Count>
ROPEKIT_NOINLINE const float* checked_row(const AngleSource& angles, const ByteRange* written,
                                          float* scratch) {
  if (!check_window(angles.window) || !check_angle_shape(Source::kind, angles, 1, 1)) {
    return nullptr;
  }
  for (int i = 0; i < Count; ++i) {
    if (reads_from(written[i], Source::kind, angles)) return nullptr;
  }
  if (!Source::check_values(angles, 1, 1)) return nullptr;
  return Source(angles, 1, 1).rows(0, 0, 1, scratch);
}

// For tensors that only turn, in place. Returns false if it wrote nothing.
template <class Source, class Known, Handling... H>
ROPEKIT_HOT bool turned_one_token(const AngleSource& angles, const Operand<H>&... operands) {
  constexpr int count = sizeof...(H);
  const Window window = angles.window;
  const ByteRange written[] = {bytes_of_token(operands.args, window, size_of(H.in))...};
  for (int i = 0; i < count; ++i) {
    if (written[i].end <= written[i].begin) return false;
    for (int earlier = 0; earlier < i; ++earlier) {
      if (overlap(written[earlier], written[i])) return false;
    }
  }
  alignas(64) float scratch[row_floats(max_head_dim)];
  const float* const row = checked_row<Source, count>(angles, written, scratch);
  if (row == nullptr) return false;
  const auto turn = [&](HeadsKernel kernel, const TensorArgs& tensor, int size) ROPEKIT_HOT_LAMBDA {
    const HeadCursor at = cursor_at(tensor.in, window.head_dim * size);
    kernel({.window = {window.head_dim, window.offset, window.width},
            .count = tensor.in_layout.heads,
            .in = at,
            .out = at,
            .table = row});
  };
  (turn(Known::template kernel<H.in, H.in, false>(window), operands.args, size_of(H.in)), ...);
  return true;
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

// Stands for Source where the kind is known only at run time.
struct AnyAngles {};

// All that the call reads from memory, for a call whose shapes have been checked.
template <class Source, CallTraits Traits>
ROPEKIT_INLINE Status check_values(const Call& call) {
  if constexpr (!Traits.plain) ROPEKIT_TRY(check_slots_and_scales(call));
  const auto check = [&]<class Own>() ROPEKIT_HOT_LAMBDA {
    return Own::check_values(call.angles, call.shape().batch, call.shape().tokens);
  };
  if constexpr (std::is_same_v<Source, AnyAngles>) {
    return with_source(call.angles.kind, check);
  } else {
    return check.template operator()<Source>();
  }
}

template <class Source, CallTraits Traits>
ROPEKIT_NOINLINE Status check_call(const Call& call) {
  ROPEKIT_TRY(check_shapes<Traits>(Source::kind, call));
  return check_values<Source, Traits>(call);
}

template <class Source>
ROPEKIT_NOINLINE void run_call(const Call& call, const BoundKernel* kernels, Part part) {
  bool has_heads = false;
  for (int i = 0; i < call.count; ++i) {
    has_heads = has_heads || call.tensors[i]->in_layout.heads != 0;
  }
  const Layout& shape = call.shape();
  if (!has_heads || shape.batch == 0) return;
  const Window& window = call.angles.window;
  Source angles(call.angles, shape.batch, shape.tokens);
  alignas(64) float scratch[tile_floats];
  for_each_tile(share_of(shape.batch * shape.tokens, part), shape.tokens,
                tokens_per_tile(shape, window), [&](const Tile& tile) ROPEKIT_HOT_LAMBDA {
                  const float* table =
                      angles.rows(tile.sequence, tile.first_token, tile.tokens, scratch);
                  for (int i = 0; i < call.count; ++i) {
                    if (call.tensors[i]->in_layout.heads == 0) continue;  // its strides may be wild
                    kernels[i].walk(kernels[i], call, tile, table);
                  }
                });
  for (int i = 0; i < call.count; ++i) {
    if (kernels[i].streams) finish_streaming();
  }
}

template <class Source, CallTraits Traits>
ROPEKIT_INLINE Status check_with(const Call& call) {
  if constexpr (std::is_same_v<Source, AnyAngles>) {
    return with_source(call.angles.kind,
                       [&]<class Own>() { return check_call<Own, Traits>(call); });
  } else {
    return check_call<Source, Traits>(call);
  }
}

template <class Source>
ROPEKIT_INLINE void run_with(const Call& call, const BoundKernel* kernels, Part part) {
  if constexpr (std::is_same_v<Source, AnyAngles>) {
    with_source(call.angles.kind, [&]<class Own>() { run_call<Own>(call, kernels, part); });
  } else {
    run_call<Source>(call, kernels, part);
  }
}

// The header-only back end, for operands whose types are known. `Known` is from bind.hpp.
template <class Source, class Known = RunTimePlan>
struct Typed {
  template <Handling... H>
  ROPEKIT_INLINE static Status apply(const AngleSource& angles, Part part,
                                     const Operand<H>&... operands) {
    if constexpr ((only_turns_in_place<H> && ...) && !std::is_same_v<Source, AnyAngles>) {
      const bool has_first_token = part.index == 0 && part.count > 0;
      if (has_first_token && turned_one_token<Source, Known>(angles, operands...)) return {};
    }
    // Copies, so that the short cut need not put its operands in memory.
    return check_and_run(angles, part, Operand<H>{operands}...);
  }

  template <Handling... H>
  ROPEKIT_INLINE static Result<PreparedCall> prepare(const AngleSource& angles,
                                                     const Operand<H>&... operands) {
    const Call call = call_of(angles, operands...);
    ROPEKIT_TRY(check_with<Source, traits<H...>>(call));
    return prepared(
        call, [](const Call& shaped) { return check_values<Source, traits<H...>>(shaped); },
        [](const Call& checked, Part part) { run<H...>(checked, part); });
  }

 private:
  template <Handling... H>
  static constexpr CallTraits traits{sizeof...(H),
                                     ((H.target == Target::in_place && !H.normed) && ...)};

  template <Handling... H>
  ROPEKIT_NOINLINE static Status check_and_run(const AngleSource& angles, Part part,
                                               const Operand<H>&... operands) {
    const Call call = call_of(angles, operands...);
    ROPEKIT_TRY(check_part(part));
    ROPEKIT_TRY(check_with<Source, traits<H...>>(call));
    run<H...>(call, part);
    return {};
  }

  template <Handling... H>
  ROPEKIT_INLINE static void run(const Call& call, Part part) {
    const TensorArgs* const* tensor = call.tensors;
    const BoundKernel kernels[] = {bind<Known, H>(**tensor++, call.angles.window)...};
    run_with<Source>(call, kernels, part);
  }
};

template <const Plan& P>
using Constant = Typed<PlanAngles, CompileTimePlan<P>>;

}  // namespace ropekit::detail::inline ROPEKIT_ISA
