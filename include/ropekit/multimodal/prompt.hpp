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

/// One prompt as a transformers processor gives it. It borrows its lists.
struct Prompt {
  Integers input_ids{};       ///< [tokens].
  Integers attention_mask{};  ///< 1 for a token and 0 for padding; empty if there is no padding.
  /// These two have a Grid for each image or video, in patches. Under VideoTime::canvas they hold
  /// `target_sizes`: a grid of one frame for each crop.
  std::span<const Grid> image_grid_thw{};
  std::span<const Grid> video_grid_thw{};
  std::span<const double> second_per_grid_ts{};  ///< One for each video; empty means 1 second.
  Integers audio_seqlens{};  ///< Spectrogram frames of each audio clip, those in videos too.
};

namespace detail {

// Returns the indices of the tokens that are not padding.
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
  std::vector<std::int32_t> unpadded;
  for (std::int64_t i = 0; i < size; ++i) {
    const std::int64_t keep = mask.size() == 0 ? 1 : mask[i];
    if (keep != 0 && keep != 1) {
      return argument_error("attention_mask[{}] is {}; it must be 0 or 1", i, keep);
    }
    if (keep == 1) unpadded.push_back(static_cast<std::int32_t>(i));
  }
  return unpadded;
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

// Splits the unpadded token ids into Segments, and holds each against its grid or length. The
// prompts of a batch share the lists of one Prompt, and each takes from them what it needs.
class PromptParser {
 public:
  PromptParser(const MultimodalRules& rules, const Prompt& prompt)
      : rules_(rules),
        rule_(rule_of(rules)),
        prompt_(prompt),
        images_{rule_.has_slices ? "target_sizes" : "image_grid_thw", prompt.image_grid_thw, false},
        videos_{rule_.has_slices ? "target_sizes_videos" : "video_grid_thw", prompt.video_grid_thw,
                rule_.frame_by_frame} {}

  Result<std::vector<Segment>> parse(Integers ids, std::span<const std::int32_t> unpadded) {
    ROPEKIT_TRY(check_readable("audio_seqlens", prompt_.audio_seqlens));
    const std::span<const double> seconds = prompt_.second_per_grid_ts;
    if (!seconds.empty() && seconds.size() != prompt_.video_grid_thw.size()) {
      return argument_error("second_per_grid_ts has {} values; video_grid_thw has {} grids",
                            seconds.size(), prompt_.video_grid_thw.size());
    }
    if (videos_.frames_taken != 0) {
      return argument_error("the prompt before lacks frames of {}[{}]", videos_.key, videos_.next);
    }
    ids_ = ids;
    unpadded_ = unpadded;
    is_in_video_ = false;
    for (cursor_ = 0; cursor_ < unpadded_.size();) ROPEKIT_TRY(read_next());
    end_text(0);
    return std::exchange(segments_, {});
  }

  Status check_all_taken() const {
    ROPEKIT_TRY(images_.check_empty());
    ROPEKIT_TRY(videos_.check_empty());
    if (clips_taken_ == prompt_.audio_seqlens.size()) return {};
    return argument_error("audio_seqlens has {} lengths, but the prompt has tokens for only {}",
                          prompt_.audio_seqlens.size(), clips_taken_);
  }

 private:
  bool has_id(std::size_t index, std::int64_t id) const {
    return id >= 0 && index < unpadded_.size() && ids_[unpadded_[index]] == id;
  }
  bool is_picture(std::size_t index) const {
    return has_id(index, rules_.image_token_id) || has_id(index, rules_.video_token_id);
  }
  bool take(std::int64_t id) {
    if (!has_id(cursor_, id)) return false;
    ++cursor_;
    return true;
  }

  Status read_next() {
    if (is_picture(cursor_)) return rule_.has_slices ? read_canvas() : read_picture();
    if (rule_.audio_tokens != nullptr && has_id(cursor_, rules_.audio_token_id))
      return read_audio();
    if (has_id(cursor_, rules_.video_start_token_id)) is_in_video_ = true;
    if (has_id(cursor_, rules_.video_end_token_id)) is_in_video_ = false;
    ++pending_text_;
    ++cursor_;
    return {};
  }

