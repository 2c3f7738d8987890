#pragma once

#include "ropekit/plan/spectrum.hpp"

namespace ropekit {

/// Standard RoPE: pair i turns theta^(-2i / rotary_dim) radians per position.
struct Unscaled {};

template <>
struct detail::Scheme<Unscaled> {
  static constexpr const char* name = "default";
  static constexpr const char* type_name = "Unscaled";

  static constexpr void keys(auto& /*scheme*/, auto /*visit*/) {}
  static constexpr Status scale(const Unscaled& /*scheme*/, Spectrum& /*spectrum*/) { return {}; }
};

}  // namespace ropekit
