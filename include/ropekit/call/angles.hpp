// Where a call's cos and sin come from: a plan, a Rotation that holds them ready, or a Table in
// another library's layout.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "ropekit/call/positions.hpp"
#include "ropekit/core/result.hpp"
#include "ropekit/core/view.hpp"
#include "ropekit/plan/phases.hpp"

namespace ropekit {
namespace detail {

// All that a kernel needs of a plan once cos and sin are known. The window of rotated dims has
// `width` dims from `offset`.
struct RotaryArgs {
  int head_dim{};
  int offset{};
  int width{};
  Pairing pairing{};
  Numerics numerics{};
};

// One token's row of a table is its cos, then its sin, each padded.
ROPEKIT_INLINE constexpr std::int64_t row_floats(int width) {
  return std::int64_t{2} * padded_pairs(width);
}

ROPEKIT_INLINE constexpr RotaryArgs rotary_args_of(const Plan& plan) {
  return {required_head_dim(plan), plan.rotary_offset, plan.rotary_dim, plan.pairing,
          plan.numerics};
}

// A Plan is open data, so nothing in it that steers a memory access is taken on trust.
ROPEKIT_INLINE constexpr Status check_rotary(const RotaryArgs& rotary) {
  const bool fits = rotary.head_dim <= max_head_dim && rotary.width > 0 && rotary.width % 2 == 0 &&
                    rotary.width <= rotary.head_dim && rotary.offset >= 0 &&
                    rotary.offset <= rotary.head_dim - rotary.width;
  const bool is_no_rope =
      rotary.head_dim == no_rope.head_dim && rotary.width == 0 && rotary.offset == 0;
  if (!fits && !is_no_rope) {
    return argument_error(
        "rotary_dim {} from rotary_offset {} is no even window of head_dim {} (at most {}); create "
        "a plan with make_plan, and a rotation with make_rotation",
        rotary.width, rotary.offset, rotary.head_dim, max_head_dim);
  }
  if (rotary.pairing != Pairing::half && rotary.pairing != Pairing::adjacent) {
    return argument_error("pairing is not set; it must be half or adjacent");
  }
  return {};
}

struct RotationArgs {
  RotaryArgs rotary{};
  std::int64_t batch{}, tokens{};
  const float* table{};
  std::uint64_t origin{};
  bool has_positions = false;  // as an int32 for each token, after all rows
  // Of the rows and of the last position as they were stored; 0 if that is not known.
  std::uint32_t checksum{}, position_checksum{};
  std::int64_t checked_row{};  // the last before any padding, whose rows are alike in all plans
};

// This is stored in place of the position of packed padding. The storage has to tell, since C makes
// a rotation again under a prepared call. As a float it is no NaN.
inline constexpr std::int32_t stored_padding = -0x3fffffff;

ROPEKIT_INLINE const float* positions_of(const RotationArgs& stored) {
  return stored.table + stored.batch * stored.tokens * row_floats(stored.rotary.width);
}

ROPEKIT_INLINE std::int32_t stored_position(const RotationArgs& stored, std::int64_t token) {
  return read_value<std::int32_t>(positions_of(stored) + token);
}

// The origin that all of these plans have, as far as theirs are known.
ROPEKIT_INLINE std::uint64_t origin_of(const Plan* plans, std::int64_t count) {
  std::uint64_t origin = plans[0].origin;
  for (std::int64_t i = 1; i < count; ++i) {
    const std::uint64_t own = plans[i].origin;
    if (own != 0 && own != origin) origin = origin == 0 ? own : no_layers_origin;
  }
  return origin;
}

// The Rotation in `size` floats of storage, which must hold its rows.
ROPEKIT_INLINE RotationArgs rotation_in(const float* storage, std::int64_t size,
                                        const RotaryArgs& rotary, std::uint64_t origin,
                                        std::int64_t batch, std::int64_t tokens) {
  const std::int64_t spare = size - batch * tokens * row_floats(rotary.width);
  return {rotary, batch, tokens, storage, origin, spare >= batch * tokens};
}

// Mixes a Rotation's first cos with a few values of a late row, to tell them from those of
// another plan or position. The result is never 0.
ROPEKIT_INLINE std::uint32_t checksum_of(float first, const float* row, int width) {
  const float* const sin = row + padded_pairs(width);
  const std::uint32_t sum = as<std::uint32_t>(row[0]) + 3 * as<std::uint32_t>(sin[width >> 2]) +
                            5 * as<std::uint32_t>(sin[(width >> 1) - 1]) +
                            6 * as<std::uint32_t>(first);
  return sum << 1 | 1;
}

ROPEKIT_INLINE std::uint32_t checksum_of(std::int32_t position) {
  return static_cast<std::uint32_t>(position) << 1 | 1;
}

}  // namespace detail

/// The cos, sin and positions of one step, for all layers that share a plan. It borrows the storage
/// given to make_rotation. Kernels refuse a default-constructed one, and one whose storage they
/// find filled again since.
class Rotation {
 public:
  ROPEKIT_INLINE constexpr Rotation() noexcept = default;

  // For the kernels; not part of the API.
  ROPEKIT_INLINE constexpr explicit Rotation(const detail::RotationArgs& data) : data_(data) {}
  ROPEKIT_INLINE constexpr const detail::RotationArgs& data() const noexcept { return data_; }

