// `ropekit positions`.
#include "commands.hpp"
#include "json.hpp"
#include "messages.hpp"
#include "ropekit/read/files.hpp"
#include "ropekit/readers.hpp"

namespace ropekit::cli {
namespace {

// A whole number stays one in the text.
std::string number_of(double position) {
  const auto whole = static_cast<std::int64_t>(position);
  return static_cast<double>(whole) == position ? std::to_string(whole) : Json(position).dump();
}

// Written out directly: as a tree of JSON, a long prompt would take ten times the memory.
std::string json_of(const PromptPositions& found) {
  const std::size_t tokens = (found.ids.size() + found.fractional_ids.size()) / 3;
  const auto with_fraction = [&](std::int64_t whole) {
    return number_of(static_cast<double>(whole) + found.delta_fraction);
  };
  std::string text = fmt::format(R"({{"delta":{},"next_position":{},"positions":[)",
                                 with_fraction(found.delta), with_fraction(found.next_position));
  for (std::size_t first = 0, axis = 0; axis < 3; ++axis, first += tokens) {
    text += axis == 0 ? "[" : "],[";
    for (std::size_t i = first; i < first + tokens; ++i) {
      if (i != first) text += ',';
      text += found.ids.empty() ? number_of(found.fractional_ids[i]) : std::to_string(found.ids[i]);
    }
  }
  return text += "]]}\n";
}

Result<PromptPositions> answer_request(const MultimodalRules& rules, const std::string& path) {
  const Result<std::string> request = detail::read_json_file(path);
  ROPEKIT_TRY(request);
  return readers::request_positions(rules, *request);
}

}  // namespace

Result<Output> run_positions(const Model& model, const Arguments& arguments) {
  if (!model.multimodal) {
    return bad_argument(
        "model_type is \"{}\", which has no rule for multimodal positions; docs/models.md lists "
        "those that have",
        model.model_type);
  }
  const Result<PromptPositions> found = answer_request(*model.multimodal, arguments.input);
  if (!found) return labelled(found.error(), arguments.input);
  return Output{json_of(*found)};
}

}  // namespace ropekit::cli
