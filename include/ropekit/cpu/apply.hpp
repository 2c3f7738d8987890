// The entry points of the header-only CPU kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "ropekit/cpu/one_token.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// The back end of the header-only calls, which compiles only what the types of its operands need.
// `Plans` is RunTimePlan, or a StaticPlan.
template <class Source, class Plans = RunTimePlan>
struct HeaderBackEnd {
  template <class... X>
  ROPEKIT_INLINE static Status apply(const AngleSource& angles, Part part, const X&... x) {
    if constexpr ((may_be_dense_token<OperandOf<X>::known> && ...)) {
      DenseToken tokens[sizeof...(X)];
      if (has_first_token(part) && find_dense_tokens(angles, tokens, operand_of(x)...) &&
          took_short_cut<OperandOf<X>::known...>(angles, tokens)) [[likely]]
        return {};
    }
    return check_and_run(angles, part, operand_of(x)...);
  }

  template <StaticTensor... Tensors>
  ROPEKIT_INLINE static Result<PreparedCall> prepare(const AngleSource& angles,
                                                     const Operand<Tensors>&... operands) {
    const Call call = call_of(angles, operands...);
    ROPEKIT_TRY(check_call<Source, static_call_of<Tensors...>>(call));
    return prepared(call, run_prepared<Tensors...>);
  }

 private:
  template <StaticTensor... Tensors>
  ROPEKIT_HOT static bool took_short_cut(const AngleSource& angles, const DenseToken* tokens) {
    return rotate_one_token<Source, Plans, static_call_of<Tensors...>>(
        DTypes<Tensors.in...>{}, angles, tokens, sizeof...(Tensors));
  }

  template <StaticTensor... Tensors>
  ROPEKIT_NOINLINE static Status check_and_run(const AngleSource& angles, Part part,
                                               const Operand<Tensors>&... operands) {
    const Call call = call_of(angles, operands...);
    ROPEKIT_TRY(check_part(part));
    ROPEKIT_TRY(check_call<Source, static_call_of<Tensors...>>(call));
    run<Tensors...>(call, part);
    return {};
  }

