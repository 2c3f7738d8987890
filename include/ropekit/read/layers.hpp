// Which layers rotate, and which of them are global (full attention) or local (sliding window).
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/core/linkage.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

// The tables write a cycle of layers with these letters.
enum class Layer : char { global = 'G', local = 'L', none = '-' };
using Layers = std::vector<Layer>;

// With period 6, LLLG becomes LLLLLG and GLL becomes GLLLLL. `period` is at least 1.
inline std::string with_period(std::string_view cycle, std::size_t period) {
  const std::string common(period - 1, cycle[1]);
  return cycle[0] == cycle[1] ? common + cycle.back() : cycle[0] + common;
}

// Layer 0 takes the cycle's letter number `first`.
inline Layers repeat_cycle(std::string_view cycle, std::size_t count, std::size_t first = 0) {
  Layers layers(count);
  for (std::size_t i = 0; i < count; ++i) layers[i] = Layer{cycle[(i + first) % cycle.size()]};
  return layers;
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
