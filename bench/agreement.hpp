// Compares a contestant's output with ropekit's.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ropekit/core/view.hpp"

namespace bench {

// A value may be off by absolute + relative * |ropekit's value|.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

double element(const void* data, ropekit::DType dtype, std::int64_t index);
std::vector<double> values_of(const void* data, ropekit::DType dtype, std::int64_t count);

// Reports the first difference on stderr. A NaN on either side is one.
bool matches_ropekit(const std::string& name, const std::vector<double>& theirs,
                     const std::vector<double>& ours, Tolerance tolerance);

}  // namespace bench
