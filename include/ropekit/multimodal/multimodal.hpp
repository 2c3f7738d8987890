// MRoPE positions of a prompt that is given as token ids and grids. The ids are parsed into
// Segments, and the positions of those are spread over the padding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "ropekit/core/integers.hpp"
#include "ropekit/multimodal/segments.hpp"

namespace ropekit {

// From token ids to Segments.

/// One prompt as a transformers processor gives it. It borrows its lists.
struct Prompt {
  Integers input_ids{};
  Integers attention_mask{};  ///< 1 for a token and 0 for padding; empty if there is no padding.
  /// Under VideoTime::canvas, these two hold `target_sizes`: a grid of one frame for each crop.
  std::span<const Grid> image_grid_thw{};
  std::span<const Grid> video_grid_thw{};
  std::span<const double> second_per_grid_ts{};  ///< One for each video; empty means 1 second.
  Integers audio_seqlens{};  ///< Spectrogram frames of each audio clip, those in videos too.
};

namespace detail {

// The indices of the tokens that are not padding.
inline Result<std::vector<std::int32_t>> unpadded_tokens(const Prompt& prompt) {
  const Integers& mask = prompt.attention_mask;
  const std::int64_t size = prompt.input_ids.size();
  ROPEKIT_TRY(check_readable("input_ids", prompt.input_ids));
  ROPEKIT_TRY(check_readable("attention_mask", mask));
  if (size > max_sequence_length) {
    return argument_error("input_ids has {} ids; the limit is {}", size, max_sequence_length);
  }
  if (mask.size() != 0 && mask.size() != size) {
    return argument_error("attention_mask has {} values; input_ids has {}", mask.size(), size);
  }
  std::vector<std::int32_t> kept;
  for (std::int64_t i = 0; i < size; ++i) {
    const std::int64_t keep = mask.size() == 0 ? 1 : mask[i];
    if (keep != 0 && keep != 1) {
      return argument_error("attention_mask[{}] is {}; it must be 0 or 1", i, keep);
    }
    if (keep == 1) kept.push_back(static_cast<std::int32_t>(i));
  }
  return kept;
}

// Hands out the images or the videos of a prompt as their tokens come up.
struct MediaQueue {
  const char* key;
  std::span<const Grid> grids;
  bool frame_by_frame;
  std::size_t next = 0;
  std::int64_t frames_taken = 0;

  Result<Grid> take(std::int64_t token) {
    if (next == grids.size()) {
      return argument_error("{} has {} grids, too few: token {} needs another", key, grids.size(),
                            token);
    }
    Grid grid = grids[next];
    if (!frame_by_frame || ++frames_taken >= grid.frames) {
      ++next;
      frames_taken = 0;
    }
    if (frame_by_frame) grid.frames = min<std::int64_t>(grid.frames, 1);
    return grid;
  }

  Status check_empty() const {
    if (next == grids.size()) return {};
    return argument_error("{} has {} grids, but the prompt has tokens for only {}", key,
                          grids.size(), next);
  }
};

class PromptParser {
 public:
  PromptParser(const MultimodalRules& rules, const Prompt& prompt,
               std::span<const std::int32_t> kept)
      : rules_(rules),
        rule_(rule_of(rules)),
        prompt_(prompt),
        kept_(kept),
        images_{rule_.has_slices ? "target_sizes" : "image_grid_thw", prompt.image_grid_thw, false},
        videos_{rule_.has_slices ? "target_sizes_videos" : "video_grid_thw", prompt.video_grid_thw,
                rule_.frame_by_frame} {}

  Result<std::vector<Segment>> parse() {
    ROPEKIT_TRY(check_readable("audio_seqlens", prompt_.audio_seqlens));
    const std::span<const double> seconds = prompt_.second_per_grid_ts;
    if (!seconds.empty() && seconds.size() != prompt_.video_grid_thw.size()) {
      return argument_error("second_per_grid_ts has {} values; video_grid_thw has {} grids",
                            seconds.size(), prompt_.video_grid_thw.size());
    }
    while (at_ < kept_.size()) ROPEKIT_TRY(read_next());
    end_text(0);
    ROPEKIT_TRY(images_.check_empty());
    ROPEKIT_TRY(videos_.check_empty());
    if (clips_ == prompt_.audio_seqlens.size()) return segments_;
    return argument_error("audio_seqlens has {} lengths, but the prompt has tokens for only {}",
                          prompt_.audio_seqlens.size(), clips_);
  }

 private:
  bool is(std::size_t place, std::int64_t id) const {
    return id >= 0 && place < kept_.size() && prompt_.input_ids[kept_[place]] == id;
  }
  bool is_picture(std::size_t place) const {
    return is(place, rules_.image_token_id) || is(place, rules_.video_token_id);
  }
  bool take(std::int64_t id) {
    if (!is(at_, id)) return false;
    ++at_;
    return true;
  }

