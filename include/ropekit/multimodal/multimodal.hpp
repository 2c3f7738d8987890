// MRoPE positions of a prompt that is given as token ids and grids.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "ropekit/multimodal/prompt.hpp"

namespace ropekit::detail {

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

}  // namespace ropekit::detail

namespace ropekit {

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
