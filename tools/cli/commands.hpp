// Each command returns what goes to stdout, so that a failure prints none of it.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "arguments.hpp"
#include "ropekit/model/model.hpp"

namespace ropekit::cli {

struct Output {
  std::string text{};
  bool has_findings = false;
};

inline void warn(std::string_view text) {
  std::fprintf(stderr, "warning: %.*s\n", static_cast<int>(text.size()), text.data());
}

Result<Model> load(const std::string& path, LoadOptions options);
// --layer, or else `fallback` with a warning if the layers differ.
int choose_layer(const Model& model, const Arguments& arguments, int fallback);
// 0 if none does.
int first_rotating_layer(const Model& model);
// The plan of --layer, for positions below `length`.
Result<Plan> choose_plan(const Model& model, const Arguments& arguments, std::int64_t length);

Result<Output> run_plan(const Model& model, const Arguments& arguments);
Result<Output> run_diff(const Model& model, const Arguments& arguments);
Result<Output> run_check(const Model& model, const Arguments& arguments);
Result<Output> run_vectors(const Model& model, const Arguments& arguments);
Result<Output> run_apply(const Model& model, const Arguments& arguments);
Result<Output> run_positions(const Model& model, const Arguments& arguments);
Result<Output> run_table(const Model& model, const Arguments& arguments);
Result<Output> run_emit(const Model& model, const Arguments& arguments);

// The picture of `plan --svg`.
std::string draw_plans(const Model& model);

}  // namespace ropekit::cli
