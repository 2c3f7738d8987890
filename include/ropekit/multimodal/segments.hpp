// MRoPE positions of a prompt that is given as segments: the types, one function for each VideoTime
// that places an image or a video, and the checks that come before.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "ropekit/core/math.hpp"
#include "ropekit/multimodal/rules.hpp"

namespace ropekit {

/// A stretch of a prompt. Markers such as vision-start, and Qwen3-VL's timestamps, are text
/// segments, except those that `audio_tokens` and `slices` say they include.
struct Segment {
  enum class Kind { text, image, video, audio } kind{};
  std::int64_t tokens{};        ///< The length of text or audio.
  Grid grid{};                  ///< The patches of an image or video.
  double seconds_per_grid = 1;  ///< The seconds in one step of a video, where time counts.
  /// The audio tokens mixed into a video. With any, the segment includes two markers at each end.
  std::int64_t audio_tokens{};
  /// Under VideoTime::canvas, `grid` is one frame's thumbnail. The segment includes a marker at
  /// each end of it and of each slice, a newline between rows of slices, and those that trail.
  struct Slices {
    Grid each{};
    std::int64_t rows{}, columns{}, trailing_newlines{};
  } slices{};

  /// A segment of each kind; prompt_positions checks them.
  static constexpr Segment text(std::int64_t count) { return {Kind::text, count}; }
  static constexpr Segment audio(std::int64_t count) { return {Kind::audio, count}; }
  static constexpr Segment image(Grid size) { return {Kind::image, 0, size}; }
  static constexpr Segment video(Grid size, double seconds = 1) {
    return {Kind::video, 0, size, seconds};
  }
};

/// One request's positions. Keep it with the request, for decode_position.
struct PromptPositions {
  /// [3, tokens]: time, height and width, for `Positions::axes(ids, 3)`. Padding gets 0.
  std::vector<std::int32_t> ids;
  /// transformers' `rope_deltas`: `next_position`, less the number of tokens that are not padding.
  std::int64_t delta = 0;
  /// The indices of the tokens that stand for image, video and audio features, in order.
  std::vector<std::int32_t> image_tokens, video_tokens, audio_tokens{};
  /// Under VideoTime::merged_audio `ids` is empty, and these are for `Positions::fractional`.
  std::vector<float> fractional_ids{};
  /// Under that rule, a generated token lies this much, less than 1, past its decode_position.
  double delta_fraction = 0;
  /// The largest position plus one, where the first generated token lies.
  std::int64_t next_position = 0;
};

namespace detail {

// A token's position on each axis, counted from the start of its segment.
struct TokenOffset {
  double time, height, width;
};

// Collects a prompt's positions, token by token.
class Placer {
 public:
  // Fractional positions take float32 steps, as in the model.
  Placer(std::int64_t tokens, bool is_fractional)
      : tokens_(static_cast<std::size_t>(tokens)), start_(0, is_fractional) {
    out_.fractional_ids.resize(is_fractional ? 3 * tokens_ : 0);
    out_.ids.resize(is_fractional ? 0 : 3 * tokens_);
  }

  double at(double offset) const { return (start_ + offset).value; }
  bool overflows() const { return largest_ > max_position; }

  void put(Segment::Kind kind, const TokenOffset& offset) {
    const auto token = static_cast<std::int32_t>(placed_);
    if (kind == Segment::Kind::image) out_.image_tokens.push_back(token);
    if (kind == Segment::Kind::video) out_.video_tokens.push_back(token);
    if (kind == Segment::Kind::audio) out_.audio_tokens.push_back(token);
    std::size_t index = placed_++;
    for (const double position : {at(offset.time), at(offset.height), at(offset.width)}) {
      largest_ = max(largest_, position);
      recent_ = max(recent_, position);
      if (start_.round_to_float32) {
        out_.fractional_ids[index] = static_cast<float>(position);
      } else if (position <= max_position) {
        out_.ids[index] = static_cast<std::int32_t>(position);
      }
      index += tokens_;
    }
  }

  void put_marker(double height, double width) { put(Segment::Kind::text, {0, height, width}); }