  // Leaves the last `markers` to the segment that follows. The markers next to other media are
  // segments of their own, so that fractional positions take the model's float32 steps.
  void end_text(std::int64_t markers) {
    pending_text_ -= markers;
    const bool is_after_marker = !segments_.empty() && segments_.back().audio_tokens == 0;
    const std::int64_t first = is_after_marker ? min<std::int64_t>(pending_text_, 1) : 0;
    const std::int64_t last = markers == 0 && cursor_ < unpadded_.size()
                                  ? min<std::int64_t>(pending_text_ - first, 1)
                                  : 0;
    for (const std::int64_t count : {first, pending_text_ - first - last, last}) {
      segments_.push_back(Segment::text(count));
    }
    pending_text_ = 0;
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
    if (clips_taken_ == prompt_.audio_seqlens.size()) {
      return argument_error("audio_seqlens has {} lengths, too few: token {} needs another",
                            clips_taken_, unpadded_[cursor_]);
    }
    const std::int64_t frames = prompt_.audio_seqlens[clips_taken_++];
    if (frames >= 1 && frames <= max_sequence_length) {
      const std::int64_t tokens = rule_.audio_tokens(frames, rules_.audio_window);
      if (tokens > 0) return tokens;
    }
    return argument_error("audio_seqlens[{}] is {}, which gives no token or too many",
                          clips_taken_ - 1, frames);
  }

  Status read_audio() {
    end_text(0);
    const Result<std::int64_t> tokens = next_clip();
    ROPEKIT_TRY(tokens);
    segments_.push_back(Segment::audio(*tokens));
    return take_run("audio_seqlens", static_cast<std::size_t>(clips_taken_ - 1),
                    rules_.audio_token_id, *tokens);
  }

  // The grid that begins at the cursor, with its key and index for messages.
  struct Crop {
    Segment segment{};
    const char* key = "";
    std::size_t index = 0;
    std::int64_t tokens = 0;
  };

  Result<Crop> next_crop() {
    const bool is_image = has_id(cursor_, rules_.image_token_id) && !is_in_video_;
    MediaQueue& queue = is_image ? images_ : videos_;
    const std::size_t index = queue.next;
    const Result<Grid> grid = queue.take(unpadded_[cursor_]);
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
    ROPEKIT_TRY(take_run(crop->key, crop->index, ids_[unpadded_[cursor_]], crop->tokens));
    return crop->segment;
  }

  Status read_picture() {
    const bool has_audio = rule_.audio_tokens != nullptr &&
                           has_id(cursor_, rules_.video_token_id) && pending_text_ >= 2 &&
                           has_id(cursor_ - 1, rules_.audio_start_token_id);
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
    for (; has_id(cursor_, rules_.video_token_id) || has_id(cursor_, rules_.audio_token_id);
         ++cursor_) {
      ++(has_id(cursor_, rules_.video_token_id) ? pictures : audio_count);
    }
    if (pictures != video->tokens) {
      return argument_error("video_grid_thw[{}] needs {} tokens, but its video has {}",
                            video->index, video->tokens, pictures);
    }
    if (audio_count != *audio) {
      return argument_error("audio_seqlens[{}] needs {} tokens, but its video has {}",
                            clips_taken_ - 1, *audio, audio_count);
    }
    cursor_ += 2;
    if (cursor_ > unpadded_.size())
      return argument_error("a video with audio lacks its two end markers");
    Segment segment = video->segment;
    segment.audio_tokens = audio_count;
    return segment;
  }

  Error lacks_marker(const char* key) const {
    return argument_error("the crop near token {} lacks its {}",
                          unpadded_[min(cursor_, unpadded_.size() - 1)], key);
  }

  Status read_canvas() {
    if (pending_text_ == 0 || !has_id(cursor_ - 1, rules_.image_start_id))
      return lacks_marker("image_start_id");
    end_text(1);
    const Result<Segment> thumbnail = read_crop();
    ROPEKIT_TRY(thumbnail);
    if (!take(rules_.image_end_id)) return lacks_marker("image_end_id");
    Segment::Slices& slices = segments_.emplace_back(*thumbnail).slices;
    while (has_id(cursor_, rules_.slice_start_id)) {
      ROPEKIT_TRY(read_row_of_slices(slices));
      if (has_id(cursor_ + 1, rules_.slice_start_id)) take(rules_.newline_id);
    }
    while (take(rules_.newline_id)) ++slices.trailing_newlines;
    return {};
  }

