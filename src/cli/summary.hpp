#pragma once

#include <string>

#include "ropekit/read/model.hpp"

namespace ropekit::cli {

// What `ropekit plan` prints, and what a model prints in Python.
std::string summary_of(const Model& model);

}  // namespace ropekit::cli
