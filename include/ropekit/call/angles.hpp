#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <type_traits>

#include "ropekit/call/positions.hpp"
#include "ropekit/call/rotation.hpp"
#include "ropekit/call/table.hpp"

namespace ropekit {

class Angles;

namespace detail {

// As in TensorArgs, each union is set only for the kinds that read it.
struct AngleSource {
  // A shift moves keys that already carry the gain, and by distances rather than to positions.
  enum class Kind { plan, shift, plan_by_sequence, stored, table };

  ROPEKIT_INLINE AngleSource() {}  // NOLINT(modernize-use-equals-default): that would be deleted
  ROPEKIT_INLINE AngleSource(Kind own_kind, const Plan& plan, const PositionRule& rule)
      : kind(own_kind),
        window(window_of(plan)),
        axis_count(plan.axis_count),
        plans(&plan),
        plan_count(1),
        positions(rule) {}
  ROPEKIT_INLINE explicit AngleSource(const RotationData& rotation)
      : kind(Kind::stored), window(rotation.window), stored(rotation) {}

  Kind kind{};
  Window window{};
  int axis_count{};
  const Plan* plans{};
  std::int64_t plan_count{};
  // clang-format off
  union { PositionRule positions; RotationData stored; };
  union { Integers plan_indices; TableArgs table; };
  // clang-format on
};

ROPEKIT_INLINE AngleSource shift_source(const Plan& plan, const PositionRule& deltas) {
  return {AngleSource::Kind::shift, plan, deltas};
}

ROPEKIT_INLINE AngleSource source_of(const Plan& plan, const Positions& positions) {
  return {AngleSource::Kind::plan, plan, positions.rule()};
}

template <class T>
ROPEKIT_INLINE AngleSource source_of(const Plan& plan, const Table<T>& table,
                                     const Positions& positions) {
  AngleSource source{AngleSource::Kind::table, plan, positions.rule()};
  source.table = args_of(table);
  return source;
}

ROPEKIT_INLINE AngleSource source_of(const Rotation& rotation) {
  return AngleSource(rotation.data());
}

ROPEKIT_INLINE AngleSource source_of(const Angles& angles) noexcept;

// A vector or an array of plans that is about to go.
template <class Range>
concept TemporaryPlans = !std::is_reference_v<Range> && Owning<Range> &&
                         std::constructible_from<std::span<const Plan>, const Range&>;

}  // namespace detail

/// Where a call's cos and sin come from. It keeps a copy of a temporary plan, and borrows all else;
/// the call checks what it then finds.
class Angles {
  using Kind = detail::AngleSource::Kind;

 public:
  /// Computed from one plan, once for each token.
  ROPEKIT_INLINE Angles(const Plan& plan ROPEKIT_BORROWED, const Positions& positions) noexcept
      : source_(detail::source_of(plan, positions)) {}
  ROPEKIT_INLINE Angles(const Plan&& plan, const Positions& positions) noexcept
      : source_(detail::source_of(plan, positions)), owns_plan_(true), owned_(plan) {}

  /// Sequence s takes `plans[plan_indices[s]]`. The sequences are the batch, or those of
  /// Positions::packed; with other positions, there may also be an index for each token. The plans
  /// must agree in window, pairing, numerics and number of axes, and may be no temporary.
  ROPEKIT_INLINE Angles(std::span<const Plan> plans, Integers plan_indices ROPEKIT_BORROWED,
                        const Positions& positions) noexcept
      : source_(Kind::plan_by_sequence, plans.empty() ? no_rope : plans[0], positions.rule()) {
    source_.plan_count = static_cast<std::int64_t>(plans.size());
    source_.plan_indices = plan_indices;
  }
  template <detail::TemporaryPlans Range>
  Angles(Range&& temporary_plans, Integers plan_indices, const Positions& positions) = delete;

  /// Read from a Rotation.
  ROPEKIT_INLINE Angles(const Rotation& rotation) noexcept : source_(rotation.data()) {}

  /// Read from the table's row at each position. The table must be this plan's. Errors at the call:
  /// a position with no row; first rows that show another plan, layout or gain, or cos and sin
  /// swapped.
  template <class T>
  ROPEKIT_INLINE Angles(const Plan& plan ROPEKIT_BORROWED, const Table<T>& table,
                        const Positions& positions) noexcept
      : source_(detail::source_of(plan, table, positions)) {}
  template <class T>
  ROPEKIT_INLINE Angles(const Plan&& plan, const Table<T>& table,
                        const Positions& positions) noexcept
      : source_(detail::source_of(plan, table, positions)), owns_plan_(true), owned_(plan) {}

 private:
  friend detail::AngleSource detail::source_of(const Angles& angles) noexcept;

  detail::AngleSource source_;
  bool owns_plan_ = false;
  // clang-format off
  union { Plan owned_; };  // set only with its flag, since it has 10 KB
  // clang-format on
};

namespace detail {

// A borrowed plan may have been replaced since, so its window is read again.
ROPEKIT_INLINE AngleSource source_of(const Angles& angles) noexcept {
  AngleSource source = angles.source_;
  if (source.kind == AngleSource::Kind::stored) return source;
  if (angles.owns_plan_) source.plans = &angles.owned_;
  source.window = window_of(*source.plans);
  source.axis_count = source.plans->axis_count;
  return source;
}

template <class T>
concept AnglesOrRotation =
    std::same_as<std::remove_cvref_t<T>, Angles> || std::same_as<std::remove_cvref_t<T>, Rotation>;

}  // namespace detail

}  // namespace ropekit
