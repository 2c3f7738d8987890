// MRoPE positions of a prompt that is given as token ids and grids.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ropekit/core/integers.hpp"
#include "ropekit/positions/segments.hpp"

namespace ropekit {

/// One prompt as a transformers processor gives it. It borrows its lists.
struct Prompt {
  Integers input_ids{};
  Integers attention_mask{};  ///< 1 for a token and 0 for padding; empty if there is no padding.
  std::span<const Grid> image_grid_thw{};
  std::span<const Grid> video_grid_thw{};
  std::span<const double> second_per_grid_ts{};  ///< One for each video; empty means 1 second.
};

namespace detail::inline ROPEKIT_ISA {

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

inline Result<std::vector<Segment>> segments_of(const MultimodalRules& rules, const Prompt& prompt,
                                                std::span<const std::int32_t> kept) {
  const std::span<const double> seconds = prompt.second_per_grid_ts;
  if (!seconds.empty() && seconds.size() != prompt.video_grid_thw.size()) {
    return argument_error("second_per_grid_ts has {} values; video_grid_thw has {} grids",
                          seconds.size(), prompt.video_grid_thw.size());
  }
  MediaQueue images{"image_grid_thw", prompt.image_grid_thw, false};
  MediaQueue videos{"video_grid_thw", prompt.video_grid_thw,
                    rules.video_time == VideoTime::separate_frames};
  std::vector<Segment> segments{Segment::text(0)};
  for (std::size_t i = 0; i < kept.size();) {
    const std::int64_t id = prompt.input_ids[kept[i]];
    const bool is_image = id == rules.image_token_id;
    if (!is_image && id != rules.video_token_id) {
      ++segments.back().tokens;
      ++i;
      continue;
    }
    MediaQueue& queue = is_image ? images : videos;
    const std::size_t index = queue.next;
    const auto grid = queue.take(kept[i]);
    ROPEKIT_TRY(grid);
    segments.push_back(is_image ? Segment::image(*grid)
                                : Segment::video(*grid, seconds.empty() ? 1 : seconds[index]));
    const auto extent = extent_of(rules, segments.back());
    ROPEKIT_TRY(extent);
    for (std::int64_t found = 0; found < extent->tokens; ++found, ++i) {
      if (i == kept.size() || prompt.input_ids[kept[i]] != id) {
        return argument_error("{}[{}] needs {} tokens in a row, but the prompt has {}", queue.key,
                              index, extent->tokens, found);
      }
    }
    segments.push_back(Segment::text(0));
  }
  ROPEKIT_TRY(images.check_empty());
  ROPEKIT_TRY(videos.check_empty());
  return segments;
}

}  // namespace detail::inline ROPEKIT_ISA

inline namespace ROPEKIT_ISA {

/// As for segments, finding images and videos by their token ids.
/// Errors, besides: grids that do not match the prompt's tokens; lists of the wrong length.
inline Result<PromptPositions> prompt_positions(const MultimodalRules& rules,
                                                const Prompt& prompt) {
  ROPEKIT_TRY(detail::check_rules(rules));
  const auto kept = detail::unpadded_tokens(prompt);
  ROPEKIT_TRY(kept);
  const auto segments = detail::segments_of(rules, prompt, *kept);
  ROPEKIT_TRY(segments);
  const auto unpadded = prompt_positions(rules, *segments);
  ROPEKIT_TRY(unpadded);

  PromptPositions out = *unpadded;
  const auto tokens = static_cast<std::size_t>(prompt.input_ids.size());
  out.ids.assign(3 * tokens, 0);
  const std::int32_t* next = unpadded->ids.data();
  for (std::size_t axis = 0; axis < 3; ++axis) {
    for (const std::int32_t token : *kept) {
      out.ids[axis * tokens + static_cast<std::size_t>(token)] = *next++;
    }
  }
  for (std::int32_t& token : out.image_tokens) token = (*kept)[static_cast<std::size_t>(token)];
  for (std::int32_t& token : out.video_tokens) token = (*kept)[static_cast<std::size_t>(token)];
  return out;
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
