// The C interface: multimodal positions.
#include <span>

#include "arguments.hpp"
#include "ropekit/multimodal/prompt.hpp"
#include "ropekit/read/named_scheme.hpp"

namespace ropekit::c {
namespace {

Status set_rule(const ropekit_key& key, MultimodalRules& rules) {
  ROPEKIT_TRY(check_given("the name of a rule", key.name));
  const std::string name = detail::printable(key.name);
  Status status = argument_error("MultimodalRules has no number named {}", name.c_str());
  const auto offer = [&]<class T>(const char* own_name, T& member) {
    if (name != own_name || key.text != nullptr || key.values.count != 0) return;
    if (!detail::is_within(key.number, 0, INT32_MAX)) {
      status = argument_error("{} is {}; it must be from 0 to {}", own_name, key.number, INT32_MAX);
    } else {
      status = detail::set_member(own_name, {key.number}, member);
    }
  };
  int time = static_cast<int>(rules.video_time);
  offer("video_time", time);
  rules.video_time = static_cast<VideoTime>(time);
  offer("spatial_merge_size", rules.spatial_merge_size);
  offer("tokens_per_second", rules.tokens_per_second);
  offer("image_token_id", rules.image_token_id);
  offer("video_token_id", rules.video_token_id);
  offer("temporal_merge_size", rules.temporal_merge_size);
  offer("video_start_token_id", rules.video_start_token_id);
  offer("video_end_token_id", rules.video_end_token_id);
  offer("audio_token_id", rules.audio_token_id);
  offer("audio_start_token_id", rules.audio_start_token_id);
  offer("seconds_per_chunk", rules.seconds_per_chunk);
  offer("audio_window", rules.audio_window);
  offer("image_start_id", rules.image_start_id);
  offer("image_end_id", rules.image_end_id);
  offer("slice_start_id", rules.slice_start_id);
  offer("slice_end_id", rules.slice_end_id);
  offer("newline_id", rules.newline_id);
  return status;
}

// Cuts a flat list into rows of `width`.
template <class Row, class MakeRow>
Result<std::vector<Row>> rows_of(const char* name, const ropekit_array& array, int width,
                                 const MakeRow& make_row) {
  const Result<Integers> flat = integers_of(name, array);
  ROPEKIT_TRY(flat);
  if (flat->size() % width != 0) {
    return argument_error("{} has {} values, which is not rows of {}", name, flat->size(), width);
  }
  std::vector<Row> rows;
  for (std::int64_t i = 0; i < flat->size(); i += width) rows.push_back(make_row(*flat, i));
  return rows;
}

Result<std::vector<Grid>> grids_of(const char* name, const ropekit_array& array) {
  return rows_of<Grid>(name, array, 3, [](const Integers& flat, std::int64_t i) {
    return Grid{flat[i], flat[i + 1], flat[i + 2]};
  });
}

template <class From>
Status write_out(const std::vector<From>& values, void* out, int64_t count, int32_t dtype) {
  if (count != std::ssize(values)) {
    return argument_error("count is {}; there are {} positions", count, values.size());
  }
  ROPEKIT_TRY(check_buffer("positions", {out, count, dtype}));
  const auto copy = [&]<class To>(To /*type*/) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto value = static_cast<To>(values[i]);
      std::memcpy(static_cast<char*>(out) + i * sizeof value, &value, sizeof value);
    }
    return Status{};
  };
  if (dtype == ROPEKIT_F32) return copy(float{});
  if (dtype == ROPEKIT_F64) return copy(double{});
  if (std::is_integral_v<From> && dtype == ROPEKIT_I32) return copy(int32_t{});
  if (std::is_integral_v<From> && dtype == ROPEKIT_I64) return copy(int64_t{});
  return argument_error("dtype is {}; these positions need {}F32 or F64", dtype,
                        std::is_integral_v<From> ? "I32, I64, " : "");
}

