// MRoPE positions of a prompt that is given as segments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <utility>

#include "ropekit/multimodal/family_rules.hpp"

namespace ropekit {
namespace detail {

inline Status check_rules(const MultimodalRules& rules) {
  if (static_cast<std::size_t>(rules.video_time) - 1 >= std::size(family_rules)) {
    return argument_error("the rules' video_time is not set");
  }
  if (rules.temporal_merge_size < 1 || rules.audio_window < 1 ||
      !is_within(rules.seconds_per_chunk, 1e-9, 1e9)) {
    return argument_error(
        "temporal_merge_size is {}, audio_window {} and seconds_per_chunk {}; all must be positive",
        rules.temporal_merge_size, rules.audio_window, rules.seconds_per_chunk);
  }
  return {};
}

inline Status check_count(const char* what, std::int64_t count) {
  if (count >= 0 && count <= max_sequence_length) return {};
  return argument_error("a segment has {} {}; it must have from 0 to {}", count, what,
                        max_sequence_length);
}

// The grid of an image or video, in tokens.
inline Result<Grid> merged_grid(const MultimodalRules& rules, const Segment& segment) {
  ROPEKIT_TRY(check_grid(segment.grid, rules.spatial_merge_size));
  const auto [frames, height, width] = segment.grid;
  const int step = segment.kind == Segment::Kind::video ? rules.temporal_merge_size : 1;
  if (frames % step != 0) {
    return argument_error("a video has {} frames, which temporal_merge_size {} must divide", frames,
                          step);
  }
  if (rule_of(rules).counts_seconds && segment.kind == Segment::Kind::video &&
      !(is_within(segment.seconds_per_grid, 0, 1e9) &&
        is_within(rules.tokens_per_second, 1e-9, 1e9))) {
    return argument_error(
        "seconds per grid is {} and tokens_per_second is {}; they must be from 0 and 1e-9 to 1e9",
        segment.seconds_per_grid, rules.tokens_per_second);
  }
  return Grid{frames / step, height / rules.spatial_merge_size,
              width / rules.spatial_merge_size + rule_of(rules).extra_columns};
}

// The markers and slices of a canvas.
inline Result<std::int64_t> count_canvas_tokens(const MultimodalRules& rules,
                                                const Segment& segment) {
  const auto& [each, rows, columns, trailing] = segment.slices;
  ROPEKIT_TRY(check_count("trailing newlines", trailing));
  if (segment.grid.frames != 1) {
    return argument_error("a canvas has {} frames; give each a segment", segment.grid.frames);
  }
  if (rows == 0 && columns == 0) return 2 + trailing;
  const auto patches = check_grid({1, each.height, each.width}, rules.spatial_merge_size);
  ROPEKIT_TRY(patches);
  ROPEKIT_TRY(check_grid({*patches, rows, columns}, 1));
  const std::int64_t tokens = *patches / rules.spatial_merge_size / rules.spatial_merge_size;
  return 2 + rows * columns * (tokens + 2) + rows - 1 + trailing;
}

inline Result<std::int64_t> count_tokens(const MultimodalRules& rules, const Segment& segment) {
  if (segment.kind == Segment::Kind::text || segment.kind == Segment::Kind::audio) {
    ROPEKIT_TRY(check_count("tokens", segment.tokens));
    return segment.tokens;
  }
  const FamilyRule& rule = rule_of(rules);
  const bool takes_audio = rule.audio_tokens != nullptr && segment.kind == Segment::Kind::video;
  if ((segment.audio_tokens != 0 && !takes_audio) ||
      (segment.slices.rows != 0 && !rule.has_slices)) {
    return argument_error("a segment has audio or slices, for which these rules have no place");
  }
  ROPEKIT_TRY(check_count("audio tokens", segment.audio_tokens));
  const Result<Grid> size = merged_grid(rules, segment);
  ROPEKIT_TRY(size);
  const Result<std::int64_t> more = rule.has_slices            ? count_canvas_tokens(rules, segment)
                                    : segment.audio_tokens > 0 ? segment.audio_tokens + 4
                                                               : 0;
  ROPEKIT_TRY(more);
  return size->frames * size->height * size->width + *more;
}

inline Error segment_overflows(std::size_t index) {
  return argument_error("segment {} overflows the limit of {} tokens or positions", index,
                        max_sequence_length);
}

}  // namespace detail

/// Text and audio count up on all axes. An image or video that starts at s puts its tokens at
/// (s + time, s + row, s + column), as VideoTime says; what follows starts at its largest position
/// plus one. Errors: a bad grid or count, or positions past `max_position`.
inline Result<PromptPositions> prompt_positions(const MultimodalRules& rules,
                                                std::span<const Segment> segments) {
  ROPEKIT_TRY(detail::check_rules(rules));
  std::int64_t tokens = 0;
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const Result<std::int64_t> count = detail::count_tokens(rules, segments[i]);
    ROPEKIT_TRY(count);
    tokens += *count;
    if (tokens > max_sequence_length) return detail::segment_overflows(i);
  }
  const detail::FamilyRule& rule = detail::rule_of(rules);
  detail::Placer placer(tokens, rule.is_fractional);
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const Segment& segment = segments[i];
    if (segment.kind == Segment::Kind::text || segment.kind == Segment::Kind::audio) {
      placer.put_run(segment.kind, segment.tokens);
    } else {
      rule.place({rules, segment, *detail::merged_grid(rules, segment)}, placer);
      placer.move_on();
    }
    if (placer.overflows()) return detail::segment_overflows(i);
  }
  return std::move(placer).finish();
}

/// The position, on all axes, of a generated token. `cache_position` counts the request's
/// unpadded tokens before it, evicted ones too. Error: the result is not from 0 to `max_position`.
constexpr Result<std::int64_t> decode_position(std::int64_t cache_position,
                                               std::int64_t delta) noexcept {
  if (cache_position < 0 || delta < -cache_position || delta > max_position - cache_position) {
    return detail::argument_error("cache position {} plus delta {} is outside 0 to {}",
                                  cache_position, delta, max_position);
  }
  return cache_position + delta;
}

}  // namespace ropekit
