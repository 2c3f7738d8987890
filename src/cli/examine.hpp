// What `ropekit check` finds in a file.
#pragma once

#include <string>
#include <vector>

#include "commands.hpp"
#include "ropekit/diagnose/dump.hpp"

namespace ropekit::cli {

struct Examined {
  std::string name{};  // of the tensor
  std::int64_t tokens{}, heads{};
  std::int64_t length{};  // of the sequence that the plan is for
  Diagnosis diagnosis{};
};

struct Findings {
  int layer = 0;
  std::vector<Examined> tensors{};
  std::vector<std::string> notes{};  // on the file as a whole
};

Result<Findings> examine(const Model& model, const Arguments& arguments);

}  // namespace ropekit::cli
