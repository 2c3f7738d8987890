// What `ropekit check` finds in a file.
#pragma once

#include "commands.hpp"
#include "findings.hpp"

namespace ropekit::cli {

Result<Findings> examine(const Model& model, const Arguments& arguments);

}  // namespace ropekit::cli
