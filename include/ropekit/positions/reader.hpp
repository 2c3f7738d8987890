// Checks a PositionRule against a call's shape, then answers where each token lies.
#pragma once

#include <cstdint>

#include "ropekit/core/limits.hpp"
#include "ropekit/core/region.hpp"
#include "ropekit/positions/positions.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

struct PositionBounds {
  std::int64_t low = -max_position;
  std::int64_t high = max_position;
  const char* what = "position";
  const char* reason = "";  // ends the message
};

class PositionReader {
  using Kind = PositionRule::Kind;

 public:
  explicit PositionReader(const PositionRule& rule) : rule_(rule) {}

  int axes() const { return rule_.axes; }

  ROPEKIT_INLINE bool is_in(const Region& region) const {
    return overlap(region, rule_.list) || overlap(region, rule_.starts);
  }

  ROPEKIT_INLINE Status check(std::int64_t batch, std::int64_t tokens, int plan_axes,
                              const PositionBounds& bounds) {
    batch_ = batch;
    tokens_ = tokens;
    if (rule_.axes != 1 && rule_.axes != max(plan_axes, 1)) {
      return argument_error("positions has {} axes; the plan takes {}{}", rule_.axes, plan_axes,
                            plan_axes == 1 ? "" : ", or 1 for text");
    }
    ROPEKIT_TRY(check_readable("positions", rule_.list));
    switch (rule_.kind) {
      case Kind::start: return check_run(rule_.start, tokens_, bounds);
      case Kind::constant: return check_run(rule_.start, 1, bounds);
      case Kind::ids: return check_ids(bounds);
      case Kind::packed: return check_packed(bounds);
      default: return check_offsets(bounds);
    }
  }

  // After check(): one position for each axis. Tokens must be asked for in order.
  ROPEKIT_INLINE void read(std::int64_t b, std::int64_t t, std::int32_t* at) {
    if (rule_.kind != Kind::ids) {
      at[0] = static_cast<std::int32_t>(counted(b, t));
      return;
    }
    const std::int64_t first = rule_.first_column + b * batch_stride_ + t;
    for (int axis = 0; axis < rule_.axes; ++axis) {
      at[axis] = static_cast<std::int32_t>(rule_.list[first + axis * axis_stride_]);
    }
  }

 private:
  ROPEKIT_INLINE std::int64_t counted(std::int64_t b, std::int64_t t) {
    const Integers& list = rule_.list;
    switch (rule_.kind) {
      case Kind::start: return rule_.start + t;
      case Kind::constant: return rule_.start;
      case Kind::offsets: return list[b] + t;
      case Kind::left_padded: return rule_.start - list[b] + t;
      default:
        while (list[sequence_ + 1] <= t) ++sequence_;
        return packed_start(sequence_) + t - list[sequence_];
    }
  }

  std::int64_t packed_start(std::int64_t s) const {
    return rule_.starts.size() == 0 ? 0 : rule_.starts[s];
  }

  ROPEKIT_INLINE static Status check_run(std::int64_t first, std::int64_t count,
                                         const PositionBounds& bounds) {
    if (count == 0 || (first >= bounds.low && first <= bounds.high - (count - 1))) return {};
    const bool starts_inside = first >= bounds.low && first <= bounds.high;
    return argument_error("{} {} is outside {} to {}{}", bounds.what,
                          starts_inside ? first + count - 1 : first, bounds.low, bounds.high,
                          bounds.reason);
  }

  [[gnu::noinline]] Status check_ids(const PositionBounds& bounds) {
    const std::int64_t size = rule_.list.size();
    axis_stride_ = rule_.axes == 1 ? size : size / rule_.axes;
    if (axis_stride_ * rule_.axes != size) {
      return argument_error("positions has {} ids, which is not {} equal rows", size, rule_.axes);
    }
    const std::int64_t first = rule_.first_column;
    if (first < 0 || first > axis_stride_ || rule_.columns > axis_stride_ - first) {
      return argument_error("{} columns from column {} do not fit rows of {} positions",
                            rule_.columns, first, axis_stride_);
    }
    const std::int64_t columns = rule_.columns == -1 ? axis_stride_ - first : rule_.columns;
    if (columns != axis_stride_ && batch_ > 1) {
      return argument_error("a chunk of the positions' columns needs a batch of 1, not {}", batch_);
    }
    if (columns != tokens_ && columns != batch_ * tokens_) {
      return argument_error("positions has {} ids in a row, for a batch of {} with {} tokens each",
                            columns, batch_, tokens_);
    }
    batch_stride_ = columns == tokens_ ? 0 : tokens_;
    for (int axis = 0; axis < rule_.axes; ++axis) {
      for (std::int64_t i = first; i < first + columns; ++i) {
        ROPEKIT_TRY(check_run(rule_.list[axis * axis_stride_ + i], 1, bounds));
      }
    }
    return {};
  }

  [[gnu::noinline]] Status check_offsets(const PositionBounds& bounds) {
    const bool padded = rule_.kind == Kind::left_padded;
    if (rule_.list.size() != batch_) {
      return argument_error("positions has {} {}; it needs one for each of the {} sequences",
                            rule_.list.size(), padded ? "padding counts" : "offsets", batch_);
    }
    for (std::int64_t b = 0; b < batch_; ++b) {
      if (padded && (rule_.list[b] < 0 || rule_.start < 0)) {
        return argument_error("padding[{}] is {} and first_column is {}; neither may be negative",
                              b, rule_.list[b], rule_.start);
      }
      ROPEKIT_TRY(check_run(padded ? rule_.start - rule_.list[b] : rule_.list[b], tokens_, bounds));
    }
    return {};
  }

  [[gnu::noinline]] Status check_packed(const PositionBounds& bounds) const {
    const Integers& ends = rule_.list;
    const std::int64_t sequences = ends.size() - 1;
    if (batch_ != 1) return argument_error("packed positions need a batch of 1, not {}", batch_);
    if (sequences < 0 || ends[0] != 0 || ends[sequences] != tokens_) {
      return argument_error("cumulative_lengths must run from 0 to the {} tokens", tokens_);
    }
    ROPEKIT_TRY(check_readable("starts", rule_.starts));
    if (rule_.starts.size() != 0 && rule_.starts.size() != sequences) {
      return argument_error("starts has {} values; it needs one for each of the {} sequences",
                            rule_.starts.size(), sequences);
    }
    for (std::int64_t s = 0; s < sequences; ++s) {
      if (ends[s + 1] < ends[s] || ends[s + 1] > tokens_) {
        return argument_error("cumulative_lengths[{}] is {}; it must be from {} to {}", s + 1,
                              ends[s + 1], ends[s], tokens_);
      }
      ROPEKIT_TRY(check_run(packed_start(s), ends[s + 1] - ends[s], bounds));
    }
    return {};
  }

  const PositionRule& rule_;
  std::int64_t batch_ = 0;
  std::int64_t tokens_ = 0;
  std::int64_t axis_stride_ = 0;
  std::int64_t batch_stride_ = 0;
  std::int64_t sequence_ = 0;  // the packed sequence that holds the last token asked for
};

}  // namespace ropekit::detail::inline ROPEKIT_ISA
