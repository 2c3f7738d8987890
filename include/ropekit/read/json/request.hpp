// The positions of a prompt that a processor's output gives as JSON.
#pragma once

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/multimodal/prompt.hpp"
#include "ropekit/read/json/field.hpp"

namespace ropekit::detail::config {

inline constexpr std::string_view request_keys =
    "input_ids attention_mask image_grid_thw video_grid_thw second_per_grid_ts second_per_grids "
    "video_second_per_grid audio_seqlens target_sizes target_sizes_videos downsample_mode";
inline constexpr std::int64_t largest_id = (std::int64_t{1} << 53) - 1;

// An absent list is empty.
template <class Read>
auto read_each(const Field& list, const Read& read) {
  std::vector<decltype(read(list))> values;
  const std::size_t size = list ? list.list_size(0, max_json_bytes) : 0;
  for (std::size_t i = 0; i < size && list.report().status(); ++i) {
    values.push_back(read(list.at(i)));
  }
  return values;
}

// A processor's output is a batch, here of one prompt.
inline Field only_row(const Field& row) {
  if (!row.at(0).is_list()) return row;
  if (row.size() > 1) row.refuse("one row; make a request for each prompt of a batch");
  return row.at(0);
}

inline std::vector<std::int64_t> read_row(const Field& row, std::int64_t low, std::int64_t high) {
  return read_each(only_row(row), [&](const Field& id) { return id.integer(low, high); });
}

// A tensor of booleans gives true and false.
inline std::vector<std::int64_t> read_mask(const Field& mask) {
  return read_each(only_row(mask), [](const Field& flag) { return std::int64_t{flag.flag()}; });
}

inline std::vector<double> read_unpadded(const Field& row, const std::vector<std::int64_t>& mask) {
  const auto values =
      read_each(only_row(row), [](const Field& value) { return value.number(-1e18, 1e18); });
  std::vector<double> unpadded;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i >= mask.size() || mask[i] != 0) unpadded.push_back(values[i]);
  }
  return unpadded;
}

// With a row for each axis, a prompt starts at a token that is 0 in all of them.
inline bool starts_only_at_first_token(const Field& rows, const std::vector<std::int64_t>& mask) {
  std::vector<bool> is_start;
  for (const auto& ids : read_each(rows, [&](const Field& r) { return read_unpadded(r, mask); })) {
    is_start.resize(std::max(is_start.size(), ids.size()), true);
    for (std::size_t i = 0; i < ids.size(); ++i) is_start[i] = is_start[i] && ids[i] == 0;
  }
  return is_start.empty() ||
         (is_start[0] && std::count(is_start.begin(), is_start.end(), true) == 1);
}

// A collator marks packed prompts in these lists, and a cache the tokens that came before.
inline void check_one_whole_prompt(const Field& request, const std::vector<std::int64_t>& mask) {
  const auto require = [&](const char* key, bool holds, const char* rule) {
    if (holds) return;
    request.report().fail(ErrorCode::invalid_argument,
                          message("{} must {}; give one whole prompt in each request", key, rule));
  };
  const auto samples = read_unpadded(request["seq_idx"], mask);
  require("seq_idx", std::set(samples.begin(), samples.end()).size() <= 1, "have one value");
  if (const Field ids = request["position_ids"]; ids.size() > 1 && ids.at(0).is_list()) {
    require("position_ids", starts_only_at_first_token(ids, mask), "start from 0 exactly once");
  } else {
    double next = 0;
    const auto is_next = [&](double id) { return id == next++; };
    const auto unpadded = read_unpadded(ids, mask);
    require("position_ids", std::all_of(unpadded.begin(), unpadded.end(), is_next), "count from 0");
  }
  const auto cached = read_row(request["cache_position"], 0, largest_id);
  require("cache_position", cached.empty() || cached[0] == 0, "start at 0");
}

inline Grid read_grid(const Field& grid) {
  grid.list_size(3, 3);
  const auto side = [&](std::size_t i) { return grid.at(i).integer<std::int64_t>(1, largest_id); };
  return {side(0), side(1), side(2)};
}

inline Grid read_target_size(const Field& size) {
  size.list_size(2, 2);
  const auto side = [&](std::size_t i) { return size.at(i).integer<std::int64_t>(1, largest_id); };
  return {1, side(0), side(1)};
}

// Whether a key holds the cumulative lengths of more than one sequence, as cu_seqlens does.
inline bool marks_sequences(std::string_view key, const Json& value) {
  const bool is_cumulative = key.starts_with("cu_") || key.starts_with("cumulative_");
  if (!is_cumulative || value.is_null()) return false;
  const bool is_batch = value.is_array() && value.size() == 1 && value[0].is_array();
  return !value.is_array() || (is_batch ? value[0] : value).size() > 2;
}

// A misspelt key would otherwise give the positions of another prompt.
inline void check_request_keys(const Field& request) {
  if (!request.is_object()) {
    return request.report().fail(ErrorCode::invalid_argument, "it must be a JSON object");
  }
  for (const auto& member : request.json().items()) {
    if (marks_sequences(member.key(), member.value())) {
      request.report().fail(ErrorCode::invalid_argument,
                            printable(member.key()) +
                                " packs several sequences, whose positions each start at 0; give "
                                "one prompt in each request");
    }
    const std::string hint = did_you_mean(member.key(), request_keys);
    if (hint.empty()) continue;
    request.report().fail(ErrorCode::invalid_argument,
                          printable(member.key()) + " is not a key of a request" + hint);
  }
  if (!request["input_ids"]) request["input_ids"].refuse("a list of token ids");
}

inline Result<PromptPositions> read_request(MultimodalRules rules, std::string_view request) {
  Document document;
  ROPEKIT_TRY(parse_document(request, document));
  if (!document.conflicts().empty()) return argument_error("it gives a key twice");
  Reading reading;
  const Field root(&document.root, "", reading);
  check_request_keys(root);
  const auto ids = read_row(root["input_ids"], -largest_id, largest_id);
  const auto mask = read_mask(root["attention_mask"]);
  check_one_whole_prompt(root, mask);
  const bool is_canvas = rules.video_time == VideoTime::canvas;
  const auto images = is_canvas ? read_each(root["target_sizes"], read_target_size)
                                : read_each(root["image_grid_thw"], read_grid);
  const auto videos = is_canvas ? read_each(root["target_sizes_videos"], read_target_size)
                                : read_each(root["video_grid_thw"], read_grid);
  const auto seconds =
      read_each(root.any({"second_per_grid_ts", "second_per_grids", "video_second_per_grid"}),
                [](const Field& time) { return time.number(0, 1e18); });
  const auto audio = read_row(root["audio_seqlens"], 0, largest_id);
  if (const Field mode = root["downsample_mode"]; mode && is_canvas) {
    if (!is_among(mode.name(), "4x 16x")) mode.refuse("4x or 16x");
    rules.spatial_merge_size = mode.name() == "4x" ? 2 : 4;
  }
  ROPEKIT_TRY(reading.report.status());

  return prompt_positions(rules, Prompt{ids, mask, images, videos, seconds, audio});
}

}  // namespace ropekit::detail::config

namespace ropekit {

/// As prompt_positions, for a Prompt as a JSON object of at most 16 MiB, with the keys that a
/// transformers processor gives it; docs/cli.md lists them.
/// Errors, besides: invalid JSON; a key that is given twice, is misspelt or has a bad value.
inline Result<PromptPositions> request_positions(const MultimodalRules& rules,
                                                 std::string_view json) {
  return detail::config::read_request(rules, json);
}

}  // namespace ropekit
