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
#include "ropekit/cpu/bind.hpp"
#include "ropekit/cpu/one_token.hpp"
#include "ropekit/cpu/slots.hpp"
#include "ropekit/cpu/table_angles.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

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
