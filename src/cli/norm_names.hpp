// The names of a Norm's enumerators, as JSON and emitted headers spell them.
#pragma once

#include "ropekit/plan/attention.hpp"

namespace ropekit::detail {

inline const char* name_of(Norm::Kind kind) {
  constexpr const char* names[] = {"none", "rms", "layer"};
  return names[static_cast<int>(kind)];
}

inline const char* name_of(Norm::Weights weights) {
  constexpr const char* names[] = {"none", "shared", "per_head"};
  return names[static_cast<int>(weights)];
}

}  // namespace ropekit::detail
