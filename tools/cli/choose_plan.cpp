#include <algorithm>

#include "commands.hpp"
#include "ropekit/config/text.hpp"

namespace ropekit::cli {

Result<Plan> choose_plan(const Model& model, const Arguments& arguments, std::int64_t length) {
  const std::vector<int>& layers = model.layers();
  if (!arguments.layer &&
      std::count(layers.begin(), layers.end(), layers[0]) != std::ssize(layers)) {
    warn("the layers of this model differ; using layer 0, since --layer is not given");
  }
  const auto plan =
      model.plan(arguments.layer.value_or(0), arguments.sequence_length.value_or(length));
  ROPEKIT_TRY(plan);
  if (arguments.sequence_length.value_or(length) >= length) return *plan;
  warn(
      detail::message("the positions reach {}, past --seq-len {}; keeping the plan for that length",
                      length - 1, *arguments.sequence_length));
  return pinned(*plan);
}

}  // namespace ropekit::cli
