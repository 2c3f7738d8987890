#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <type_traits>

#include "ropekit/call/rotation.hpp"
#include "ropekit/call/table.hpp"
#include "ropekit/positions/positions.hpp"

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

ROPEKIT_INLINE const AngleSource& source_of(const Angles& angles) noexcept;

}  // namespace detail

/// Where a call's cos and sin come from. It borrows its plans, lists and tables; the call checks
/// them.
class Angles {
  using Kind = detail::AngleSource::Kind;

 public:
  /// Computed from one plan, once for each token.
  ROPEKIT_INLINE Angles(const Plan& plan ROPEKIT_BORROWED, const Positions& positions) noexcept
      : source_(Kind::plan, plan, positions.rule()) {}

  /// Sequence s takes `plans[plan_indices[s]]`. The sequences are the batch, or those of
  /// Positions::packed; with other positions, there may also be an index for each token. The plans
  /// must agree in window, pairing, numerics and number of axes.
  ROPEKIT_INLINE Angles(std::span<const Plan> plans, Integers plan_indices ROPEKIT_BORROWED,
                        const Positions& positions) noexcept
      : source_(Kind::plan_by_sequence, plans.empty() ? no_rope : plans[0], positions.rule()) {
    source_.plan_count = static_cast<std::int64_t>(plans.size());
    source_.plan_indices = plan_indices;
  }

  /// Read from a Rotation.
  ROPEKIT_INLINE Angles(const Rotation& rotation) noexcept : source_(rotation.data()) {}

  /// Read from the table's row at each position. The plan gives the window, pairing, axes and
  /// rounding; its frequencies and gain are not used. Errors at the call: a position with no row; a
  /// table from position 0 that turns the opposite way to the plan, as it does for `inverse(plan)`.
  template <class T>
  ROPEKIT_INLINE Angles(const Plan& plan ROPEKIT_BORROWED, const Table<T>& table,
                        const Positions& positions) noexcept
      : source_(Kind::table, plan, positions.rule()) {
    source_.table = detail::args_of(table);
  }

 private:
  friend const detail::AngleSource& detail::source_of(const Angles& angles) noexcept;

  detail::AngleSource source_;
};

namespace detail {

ROPEKIT_INLINE const AngleSource& source_of(const Angles& angles) noexcept {
  return angles.source_;
}

template <class T>
concept AnglesOrRotation =
    std::same_as<std::remove_cvref_t<T>, Angles> || std::same_as<std::remove_cvref_t<T>, Rotation>;

}  // namespace detail

}  // namespace ropekit