  // Counts up on all axes, and moves the start past them.
  void put_run(Segment::Kind kind, std::int64_t count) {
    for (double i = 0; i < static_cast<double>(count); ++i) put(kind, {i, i, i});
    if (kind == Segment::Kind::text) {
      start_ = start_ + static_cast<double>(count);
      forget_recent();
    } else {
      advance_start();
    }
  }

  // Moves the start to just past the largest recent position.
  void advance_start() {
    if (recent_ >= 0) start_ = Real(recent_, start_.round_to_float32) + 1;
    forget_recent();
  }
  void forget_recent() { recent_ = -1; }

  PromptPositions finish() && {
    const Real delta = Real(largest_, start_.round_to_float32) + 1 - static_cast<double>(tokens_);
    out_.delta = static_cast<std::int64_t>(floor(delta.value));
    out_.delta_fraction = delta.value - floor(delta.value);
    out_.next_position = out_.delta + static_cast<std::int64_t>(tokens_);
    return std::move(out_);
  }

 private:
  std::size_t tokens_;
  std::size_t placed_ = 0;
  Real start_;
  double largest_ = -1;
  double recent_ = -1;  // The largest position since forget_recent.
  PromptPositions out_;
};

// A checked image or video, with its grid in tokens.
struct Picture {
  const MultimodalRules& rules;
  const Segment& segment;
  Grid size;

  bool is_video() const { return segment.kind == Segment::Kind::video; }
  double longer_side() const { return static_cast<double>(max(size.height, size.width)); }

  // Visits the tokens in order. A frame's first lies at origin_of(frame).
  template <class Origin, class Visit>
  void for_each_token(const Origin& origin_of, const Visit& visit) const {
    for (std::int64_t frame = 0; frame < size.frames; ++frame) {
      const TokenOffset origin = origin_of(static_cast<double>(frame));
      for (std::int64_t row = 0; row < size.height; ++row) {
        for (std::int64_t column = 0; column < size.width; ++column) {
          visit(TokenOffset{origin.time, origin.height + static_cast<double>(row),
                            origin.width + static_cast<double>(column)});
        }
      }
    }
  }