  template <StaticTensor... Tensors>
  static Status run_prepared(const Call& call, Part part) {
    if constexpr ((may_be_dense_token<Tensors> && ...)) {
      DenseToken tokens[sizeof...(Tensors)];
      if (has_first_token(part) && find_dense_tokens<static_call_of<Tensors...>>(call, tokens) &&
          took_short_cut<Tensors...>(call.angles, tokens)) [[likely]]
        return {};
    }
    ROPEKIT_TRY(check_values<Source, static_call_of<Tensors...>>(call));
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

// The compiler checks a constexpr plan. One that fails, or has a NaN, is left to the call's error.
template <const Plan& P>
concept SoundPlan = std::bool_constant<bool{check_frequencies(P)}>::value;

template <const Plan& P>
ROPEKIT_INLINE AngleSource source_of_static(const Positions& positions) {
  AngleSource source = source_of(P, positions);
  source.has_checked_plan = SoundPlan<P>;
  return source;
}

template <const Plan& P>
using BackEndOfPlan = HeaderBackEnd<PlanAngles, StaticPlan<P>>;

template <AnglesOrRotation A>
using BackEndOfAngles =
    HeaderBackEnd<std::conditional_t<std::is_same_v<A, Rotation>, StoredAngles, AnyAngles>>;

template <class Source>
Result<Rotation> store_angles(const AngleSource& source, std::int64_t batch, std::int64_t tokens,
                              std::span<float> storage, Part part) {
  ROPEKIT_TRY(check_part(part));
  ROPEKIT_TRY(check_rotary(source.rotary));
  const std::int64_t row = row_floats(source.rotary.width);
  const Layout layout = bthd(storage.data(), batch, tokens, 1, row).layout;
  Region region{};
  ROPEKIT_TRY(measure("the storage", storage.data(), layout, 4, region));
  const auto size = static_cast<std::int64_t>(storage.size());
  if (batch * tokens * row > size) {
    return argument_error("the storage has {} floats; {} tokens need {}", size, batch * tokens,
                          batch * tokens * (row + 1));
  }
  ROPEKIT_TRY(check_angle_shape(Source::kind, source, batch, tokens));
  ROPEKIT_TRY(Source::check_values(source, batch, tokens));
  RotationArgs stored =
      rotation_in(storage.data(), size, source.rotary, origin_of(source), batch, tokens);
  if (batch * tokens == 0) return Rotation(stored);
  const std::int64_t live = live_tokens(source, batch * tokens);
  if (live < batch * tokens && !stored.has_positions) {
    return argument_error("the storage has {} floats; {} tokens with padding need {}", size,
                          batch * tokens, batch * tokens * (row + 1));
  }
  const auto begin = reinterpret_cast<std::uintptr_t>(storage.data());
  const auto floats = static_cast<std::size_t>(batch * tokens * (row + int{stored.has_positions}));
  if (floats != 0 && reads_from(ByteRange{begin, begin + 4 * floats}, Source::kind, source)) {
    return argument_error("the storage overlaps the positions or the table");
  }
  const Range share = share_of(batch * tokens, part);
  Source angles(source, batch, tokens);
  for_each_tile(
      share, tokens, {tile_floats / max(static_cast<int>(row), 1)}, [&](const Tile& tile) {
        float* const target = storage.data() + (tile.sequence * tokens + tile.first_token) * row;
        const float* const rows = angles.rows(tile.sequence, tile.first_token, tile.tokens, target);
        if (rows != target && row != 0) {
          copy_bytes(target, rows, static_cast<std::size_t>(tile.tokens * row) * sizeof(float));
        }
      });
  if (stored.has_positions) {
    stored.position_checksum =
        store_positions(source, batch, tokens, share, storage.data() + batch * tokens * row);
  }
  if (row != 0) {
    // Another part may not have written these rows yet.
    alignas(64) float scratch[row_floats(max_head_dim)];
    const auto row_at = [&](std::int64_t b, std::int64_t t) -> const float* {
      if (part.count == 1) return storage.data() + (b * tokens + t) * row;
      return Source(source, batch, tokens).rows(b, t, 1, scratch);
    };
    const float first = *row_at(0, 0);
    const std::int64_t last = stored.checked_row = max<std::int64_t>(live - 1, 0);
    stored.checksum = checksum_of(first, row_at(last / tokens, last % tokens), source.rotary.width);
  }
  return Rotation(stored);
}

inline Result<Rotation> store_any_angles(const AngleSource& source, std::int64_t batch,
                                         std::int64_t tokens, std::span<float> storage, Part part) {
  return with_source<AnyAngles>(source, [&]<class Source>() {
    return store_angles<Source>(source, batch, tokens, storage, part);
  });
}

inline Status write_table(const AngleSource& source, const TableArgs& table, Part part) {
  const int width = source.rotary.width;
  ROPEKIT_TRY(check_part(part));
  ROPEKIT_TRY(check_rotary(source.rotary));
  ROPEKIT_TRY(check_table(table, width));
  ROPEKIT_TRY(check_angle_shape(PlanAngles::kind, source, 1, table.rows));
  ROPEKIT_TRY(PlanAngles::check_values(source, 1, table.rows));
  const Layout whole{1, 1, 1, table.cos_size};
  Region cos{};
  Region sin{};
  ROPEKIT_TRY(measure("cos", table.cos, whole, size_of(table.type), cos));
  if (table.sin_size != 0) ROPEKIT_TRY(measure("sin", table.sin, whole, size_of(table.type), sin));
  if (overlap(cos, sin) || reads_from(cos, PlanAngles::kind, source) ||
      reads_from(sin, PlanAngles::kind, source)) {
    return argument_error("cos, sin and the positions must not overlap");
  }
  PlanAngles angles(source, 1, table.rows);
  const TableRows rows(table, width);
  float scratch[2 * max_pairs];
  const Range share = share_of(table.rows, part);
  for (std::int64_t row = share.begin; row < share.end; ++row) {
    angles.rows(0, row, 1, scratch);
    rows.write(0, row, scratch);
    rows.write(1, row, scratch + padded_pairs(width));
  }
  return {};
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA

namespace ropekit::inline ROPEKIT_ISA {

/// The whole step in one pass: each tensor is normalised, rotated and stored as its operand says,
/// with cos and sin found once a token. It takes one to four tensors, and then an optional Part.
/// They must agree in batch and tokens; their head counts, types and strides may differ.
/// Errors, all found before anything is written: mismatched shapes or axes, null data, overflowing
/// sizes, a bad part, position, slot or scale, or an output that overlaps anything but its own
/// equal input.
template <Rotatable Q, class K = Part, class V = detail::After<K>, class W = detail::After<V>,
          class P = detail::After<W>>
Status apply(const Plan& plan, const Positions& positions, const Q& q, const K& k = {},
             const V& v = {}, const W& w = {}, P part = {}) noexcept {
  return detail::apply_with<detail::HeaderBackEnd<detail::PlanAngles>>(
      detail::source_of(plan, positions), q, k, v, w, part);
}

/// The same with a constexpr plan. The bits are the same, and only that plan's loop is compiled.
template <const Plan& Fixed, Rotatable Q, class K = Part, class V = detail::After<K>,
          class W = detail::After<V>, class P = detail::After<W>>
Status apply(const Positions& positions, const Q& q, const K& k = {}, const V& v = {},
             const W& w = {}, P part = {}) noexcept {
  return detail::apply_with<detail::BackEndOfPlan<Fixed>>(
      detail::source_of_static<Fixed>(positions), q, k, v, w, part);
}

/// The same with cos and sin from a table. Angles has the errors of a table.
template <class T, Rotatable Q, class K = Part, class V = detail::After<K>,
          class W = detail::After<V>, class P = detail::After<W>>
Status apply(const Plan& plan, const Table<T>& table, const Positions& positions, const Q& q,
             const K& k = {}, const V& v = {}, const W& w = {}, P part = {}) noexcept {
  return detail::apply_with<detail::HeaderBackEnd<detail::TableAngles>>(
      detail::source_of(plan, table, positions), q, k, v, w, part);
}

/// The same from a Rotation, which gives the bits of its plan and positions, or from any Angles.
template <detail::AnglesOrRotation A = Angles, Rotatable Q, class K = Part,
          class V = detail::After<K>, class W = detail::After<V>, class P = detail::After<W>>
Status apply(const A& angles, const Q& q, const K& k = {}, const V& v = {}, const W& w = {},
             P part = {}) noexcept {
  return detail::apply_with<detail::BackEndOfAngles<A>>(detail::source_of(angles), q, k, v, w,
                                                        part);
}

/// This overload wins over std::apply when both are visible.
template <class A = Angles, class X>
requires detail::AnglesOrRotation<A> && Rotatable<X> Status apply(A&& angles, X&& x)
noexcept { return ropekit::apply(angles, x, Part{}); }

/// Checks a call's shapes once, for threads to run its parts. It has each form of apply.
/// Errors: as for apply; a temporary list.
template <Rotatable... X>
Result<PreparedCall> prepare(const Plan& plan, const Positions& positions,
                             const X&... tensors) noexcept {
  return detail::HeaderBackEnd<detail::PlanAngles>::prepare(detail::source_of(plan, positions),
                                                            detail::operand_of(tensors)...);
}

template <const Plan& Fixed, Rotatable... X>
Result<PreparedCall> prepare(const Positions& positions, const X&... tensors) noexcept {
  return detail::BackEndOfPlan<Fixed>::prepare(detail::source_of_static<Fixed>(positions),
                                               detail::operand_of(tensors)...);
}

template <class T, Rotatable... X>
Result<PreparedCall> prepare(const Plan& plan, const Table<T>& table, const Positions& positions,
                             const X&... tensors) noexcept {
  return detail::HeaderBackEnd<detail::TableAngles>::prepare(
      detail::source_of(plan, table, positions), detail::operand_of(tensors)...);
}

template <detail::AnglesOrRotation A = Angles, Rotatable... X>
Result<PreparedCall> prepare(const A& angles, const X&... tensors) noexcept {
  return detail::BackEndOfAngles<A>::prepare(detail::source_of(angles),
                                             detail::operand_of(tensors)...);
}

/// Moves keys that `plan` has rotated by `delta` positions on all axes, and leaves their gain.
/// Each call rounds to the storage type, so add up small shifts and apply them once.
/// Errors: as for apply; a plan whose numerics are not exact.
template <CachedKeys K>
Status shift(const Plan& plan, std::int64_t delta, const K& keys, Part part = {}) noexcept {
  return detail::HeaderBackEnd<detail::ShiftAngles>::apply(
      detail::shift_source(plan, detail::constant_rule(delta)), part, keys);
}

/// With a delta for each token: [batch, tokens], or [tokens] for every sequence alike.
template <CachedKeys K>
Status shift(const Plan& plan, Integers deltas, const K& keys, Part part = {}) noexcept {
  return detail::HeaderBackEnd<detail::ShiftAngles>::apply(
      detail::shift_source(plan, Positions::ids(deltas).rule()), part, keys);
}

/// Puts the cos and sin of [batch, tokens] positions into `storage`, which holds batch x tokens x
/// rotation_floats_per_token(plan) floats. With parts, each returns the same Rotation, which is
/// ready once all have returned.
/// Errors: too little storage for the cos and sin, or for the positions too if there is packed
/// padding; angles that apply would refuse.
inline Result<Rotation> make_rotation(const Angles& angles, std::int64_t batch, std::int64_t tokens,
                                      std::span<float> storage, Part part = {}) noexcept {
  return detail::store_any_angles(detail::source_of(angles), batch, tokens, storage, part);
}

/// Short for make_rotation({plan, positions}, ...).
inline Result<Rotation> make_rotation(const Plan& plan, const Positions& positions,
                                      std::int64_t batch, std::int64_t tokens,
                                      std::span<float> storage, Part part = {}) noexcept {
  return detail::store_angles<detail::PlanAngles>(detail::source_of(plan, positions), batch, tokens,
                                                  storage, part);
}

/// Fills row i with the cos and sin of token i of `positions`; Positions::start(0) makes a table
/// that is indexed by position. Errors: arrays that are not `rows` rows of the plan's width or that
/// overlap; positions that apply would refuse.
template <class T>
Status fill_table(const Plan& plan, const Positions& positions, const Table<T>& table,
                  Part part = {}) noexcept {
  return detail::write_table(detail::source_of(plan, positions), detail::writable_args_of(table),
                             part);
}

}  // namespace ropekit::inline ROPEKIT_ISA
