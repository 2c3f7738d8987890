// The usual softmax scale, with the same bits from both readers.
#pragma once

#include "ropekit/core/math.hpp"

namespace ropekit::detail {

inline double inverse_root(double width) { return pow(Real(width), Real(-0.5)).value; }

}  // namespace ropekit::detail
