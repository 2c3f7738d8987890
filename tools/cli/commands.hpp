// Each command returns what goes to stdout, so that a failure prints none of it.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "arguments.hpp"
#include "ropekit/config/model.hpp"

namespace ropekit::cli {

inline void warn(std::string_view text) {
  std::fprintf(stderr, "warning: %.*s\n", static_cast<int>(text.size()), text.data());
}

Result<Model> load(const Arguments& arguments);
// The plan of --layer, for positions below `length`.
Result<Plan> choose_plan(const Model& model, const Arguments& arguments, std::int64_t length);

Result<std::string> run_plan(const Model& model, const Arguments& arguments);
Result<std::string> run_apply(const Model& model, const Arguments& arguments);
Result<std::string> run_positions(const Model& model, const Arguments& arguments);
Result<std::string> run_table(const Model& model, const Arguments& arguments);
Result<std::string> run_emit(const Model& model, const Arguments& arguments);

// The picture of `plan --svg`.
std::string draw_plans(const Model& model);
// The answer of `positions` to the text of a request.
Result<std::string> answer_request(const MultimodalRules& rules, std::string_view request);

}  // namespace ropekit::cli