  Status read_next() {
    if (is_picture(at_)) return rule_.has_slices ? read_canvas() : read_picture();
    if (rule_.audio_tokens != nullptr && is(at_, rules_.audio_token_id)) return read_audio();
    if (is(at_, rules_.video_start_token_id)) is_in_video_ = true;
    if (is(at_, rules_.video_end_token_id)) is_in_video_ = false;
    ++text_;
    ++at_;
    return {};
  }

  // Leaves the last `markers` to the segment that follows. The markers next to other media are
  // segments of their own, so that fractional positions take the model's float32 steps.
  void end_text(std::int64_t markers) {
    text_ -= markers;
    const bool is_after_marker = !segments_.empty() && segments_.back().audio_tokens == 0;
    const std::int64_t first = is_after_marker ? min<std::int64_t>(text_, 1) : 0;
    const std::int64_t last =
        markers == 0 && at_ < kept_.size() ? min<std::int64_t>(text_ - first, 1) : 0;
    for (const std::int64_t count : {first, text_ - first - last, last}) {
      segments_.push_back(Segment::text(count));
    }
    text_ = 0;
  }

  Status take_run(const char* key, std::size_t index, std::int64_t id, std::int64_t count) {
    for (std::int64_t found = 0; found < count; ++found) {
      if (take(id)) continue;
      return argument_error("{}[{}] needs {} tokens in a row, but the prompt has {}", key, index,
                            count, found);
    }
    return {};
  }

  Result<std::int64_t> next_clip() {
    if (clips_ == prompt_.audio_seqlens.size()) {
      return argument_error("audio_seqlens has {} lengths, too few: token {} needs another", clips_,
                            kept_[at_]);
    }
    const std::int64_t frames = prompt_.audio_seqlens[clips_++];
    if (frames >= 1 && frames <= max_sequence_length) {
      const std::int64_t tokens = rule_.audio_tokens(frames, rules_.audio_window);
      if (tokens > 0) return tokens;
    }
    return argument_error("audio_seqlens[{}] is {}, which gives no token or too many", clips_ - 1,
                          frames);
  }

  Status read_audio() {
    end_text(0);
    const Result<std::int64_t> tokens = next_clip();
    ROPEKIT_TRY(tokens);
    segments_.push_back(Segment::audio(*tokens));
    return take_run("audio_seqlens", static_cast<std::size_t>(clips_ - 1), rules_.audio_token_id,
                    *tokens);
  }

  // The grid that the token at hand begins, and where it came from.
  struct Crop {
    Segment segment{};
    const char* key = "";
    std::size_t index = 0;
    std::int64_t tokens = 0;
  };

  Result<Crop> next_crop() {
    const bool is_image = is(at_, rules_.image_token_id) && !is_in_video_;
    MediaQueue& queue = is_image ? images_ : videos_;
    const std::size_t index = queue.next;
    const Result<Grid> grid = queue.take(kept_[at_]);
    ROPEKIT_TRY(grid);
    const std::span<const double> seconds = prompt_.second_per_grid_ts;
    const Segment segment = is_image ? Segment::image(*grid)
                                     : Segment::video(*grid, seconds.empty() ? 1 : seconds[index]);
    const Result<Grid> size = merged_grid(rules_, segment);
    if (!size) return argument_error("{}[{}]: {}", queue.key, index, size.error().message);
    return Crop{segment, queue.key, index, size->frames * size->height * size->width};
  }

  Result<Segment> read_crop() {
    const Result<Crop> crop = next_crop();
    ROPEKIT_TRY(crop);
    ROPEKIT_TRY(take_run(crop->key, crop->index, prompt_.input_ids[kept_[at_]], crop->tokens));
    return crop->segment;
  }

  Status read_picture() {
    const bool has_audio = rule_.audio_tokens != nullptr && is(at_, rules_.video_token_id) &&
                           text_ >= 2 && is(at_ - 1, rules_.audio_start_token_id);
    end_text(has_audio ? 2 : 0);
    const Result<Segment> segment = has_audio ? read_video_with_audio() : read_crop();
    ROPEKIT_TRY(segment);
    segments_.push_back(*segment);
    return {};
  }

  Result<Segment> read_video_with_audio() {
    const Result<std::int64_t> audio = next_clip();
    ROPEKIT_TRY(audio);
    const Result<Crop> video = next_crop();
    ROPEKIT_TRY(video);
    std::int64_t pictures = 0;
    std::int64_t audio_count = 0;
    for (; is(at_, rules_.video_token_id) || is(at_, rules_.audio_token_id); ++at_) {
      ++(is(at_, rules_.video_token_id) ? pictures : audio_count);
    }
    if (pictures != video->tokens) {
      return argument_error("video_grid_thw[{}] needs {} tokens, but its video has {}",
                            video->index, video->tokens, pictures);
    }
    if (audio_count != *audio) {
      return argument_error("audio_seqlens[{}] needs {} tokens, but its video has {}", clips_ - 1,
                            *audio, audio_count);
    }
    at_ += 2;
    if (at_ > kept_.size()) return argument_error("a video with audio lacks its two end markers");
    Segment segment = video->segment;
    segment.audio_tokens = audio_count;
    return segment;
  }