 private:
  detail::RotationArgs data_;
};

/// The floats of storage for each token of a Rotation: its cos and sin, and one for its position.
ROPEKIT_INLINE constexpr std::size_t rotation_floats_per_token(const Plan& plan) noexcept {
  return static_cast<std::size_t>(detail::row_floats(plan.rotary_dim) + 1);
}

/// The shape of one row of a table, for a window of r dims.
enum class TableLayout {
  cos_then_sin,  ///< One array, [rows, r].
  separate,      ///< Two arrays, [rows, r / 2].
  halves_twice,  ///< Two arrays, [rows, r]: (a, b, ..., a, b, ...).
  values_twice,  ///< Two arrays, [rows, r]: (a, a, b, b, ...).
};

/// A table in the caller's memory, gain included. `rows` lets a wrong row width be noticed.
template <class T>
struct Table {
  TableLayout layout{};
  std::int64_t rows{};
  std::span<T> cos{};
  std::span<T> sin{};  ///< Empty for `cos_then_sin`.
};

/// vLLM's and FlashInfer's `cos_sin_cache`, which is [rows, rotary_dim]: cos, then sin.
template <class T>
ROPEKIT_INLINE constexpr Table<T> vllm_table(std::span<T> cache, std::int64_t rows) noexcept {
  return {TableLayout::cos_then_sin, rows, cache, {}};
}

/// The `cos_cache` and `sin_cache` of ONNX's RotaryEmbedding. Each is [rows, rotary_dim / 2].
template <class T>
ROPEKIT_INLINE constexpr Table<T> onnx_table(std::span<T> cos, std::span<T> sin,
                                             std::int64_t rows) noexcept {
  return {TableLayout::separate, rows, cos, sin};
}

/// What the rotary module of most transformers models returns. Cohere's is `values_twice`.
/// That has a row for each token, not each position: rotate from it with Positions::start(0).
template <class T>
ROPEKIT_INLINE constexpr Table<T> transformers_table(std::span<T> cos, std::span<T> sin,
                                                     std::int64_t rows) noexcept {
  return {TableLayout::halves_twice, rows, cos, sin};
}

class Angles;

namespace detail {

// A Table without its static type.
struct TableArgs {
  const void* cos{};
  const void* sin{};
  std::int64_t cos_size{}, sin_size{}, rows{};
  TableLayout layout{};
  DType type{};
};

template <class T>
ROPEKIT_INLINE TableArgs args_of(const Table<T>& table) {
  return {table.cos.data(),
          table.sin.data(),
          static_cast<std::int64_t>(table.cos.size()),
          static_cast<std::int64_t>(table.sin.size()),
          table.rows,
          table.layout,
          element_dtype<T>()};
}

template <class T>
ROPEKIT_INLINE TableArgs writable_args_of(const Table<T>& table) {
  static_assert(!std::is_const_v<T>, "the table must be writable");
  return args_of(table);
}

// The elements in one row of either array, for a window of `width` dims.
ROPEKIT_INLINE int row_size(const TableArgs& table, int width) {
  return table.layout == TableLayout::separate ? width / 2 : width;
}

// As in TensorArgs, each union is set only for the kinds that read it.
struct AngleSource {
  // A shift moves keys that already carry the gain, and by distances rather than to positions.
  enum class Kind { plan, shift, plan_by_sequence, stored, table };

  ROPEKIT_INLINE AngleSource() {}  // NOLINT(modernize-use-equals-default): that would be deleted
  ROPEKIT_INLINE AngleSource(Kind own_kind, const Plan& plan, const PositionRule& rule)
      : kind(own_kind),
        rotary(rotary_args_of(plan)),
        axis_count(plan.axis_count),
        plans(&plan),
        plan_count(1),
        positions(rule) {}
  ROPEKIT_INLINE explicit AngleSource(const RotationArgs& rotation)
      : kind(Kind::stored), rotary(rotation.rotary), stored(rotation) {}

  Kind kind{};
  RotaryArgs rotary{};
  int axis_count{};
  // The plan cannot change, and has passed check_frequencies. A list of plans ignores this.
  bool has_checked_plan = false;
  const Plan* plans{};
  std::int64_t plan_count{};
  // clang-format off
  union { PositionRule positions; RotationArgs stored; };
  union { Integers plan_indices; TableArgs table; };
  // clang-format on
};

ROPEKIT_INLINE std::uint64_t origin_of(const AngleSource& source) {
  return source.kind == AngleSource::Kind::stored ? source.stored.origin
                                                  : origin_of(source.plans, source.plan_count);
}

// How many of a call's tokens come before packed padding. The source must have been checked.
ROPEKIT_INLINE std::int64_t live_tokens(const AngleSource& source, std::int64_t tokens) {
  if (source.kind != AngleSource::Kind::stored) {
    const PositionRule& rule = source.positions;
    return rule.kind == PositionRule::Kind::packed ? rule.list[rule.list.size() - 1] : tokens;
  }
  if (!source.stored.has_positions) return tokens;
  std::int64_t live = 0;
  // The first try is the last token, which mostly ends the search.
  for (std::int64_t end = tokens, t = end - 1; live < end; t = (live + end) / 2) {
    if (stored_position(source.stored, t) == stored_padding) {
      end = t;
    } else {
      live = t + 1;
    }
  }
  return live;
}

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

// A temporary vector or array of plans.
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
  /// Positions::packed, whose padding takes plan 0; with other positions, there may also be an
  /// index for each token. The plans must agree in window, pairing, numerics and number of axes,
  /// and must not be a temporary.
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
  source.rotary = rotary_args_of(*source.plans);
  source.axis_count = source.plans->axis_count;
  return source;
}

template <class T>
concept AnglesOrRotation =
    std::same_as<std::remove_cvref_t<T>, Angles> || std::same_as<std::remove_cvref_t<T>, Rotation>;

}  // namespace detail

}  // namespace ropekit
