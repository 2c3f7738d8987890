// Each command returns what goes to stdout, so that a failure prints none of it.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "arguments.hpp"
#include "ropekit/read/model.hpp"

namespace ropekit::cli {

enum class Exit { success, bad_input, bad_usage, found_something, inconclusive };

struct Output {
  std::string text{};
  Exit status = Exit::success;
};

inline void warn(std::string_view text) {
  std::fprintf(stderr, "warning: %.*s\n", static_cast<int>(text.size()), text.data());
}

inline const char* name_of(Pairing pairing) {
  return pairing == Pairing::half ? "half" : "adjacent";
}
inline const char* name_of(Numerics numerics) {
  return numerics == Numerics::exact ? "exact" : "transformers";
}

Result<Model> load(const std::string& path, LoadOptions options);
// The same, but a GGUF file is read as llama.cpp reads it.
Result<Model> load_as_run(const std::string& path, LoadOptions options);
// A load leaves the vision tower and the indexer's pairing as the file has them. This gives the
// overrides to whichever of the two --layer names.
Result<Model> with_layer_overridden(Model model, const Arguments& arguments);
// --layer, or else the first that rotates, with a warning if the layers differ. For a command whose
// output names the layer.
int layer_or_first(const Model& model, const Arguments& arguments);
// --layer. Error: it is not given, and the layers differ.
Result<int> required_layer(const Model& model, const Arguments& arguments);
// A layer's plan for positions below `length`. Error: --seq-len picks one that ends before them.
Result<Plan> choose_plan(const Model& model, int layer, const Arguments& arguments,
                         std::int64_t length);

Result<Output> run_plan(const Model& model, const Arguments& arguments);
Result<Output> run_diff(const Model& model, const Arguments& arguments);
Result<Output> run_check(const Model& model, const Arguments& arguments);
Result<Output> run_vectors(const Model& model, const Arguments& arguments);
Result<Output> run_apply(const Model& model, const Arguments& arguments);
Result<Output> run_positions(const Model& model, const Arguments& arguments);
Result<Output> run_table(const Model& model, const Arguments& arguments);
Result<Output> run_emit(const Model& model, const Arguments& arguments);

}  // namespace ropekit::cli