  Status read_row_of_slices(Segment::Slices& slices) {
    std::int64_t columns = 0;
    for (; take(rules_.slice_start_id); ++columns) {
      if (!is_picture(cursor_)) return lacks_marker("features");
      const Result<Segment> slice = read_crop();
      ROPEKIT_TRY(slice);
      if (slices.rows == 0 && columns == 0) slices.each = slice->grid;
      if (slice->grid.height != slices.each.height || slice->grid.width != slices.each.width) {
        return argument_error("the slices before token {} differ in size", unpadded_[cursor_ - 1]);
      }
      if (!take(rules_.slice_end_id)) return lacks_marker("slice_end_id");
    }
    if (slices.rows++ > 0 && columns != slices.columns) {
      return argument_error("the rows of slices before token {} differ in length",
                            unpadded_[cursor_ - 1]);
    }
    slices.columns = columns;
    return {};
  }

  const MultimodalRules& rules_;
  const VideoRule& rule_;
  const Prompt& prompt_;
  Integers ids_;
  std::span<const std::int32_t> unpadded_;
  MediaQueue images_, videos_;
  std::int64_t clips_taken_ = 0;
  std::size_t cursor_ = 0;         // It indexes unpadded_.
  std::int64_t pending_text_ = 0;  // The text tokens since the last segment.
  bool is_in_video_ = false;
  std::vector<Segment> segments_;
};

// Widens three rows to `tokens` columns. Theirs go to the indices `unpadded`, and the rest are 0.
template <class T>
std::vector<T> with_padding(const std::vector<T>& rows, std::span<const std::int32_t> unpadded,
                            std::size_t tokens) {
  std::vector<T> padded(3 * tokens);
  const T* next = rows.data();
  for (std::size_t axis = 0; axis < 3; ++axis) {
    for (const std::int32_t token : unpadded) {
      padded[axis * tokens + static_cast<std::size_t>(token)] = *next++;
    }
  }
  return padded;
}

// The ids decide, since at a tie a processor may order video and audio otherwise than the model.
inline void find_audio_and_video(const MultimodalRules& rules, const Prompt& prompt,
                                 std::span<const std::int32_t> unpadded, PromptPositions& out) {
  out.video_tokens.clear();
  out.audio_tokens.clear();
  for (const std::int32_t token : unpadded) {
    if (prompt.input_ids[token] == rules.video_token_id) out.video_tokens.push_back(token);
    if (prompt.input_ids[token] == rules.audio_token_id) out.audio_tokens.push_back(token);
  }
}

}  // namespace detail

/// As for segments, finding images, videos and audio by their token ids. A video has audio if the
/// audio's start marker opens it.
/// Further errors: a grid or length that does not match its tokens; lists of the wrong length.
inline Result<PromptPositions> prompt_positions(const MultimodalRules& rules,
                                                const Prompt& prompt) {
  ROPEKIT_TRY(detail::check_rules(rules));
  const auto unpadded = detail::unpadded_tokens(prompt);
  ROPEKIT_TRY(unpadded);
  detail::PromptParser parser(rules, prompt);
  const auto segments = parser.parse(prompt.input_ids, *unpadded);
  ROPEKIT_TRY(segments);
  ROPEKIT_TRY(parser.check_all_taken());
  Result<PromptPositions> placed = prompt_positions(rules, *segments);
  ROPEKIT_TRY(placed);

  PromptPositions out = *std::move(placed);
  const auto tokens = static_cast<std::size_t>(prompt.input_ids.size());
  const detail::VideoRule& rule = detail::rule_of(rules);
  if (rule.is_fractional) {
    out.fractional_ids = detail::with_padding(out.fractional_ids, *unpadded, tokens);
  } else {
    out.ids = detail::with_padding(out.ids, *unpadded, tokens);
  }
  for (std::int32_t& token : out.image_tokens) token = (*unpadded)[static_cast<std::size_t>(token)];
  for (std::int32_t& token : out.video_tokens) token = (*unpadded)[static_cast<std::size_t>(token)];
  if (rule.audio_tokens != nullptr) detail::find_audio_and_video(rules, prompt, *unpadded, out);
  return out;
}

}  // namespace ropekit