  Error lacks_marker(const char* key) const {
    return argument_error("the crop near token {} lacks its {}", kept_[min(at_, kept_.size() - 1)],
                          key);
  }

  Status read_canvas() {
    if (text_ == 0 || !is(at_ - 1, rules_.image_start_id)) return lacks_marker("image_start_id");
    end_text(1);
    const Result<Segment> thumbnail = read_crop();
    ROPEKIT_TRY(thumbnail);
    if (!take(rules_.image_end_id)) return lacks_marker("image_end_id");
    Segment::Slices& slices = segments_.emplace_back(*thumbnail).slices;
    while (is(at_, rules_.slice_start_id)) {
      ROPEKIT_TRY(read_row_of_slices(slices));
      if (is(at_ + 1, rules_.slice_start_id)) take(rules_.newline_id);
    }
    while (take(rules_.newline_id)) ++slices.trailing_newlines;
    return {};
  }

  Status read_row_of_slices(Segment::Slices& slices) {
    std::int64_t columns = 0;
    for (; take(rules_.slice_start_id); ++columns) {
      if (!is_picture(at_)) return lacks_marker("features");
      const Result<Segment> slice = read_crop();
      ROPEKIT_TRY(slice);
      if (slices.rows == 0 && columns == 0) slices.each = slice->grid;
      if (slice->grid.height != slices.each.height || slice->grid.width != slices.each.width) {
        return argument_error("the slices before token {} differ in size", kept_[at_ - 1]);
      }
      if (!take(rules_.slice_end_id)) return lacks_marker("slice_end_id");
    }
    if (slices.rows++ > 0 && columns != slices.columns) {
      return argument_error("the rows of slices before token {} differ in length", kept_[at_ - 1]);
    }
    slices.columns = columns;
    return {};
  }

  const MultimodalRules& rules_;
  const FamilyRule& rule_;
  const Prompt& prompt_;
  std::span<const std::int32_t> kept_;
  MediaQueue images_, videos_;
  std::int64_t clips_ = 0;  // taken so far
  std::size_t at_ = 0;      // in kept_
  std::int64_t text_ = 0;   // tokens since the last segment
  bool is_in_video_ = false;
  std::vector<Segment> segments_;
};

// Spreads three rows over the `kept` of so many tokens.
template <class T>
void add_padding(std::span<const std::int32_t> kept, std::size_t tokens, std::vector<T>& rows) {
  std::vector<T> padded(3 * tokens);
  const T* next = rows.data();
  for (std::size_t axis = 0; axis < 3; ++axis) {
    for (const std::int32_t token : kept) {
      padded[axis * tokens + static_cast<std::size_t>(token)] = *next++;
    }
  }
  rows = std::move(padded);
}

// A processor may order picture and audio otherwise than the model counts them, at a tie.
inline void find_audio_and_video(const MultimodalRules& rules, const Prompt& prompt,
                                 std::span<const std::int32_t> kept, PromptPositions& out) {
  out.video_tokens.clear();
  out.audio_tokens.clear();
  for (const std::int32_t token : kept) {
    if (prompt.input_ids[token] == rules.video_token_id) out.video_tokens.push_back(token);
    if (prompt.input_ids[token] == rules.audio_token_id) out.audio_tokens.push_back(token);
  }
}

}  // namespace detail

/// As for segments, finding images, videos and audio by their token ids. A video has audio if the
/// audio's start marker opens it.
/// Errors, besides: the grid or length that does not match its tokens; lists of the wrong length.
inline Result<PromptPositions> prompt_positions(const MultimodalRules& rules,
                                                const Prompt& prompt) {
  ROPEKIT_TRY(detail::check_rules(rules));
  const auto kept = detail::unpadded_tokens(prompt);
  ROPEKIT_TRY(kept);
  const auto segments = detail::PromptParser(rules, prompt, *kept).parse();
  ROPEKIT_TRY(segments);
  Result<PromptPositions> unpadded = prompt_positions(rules, *segments);
  ROPEKIT_TRY(unpadded);

  PromptPositions out = *std::move(unpadded);
  const auto tokens = static_cast<std::size_t>(prompt.input_ids.size());
  const detail::FamilyRule& rule = detail::rule_of(rules);
  if (rule.is_fractional) {
    detail::add_padding(*kept, tokens, out.fractional_ids);
  } else {
    detail::add_padding(*kept, tokens, out.ids);
  }
  for (std::int32_t& token : out.image_tokens) token = (*kept)[static_cast<std::size_t>(token)];
  for (std::int32_t& token : out.video_tokens) token = (*kept)[static_cast<std::size_t>(token)];
  if (rule.audio_tokens != nullptr) detail::find_audio_and_video(rules, prompt, *kept, out);
  return out;
}

}  // namespace ropekit
