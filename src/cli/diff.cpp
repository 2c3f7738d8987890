// `ropekit diff`.
#include "ropekit/diagnose/diff.hpp"

#include "commands.hpp"
#include "describe.hpp"
#include "json.hpp"

namespace ropekit::cli {

Result<Output> run_diff(const Model& model, const Arguments& arguments) {
  const LoadOptions& options = arguments.options;
  const Result<Model> other =
      load_as_run(arguments.input, {.policy = options.policy, .ignore = options.ignore});
  ROPEKIT_TRY(other);
  const auto differences = diff(model, *other, options.sequence_length);
  ROPEKIT_TRY(differences);
  const bool is_same = differences->empty();
  std::string text = is_same ? "the two rotate alike\n" : "";
  if ((model.vision && other->is_gguf) || (other->vision && model.is_gguf)) {
    text += "note: a GGUF file has no vision tower, so only the text models were compared\n";
  }
  const bool has_attention = model.attentions && other->attentions;
  if (has_attention && is_same) text += "their heads, norms and scales are the same too\n";
  if (!has_attention) {
    text += fmt::format("note: heads, norms and scales were not compared: {}\n",
                        (model.attentions ? *other : model).attentions.error().message);
  }
  Json list = Json::array();
  for (const Difference& difference : *differences) {
    text += fmt::format("{}: {}\n", name_of(difference.kind), difference.message);
    list.push_back(json_of(difference));
  }
  const Json json{{"same", is_same}, {"differences", list}, {"attention_compared", has_attention}};
  return Output{arguments.json ? line_of(json) : text,
                is_same ? Exit::success : Exit::found_something};
}

}  // namespace ropekit::cli
