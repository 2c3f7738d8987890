// From the arguments to a model, a layer and a plan.
#include <algorithm>

#include "commands.hpp"
#include "ropekit/readers.hpp"
#include "text.hpp"

namespace ropekit::cli {

Result<Model> load(const std::string& path, LoadOptions options) {
  options.on_warning = warn;
  return readers::load_model(path, options);
}

int choose_layer(const Model& model, const Arguments& arguments, int fallback) {
  const std::vector<int>& layers = model.layers();
  if (!arguments.layer &&
      std::count(layers.begin(), layers.end(), layers[0]) != std::ssize(layers)) {
    warn(message("the layers of this model differ; using layer {}, since --layer is not given",
                 fallback));
  }
  return arguments.layer.value_or(fallback);
}

int first_rotating_layer(const Model& model) {
  const std::vector<int>& layers = model.layers();
  const auto first =
      std::find_if(layers.begin(), layers.end(), [](int plan) { return plan != Model::no_plan; });
  return first == layers.end() ? 0 : static_cast<int>(first - layers.begin());
}

Result<Plan> choose_plan(const Model& model, const Arguments& arguments, std::int64_t length) {
  const std::int64_t given = arguments.options.sequence_length;
  const auto plan = model.plan(choose_layer(model, arguments, 0), given != 0 ? given : length);
  ROPEKIT_TRY(plan);
  if (given == 0 || given >= length) return *plan;
  warn(message("the positions reach {}, past --seq-len {}; keeping the plan for that length",
               length - 1, given));
  return pinned(*plan);
}

}  // namespace ropekit::cli
