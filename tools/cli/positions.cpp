// `ropekit positions`.
#include "commands.hpp"
#include "json.hpp"
#include "ropekit/config/field.hpp"
#include "ropekit/positions/multimodal.hpp"

namespace ropekit::cli {
namespace {

namespace config = detail::config;
using config::Field;

constexpr std::string_view request_keys =
    "input_ids attention_mask image_grid_thw video_grid_thw second_per_grid_ts second_per_grids "
    "audio_seqlens target_sizes target_sizes_videos downsample_mode";
constexpr std::int64_t largest = (std::int64_t{1} << 53) - 1;

// An absent list is empty.
template <class Read>
auto read_list(const Field& list, const Read& read) {
  std::vector<decltype(read(list))> values;
  const std::size_t size = list ? list.list_size(0, config::max_json_bytes) : 0;
  for (std::size_t i = 0; i < size && list.report().status(); ++i) {
    values.push_back(read(list.at(i)));
  }
  return values;
}

// A processor's output is a batch, here of one prompt.
std::vector<std::int64_t> read_row(const Field& row, std::int64_t low, std::int64_t high) {
  const bool is_batch = row.size() == 1 && row.at(0).is_list();
  return read_list(is_batch ? row.at(0) : row,
                   [&](const Field& id) { return id.integer(low, high); });
}

Grid read_grid(const Field& grid) {
  grid.list_size(3, 3);
  const auto side = [&](std::size_t i) { return grid.at(i).integer<std::int64_t>(1, largest); };
  return {side(0), side(1), side(2)};
}

Grid read_target_size(const Field& size) {
  size.list_size(2, 2);
  const auto side = [&](std::size_t i) { return size.at(i).integer<std::int64_t>(1, largest); };
  return {1, side(0), side(1)};
}

// A whole number stays one in the text.
Json number_of(double position) {
  const auto whole = static_cast<std::int64_t>(position);
  return static_cast<double>(whole) == position ? Json(whole) : Json(position);
}

Json json_of(const PromptPositions& found, std::size_t tokens) {
  Json rows = Json::array();
  for (std::size_t axis = 0; axis < 3; ++axis) {
    rows.push_back(Json::array());
    for (std::size_t i = axis * tokens; i < (axis + 1) * tokens; ++i) {
      rows.back().push_back(found.ids.empty() ? number_of(found.fractional_ids[i])
                                              : Json(found.ids[i]));
    }
  }
  return {{"positions", rows},
          {"delta", number_of(static_cast<double>(found.delta) + found.delta_fraction)}};
}

// A misspelt key would otherwise give the positions of another prompt.
void check_keys(const Field& request) {
  if (!request.is_object()) {
    return request.report().fail(ErrorCode::invalid_argument, "it must be a JSON object");
  }
  for (const auto& member : request.json().items()) {
    const std::string hint = detail::did_you_mean(member.key(), request_keys);
    if (hint.empty()) continue;
    request.report().fail(ErrorCode::invalid_argument,
                          detail::printable(member.key()) + " is not a key of a request" + hint);
  }
  if (!request["input_ids"]) request["input_ids"].refuse("a list of token ids");
}

}  // namespace

Result<std::string> answer_request(MultimodalRules rules, std::string_view request) {
  config::Document document;
  ROPEKIT_TRY(config::parse_document(request, document));
  if (!document.repeated.empty()) return detail::argument_error("it gives a key twice");
  config::Reading reading;
  const Field root(&document.root, "", reading);
  check_keys(root);
  const auto ids = read_row(root["input_ids"], -largest, largest);
  const auto mask = read_row(root["attention_mask"], 0, 1);
  const bool is_canvas = rules.video_time == VideoTime::canvas;
  const auto images = is_canvas ? read_list(root["target_sizes"], read_target_size)
                                : read_list(root["image_grid_thw"], read_grid);
  const auto videos = is_canvas ? read_list(root["target_sizes_videos"], read_target_size)
                                : read_list(root["video_grid_thw"], read_grid);
  const auto seconds = read_list(root.any("second_per_grid_ts second_per_grids"),
                                 [](const Field& time) { return time.number(0, 1e18); });
  const auto sounds = read_row(root["audio_seqlens"], 0, largest);
  if (const Field mode = root["downsample_mode"]; mode && is_canvas) {
    if (!detail::is_among(mode.name(), "4x 16x")) mode.refuse("4x or 16x");
    rules.spatial_merge_size = mode.name() == "4x" ? 2 : 4;
  }
  ROPEKIT_TRY(reading.report.status());

  const auto found = prompt_positions(rules, Prompt{ids, mask, images, videos, seconds, sounds});
  ROPEKIT_TRY(found);
  return line_of(json_of(*found, ids.size()));
}

Result<Output> run_positions(const Model& model, const Arguments& arguments) {
  if (!model.multimodal) {
    return detail::make_error(ErrorCode::unsupported,
                              "model_type is \"{}\", which has no rule for multimodal positions; "
                              "docs/models.md lists those that have",
                              model.model_type.c_str());
  }
  const Result<std::string> request = config::read_json_file(arguments.input);
  const Result<std::string> answer =
      request ? answer_request(*model.multimodal, *request) : request;
  if (!answer) return detail::labelled(answer.error(), arguments.input);
  return Output{*answer};
}

}  // namespace ropekit::cli
