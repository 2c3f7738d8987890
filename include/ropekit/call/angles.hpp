#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <type_traits>

#include "ropekit/call/rotation.hpp"
#include "ropekit/call/table.hpp"
#include "ropekit/positions/positions.hpp"

namespace ropekit {
namespace detail {

struct AngleSource {
  // A shift moves keys that already carry the gain, and by distances rather than to positions.
  enum class Kind { plan, shift, plan_by_sequence, stored, table } kind{};
  Window window{};
  int axis_count{};
  const Plan* plans{};
  std::int64_t plan_count{};
  PositionRule positions{};
  Integers plan_indices{};
  RotationData stored{};
  TableArgs table{};
};

ROPEKIT_INLINE AngleSource source_of(AngleSource::Kind kind, const Plan& plan,
                                     const PositionRule& positions) {
  return {kind, window_of(plan), plan.axis_count, &plan, 1, positions};
}

ROPEKIT_INLINE AngleSource shift_source(const Plan& plan, const PositionRule& deltas) {
  return source_of(AngleSource::Kind::shift, plan, deltas);
}

}  // namespace detail

/// Where a call's cos and sin come from. It borrows its plans, lists and tables; the call checks
/// them.
class Angles {
  using Kind = detail::AngleSource::Kind;

 public:
  /// Computed from one plan, once for each token.
  ROPEKIT_INLINE Angles(const Plan& plan ROPEKIT_BORROWED, const Positions& positions) noexcept
      : source_(detail::source_of(Kind::plan, plan, positions.rule())) {}

  /// Sequence s takes `plans[plan_indices[s]]`. The sequences are the batch, or those of
  /// Positions::packed; with other positions, there may also be an index for each token. The plans
  /// must agree in window, pairing, numerics and number of axes.
  ROPEKIT_INLINE Angles(std::span<const Plan> plans, Integers plan_indices ROPEKIT_BORROWED,
                        const Positions& positions) noexcept
      : source_(detail::source_of(Kind::plan_by_sequence, plans.empty() ? no_rope : plans[0],
                                  positions.rule())) {
    source_.plan_count = static_cast<std::int64_t>(plans.size());
    source_.plan_indices = plan_indices;
  }

  /// Read from a Rotation.
  ROPEKIT_INLINE Angles(const Rotation& rotation) noexcept
      : source_{.kind = Kind::stored, .window = rotation.data().window, .stored = rotation.data()} {
  }

  /// Read from the table's row at each position. The plan gives the window, pairing, axes and
  /// rounding; its frequencies and gain are not used. Errors at the call: a position with no row; a
  /// table from position 0 that turns the opposite way to the plan, as it does for `inverse(plan)`.
  template <class T>
  ROPEKIT_INLINE Angles(const Plan& plan ROPEKIT_BORROWED, const Table<T>& table,
                        const Positions& positions) noexcept
      : source_(detail::source_of(Kind::table, plan, positions.rule())) {
    source_.table = detail::args_of(table);
  }

  /// For the kernels; not part of the API.
  ROPEKIT_INLINE const detail::AngleSource& source() const noexcept { return source_; }

 private:
  detail::AngleSource source_;
};

namespace detail {
template <class T>
concept AnglesOrRotation =
    std::same_as<std::remove_cvref_t<T>, Angles> || std::same_as<std::remove_cvref_t<T>, Rotation>;
}  // namespace detail

}  // namespace ropekit
