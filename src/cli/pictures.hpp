#pragma once

#include <string>
#include <string_view>

#include "findings.hpp"

namespace ropekit::cli {

// The SVG of `plan --svg`: for each plan, the wavelength of every pair.
std::string draw_plans(const Model& model);

// The SVG of `check --svg`: for each tensor, the measured wavelengths against the model's.
std::string draw_findings(const Model& model, const Findings& findings);

// Whether a file that begins with this line was drawn by one of the two.
bool is_own_picture(std::string_view first_line);

}  // namespace ropekit::cli