Result<PromptPositions> positions_of(const ropekit_prompt* prompt) {
  ROPEKIT_TRY(check_struct("prompt", prompt));
  const bool has_rules = prompt->model != nullptr && prompt->model->model.multimodal;
  if (!has_rules && prompt->rule_count == 0) {
    return detail::make_error(ErrorCode::unsupported,
                              "the prompt needs a model whose positions are known, or rules");
  }
  MultimodalRules rules = has_rules ? *prompt->model->model.multimodal : MultimodalRules{};
  ROPEKIT_TRY(for_each_struct("rules", prompt->rules, prompt->rule_count,
                              [&](const ropekit_key& key) { return set_rule(key, rules); }));
  const auto ids = integers_of("input_ids", prompt->input_ids);
  const auto mask = integers_of("attention_mask", prompt->attention_mask);
  const auto audio = integers_of("audio_seqlens", prompt->audio_seqlens);
  const auto images = grids_of("image_grid_thw", prompt->image_grid_thw);
  const auto videos = grids_of("video_grid_thw", prompt->video_grid_thw);
  const auto seconds = numbers_of("second_per_grid_ts", prompt->second_per_grid_ts);
  for (const Error* error : {&ids.error(), &mask.error(), &audio.error(), &images.error(),
                             &videos.error(), &seconds.error()}) {
    if (error->code != ErrorCode{}) return *error;
  }
  return prompt_positions(rules, Prompt{*ids, *mask, *images, *videos, *seconds, *audio});
}

Result<std::vector<int32_t>> positions_of(const ropekit_array& sizes, int32_t merge_size) {
  if (merge_size != 0) {
    const auto grids = grids_of("sizes", sizes);
    ROPEKIT_TRY(grids);
    return patch_positions(*grids, merge_size);
  }
  const auto axes = rows_of<GridAxis>("sizes", sizes, 2, [](const Integers& flat, std::int64_t i) {
    return GridAxis{flat[i], flat[i + 1]};
  });
  ROPEKIT_TRY(axes);
  return grid_positions(*axes);
}

}  // namespace
}  // namespace ropekit::c

using namespace ropekit;
using namespace ropekit::c;

int32_t ropekit_prompt_positions(const ropekit_prompt* prompt, void* positions, int64_t count,
                                 int32_t dtype, double* delta, ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    const Result<PromptPositions> found = positions_of(prompt);
    ROPEKIT_TRY(found);
    ROPEKIT_TRY(found->fractional_ids.empty()
                    ? write_out(found->ids, positions, count, dtype)
                    : write_out(found->fractional_ids, positions, count, dtype));
    if (delta != nullptr) *delta = static_cast<double>(found->delta) + found->delta_fraction;
    return {};
  });
}

int32_t ropekit_decode_position(const ropekit_prompt* prompt, int64_t generated, double* position,
                                ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(check_given("position", position));
    const Result<PromptPositions> found = positions_of(prompt);
    ROPEKIT_TRY(found);
    const Result<std::int64_t> whole = decode_position(*found, generated);
    ROPEKIT_TRY(whole);
    *position = static_cast<double>(*whole) + found->delta_fraction;
    return {};
  });
}

int32_t ropekit_media_tokens(const ropekit_prompt* prompt, int32_t medium, int32_t* indices,
                             int64_t room, int64_t* count, ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(check_enum("medium", medium, ROPEKIT_IMAGE, ROPEKIT_AUDIO));
    ROPEKIT_TRY(check_buffer("indices", {indices, room, ROPEKIT_I32}));
    ROPEKIT_TRY(check_given("count", count));
    const Result<PromptPositions> found = positions_of(prompt);
    ROPEKIT_TRY(found);
    const std::vector<int32_t>& tokens = medium == ROPEKIT_IMAGE   ? found->image_tokens
                                         : medium == ROPEKIT_VIDEO ? found->video_tokens
                                                                   : found->audio_tokens;
    if (std::ssize(tokens) > room) {
      return argument_error("room is {}; the prompt has {} such tokens", room, tokens.size());
    }
    std::copy(tokens.begin(), tokens.end(), indices);
    *count = std::ssize(tokens);
    return {};
  });
}

int32_t ropekit_grid_positions(const ropekit_array* sizes, int32_t merge_size, void* positions,
                               int64_t count, int32_t dtype, ropekit_error* error) {
  return guarded(error, [&]() -> Status {
    ROPEKIT_TRY(check_given("sizes", sizes));
    const auto found = positions_of(*sizes, merge_size);
    ROPEKIT_TRY(found);
    return write_out(*found, positions, count, dtype);
  });
}