  template <class Origin>
  void place(Placer& placer, const Origin& origin_of) const {
    for_each_token(origin_of, [&](const TokenOffset& offset) { placer.put(segment.kind, offset); });
  }
};

inline void place_by_frame_index(const Picture& picture, Placer& placer) {
  picture.place(placer, [](double frame) { return TokenOffset{frame, 0, 0}; });
}

// This takes the model's own float32 steps, in which a product near a whole number may round to it.
inline void place_by_seconds(const Picture& picture, Placer& placer) {
  if (!picture.is_video()) return place_by_frame_index(picture, placer);
  const Real step = Real(picture.segment.seconds_per_grid, true) * picture.rules.tokens_per_second;
  picture.place(placer, [&](double frame) {
    return TokenOffset{floor(min((step * frame).value, 0x1p32)), 0, 0};
  });
}

inline void place_diagonal_frames(const Picture& picture, Placer& placer) {
  picture.place(placer, [&](double frame) {
    const double corner = frame * picture.longer_side();
    return TokenOffset{corner, corner, corner};
  });
}

inline void place_separate_frames(const Picture& picture, Placer& placer) {
  if (!picture.is_video()) return place_by_frame_index(picture, placer);
  place_diagonal_frames(picture, placer);
}

inline double frame_time(const Picture& picture, double frame) {
  const Real seconds = Real(frame, true) * picture.segment.seconds_per_grid;
  return min((seconds * picture.rules.tokens_per_second).value, 0x1p32);
}

// Interleaves a video's tokens with its audio's, which start together. `rank_of` gives a token's
// rank from its time and the rank before it. The lower rank goes first, and at a tie the video.
template <class Origin, class Rank, class Put>
void mix_in_audio(const Picture& picture, const Origin& origin_of, const Rank& rank_of,
                  const Put& put) {
  double audio = 0;
  double audio_rank = rank_of(0.0, 0.0);
  const auto put_audio_before = [&](double rank) {
    while (audio < static_cast<double>(picture.segment.audio_tokens) && audio_rank < rank) {
      put(Segment::Kind::audio, TokenOffset{audio, audio, audio}, audio_rank);
      audio_rank = rank_of(++audio, audio_rank);
    }
  };
  double rank = 0;
  picture.for_each_token(origin_of, [&](const TokenOffset& offset) {
    rank = rank_of(offset.time, rank);
    put_audio_before(rank);
    put(Segment::Kind::video, offset, rank);
  });
  put_audio_before(0x1p62);
}

inline void place_chunked_audio(const Picture& picture, Placer& placer) {
  const auto origin_of = [&](double frame) {
    return TokenOffset{floor(frame_time(picture, frame)), 0, 0};
  };
  if (picture.segment.audio_tokens == 0) return picture.place(placer, origin_of);
  const auto put_two_markers = [&] {
    placer.put_marker(0, 0);
    placer.put_run(Segment::Kind::text, 1);
  };
  const double chunk =
      floor((Real(picture.rules.tokens_per_second) * picture.rules.seconds_per_chunk).value);
  const auto chunk_of = [&](double time, double before) {
    return time >= (before + 1) * chunk ? before + 1 : before;
  };
  put_two_markers();
  Segment::Kind last_kind{};
  double last_chunk = 0;
  mix_in_audio(picture, origin_of, chunk_of,
               [&](Segment::Kind kind, TokenOffset offset, double number) {
                 // The model goes on from its last chunk, even if an earlier one reached further.
                 if (kind != last_kind || number != last_chunk) placer.forget_recent();
                 last_kind = kind;
                 last_chunk = number;
                 placer.put(kind, offset);
               });
  placer.advance_start();
  put_two_markers();
}

inline void place_merged_audio(const Picture& picture, Placer& placer) {
  const auto origin_of = [&](double frame) {
    return TokenOffset{frame_time(picture, frame), 0, 0};
  };
  if (picture.segment.audio_tokens == 0) return picture.place(placer, origin_of);
  placer.put_run(Segment::Kind::text, 2);
  Segment::Kind last_kind{};
  mix_in_audio(
      picture, origin_of, [&](double time, double /*before*/) { return placer.at(time); },
      [&](Segment::Kind kind, TokenOffset offset, double /*rank*/) {
        // The model goes on from the tail of whichever lasts longer.
        if (kind != last_kind) placer.forget_recent();
        last_kind = kind;
        placer.put(kind, offset);
      });
  placer.advance_start();
  placer.put_run(Segment::Kind::text, 2);
}

// Returns point i of `count` from 0 to `last`, rounded with ties to even. Like torch.linspace, it
// counts from the nearer end in float32.
inline double rounded_linspace(std::int64_t i, std::int64_t count, double last) {
  if (count == 1) return 0;
  const double step = (Real(last, true) / static_cast<double>(count - 1)).value;
  const Real unrounded = i < count / 2 ? Real(step) * static_cast<double>(i)
                                       : last - Real(step) * static_cast<double>(count - 1 - i);
  const double x = round_to_float(unrounded.value);
  const double nearest = floor(x + 0.5);
  const bool is_odd = floor(nearest / 2) != nearest / 2;
  return nearest - x == 0.5 && is_odd ? nearest - 1 : nearest;
}

inline void place_canvas(const Picture& thumbnail, Placer& placer) {
  const Segment::Slices& slices = thumbnail.segment.slices;
  const std::int64_t merge = thumbnail.rules.spatial_merge_size;
  const Picture slice{thumbnail.rules,
                      thumbnail.segment,
                      {1, slices.each.height / merge, slices.each.width / merge}};
  const bool is_sliced = slices.rows > 0;
  const Grid& size = thumbnail.size;
  const auto height =
      static_cast<double>(is_sliced ? slices.rows * slice.size.height : size.height);
  const auto width =
      static_cast<double>(is_sliced ? slices.columns * slice.size.width : size.width);

  const double before = placer.at(0) > 0 ? -1 : 0;
  placer.put_marker(before, before);
  for (std::int64_t i = 0; i < size.height * size.width; ++i) {
    placer.put(thumbnail.segment.kind,
               {0, rounded_linspace(i / size.width, size.height, height - 1),
                rounded_linspace(i % size.width, size.width, width - 1)});
  }
  placer.put_marker(height, width);
  const auto tall = static_cast<double>(slice.size.height);
  const auto wide = static_cast<double>(slice.size.width);
  for (double top = 0; is_sliced && top < height; top += tall) {
    if (top > 0) placer.put_marker(top - 1, width);
    for (double left = 0; left < width; left += wide) {
      placer.put_marker(top, left);
      slice.place(placer, [&](double /*frame*/) { return TokenOffset{0, top, left}; });
      placer.put_marker(top + tall - 1, left + wide - 1);
    }
  }
  for (std::int64_t i = 0; i < slices.trailing_newlines; ++i) placer.put_marker(0, 0);
}

// All that the checks and the parser of prompts know of a VideoTime.
struct VideoRule {
  void (*place)(const Picture&, Placer&);
  bool counts_seconds = false;
  bool frame_by_frame = false;  // A video's frames have other tokens between them.
  int extra_columns = 0;
  // The audio tokens for so many frames of a spectrogram; null for a model that has none.
  std::int64_t (*audio_tokens)(std::int64_t frames, std::int64_t window) = nullptr;
  bool is_fractional = false;
  bool has_slices = false;
};

// The rows are in the order of VideoTime.
inline constexpr VideoRule video_rules[] = {
    {.place = place_by_frame_index},
    {.place = place_by_seconds, .counts_seconds = true},
    {.place = place_separate_frames, .frame_by_frame = true},
    {.place = place_diagonal_frames, .extra_columns = 1},
    {.place = place_chunked_audio,
     .counts_seconds = true,
     .audio_tokens = [](std::int64_t frames, std::int64_t /*window*/) { return (frames + 1) / 4; }},
    {.place = place_merged_audio,
     .counts_seconds = true,
     .audio_tokens =
         [](std::int64_t frames, std::int64_t window) {
           return frames / (2 * window) * 13 + (frames % (2 * window) + 7) / 8;
         },
     .is_fractional = true},
    {.place = place_canvas, .has_slices = true}};

// The rules must have passed check_rules.
inline const VideoRule& rule_of(const MultimodalRules& rules) {
  return video_rules[static_cast<std::size_t>(rules.video_time) - 1];
}

inline Status check_rules(const MultimodalRules& rules) {
  if (static_cast<std::size_t>(rules.video_time) - 1 >= std::size(video_rules)) {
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

// Returns the grid of an image or video, in tokens.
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

// Counts the markers and slices that come with a canvas's thumbnail.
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
  const VideoRule& rule = rule_of(rules);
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
  const detail::VideoRule& rule = detail::rule_of(rules);
  detail::Placer placer(tokens, rule.is_fractional);
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const Segment& segment = segments[i];
    if (segment.kind == Segment::Kind::text || segment.kind == Segment::Kind::audio) {
      placer.put_run(segment.kind, segment.tokens);
    } else {
      rule.place({rules, segment, *detail::merged_grid(rules, segment)}, placer);
      placer.advance_start();
    }
    if (placer.overflows()) return detail::segment_overflows(i);
  }
  return std::move(placer).finish();
}

/// The position, on all axes, of a generated token that follows the prompt and `generated` others,
/// however the prompt was padded and whatever the cache has evicted.
/// Errors: `generated` is negative; the result is past `max_position`.
inline Result<std::int64_t> decode_position(const PromptPositions& prompt,
                                            std::int64_t generated) noexcept {
  const std::int64_t first = prompt.next_position;
  if (generated < 0 || first < 0 || generated > max_position - first) {
    return detail::argument_error("generated token {} after position {} is outside 0 to {}",
                                  generated, first, max_position);
  }
  return first + generated;
}

/// The same from a delta alone. `unpadded_tokens` counts the request's tokens before this one,
/// evicted ones too. It is not the cache position if the cache holds padding.
constexpr Result<std::int64_t> decode_position(std::int64_t unpadded_tokens,
                                               std::int64_t delta) noexcept {
  if (unpadded_tokens < 0 || delta < -unpadded_tokens || delta > max_position - unpadded_tokens) {
    return detail::argument_error("{} tokens plus delta {} is outside 0 to {}", unpadded_tokens,
                                  delta, max_position);
  }
  return unpadded_tokens + delta;
}

}  // namespace ropekit
