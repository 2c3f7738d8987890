// From the arguments to a model, a layer and a plan.
#include <algorithm>
#include <filesystem>

#include "commands.hpp"
#include "messages.hpp"
#include "ropekit/readers.hpp"

namespace ropekit::cli {

namespace {

bool layers_differ(const Model& model) {
  const std::vector<int>& layers = model.layers();
  return std::count(layers.begin(), layers.end(), layers[0]) != std::ssize(layers);
}

}  // namespace

Result<Model> load(const std::string& path, LoadOptions options) {
  options.on_warning = warn;
  return readers::load_model(path, options);
}

Result<Model> load_as_run(const std::string& path, LoadOptions options) {
  // A pipe can be read only once, and is never GGUF.
  std::error_code ignored;
  if (!std::filesystem::is_other(path, ignored)) {
    LoadOptions lenient = options;
    lenient.policy = Policy::lenient;
    lenient.on_warning = [](std::string_view /*warning*/) {};
    if (Result<Model> model = readers::load_model(path, lenient); model && model->is_gguf) {
      for (const std::string& warning : model->warnings) warn(warning);
      return model;
    }
  }
  options.repeat_warnings = true;
  return load(path, options);
}

Result<Model> with_layer_overridden(Model model, const Arguments& arguments) {
  const int layer = arguments.layer.value_or(0);
  if ((layer != vision_layer && layer != indexer_layer) || model.spec(layer) == nullptr)
    return model;
  const LoadOptions& options = arguments.options;
  Spec spec = *model.spec(layer);
  spec.pairing = options.pairing.value_or(spec.pairing);
  if (layer == vision_layer) {
    spec.theta = options.theta.value_or(spec.theta);
    spec.scaling = options.scaling.value_or(spec.scaling);
  }
  ROPEKIT_TRY(model.set_other_layer(layer, &spec, options.sequence_length));
  return model;
}

int layer_or_first(const Model& model, const Arguments& arguments) {
  if (arguments.layer || !layers_differ(model)) return arguments.layer.value_or(0);
  const std::vector<int>& layers = model.layers();
  const auto first =
      std::find_if(layers.begin(), layers.end(), [](int plan) { return plan != Model::no_plan; });
  const auto layer = static_cast<int>(first - layers.begin());
  warn(fmt::format("the layers of this model differ; using layer {}, since --layer is not given",
                   layer));
  return layer;
}

Result<int> required_layer(const Model& model, const Arguments& arguments) {
  if (arguments.layer || !layers_differ(model)) return arguments.layer.value_or(0);
  return bad_argument(
      "the layers of this model differ, so give --layer; `ropekit plan` lists them");
}

Result<Plan> choose_plan(const Model& model, int layer, const Arguments& arguments,
                         std::int64_t length) {
  const std::int64_t given = arguments.options.sequence_length;
  Result<Plan> plan = model.plan(layer, given != 0 ? given : length);
  if (!plan || length <= plan->max_length) return plan;
  return bad_argument(
      "the positions reach {}, but the plan for --seq-len {} serves only {} tokens; leave that "
      "option out, or raise it",
      length - 1, given, plan->max_length);
}

}  // namespace ropekit::cli
