// What `diagnose` takes and gives.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ropekit/diagnose/difference.hpp"

namespace ropekit {

/// Q or K, before and after an engine's RoPE, in any layout and type. It borrows its positions.
struct Dump {
  std::int64_t tokens{}, heads{};
  int head_dim{};  ///< The plan's, or its rotary_dim for the rotary part of a head alone.
  std::span<const double> positions{};  ///< [axes, tokens], with one row for text.
  /// Writes the `head_dim` values of one head, from before and from after the rotation.
  std::function<void(std::int64_t token, std::int64_t head, float* before, float* after)> read{};
};

/// One mistake of an engine; docs/finding-a-bug.md explains the kinds.
struct Fault {
  enum class Kind {
    unrotated,
    twice,
    direction,
    pairing,
    window,
    axes,
    layer,
    theta,
    scaling,
    gain,
    position_offset,
    precision,
    unknown
  } kind{};
  std::string message{};  ///< What the engine did, with its numbers.
  std::string cure{};     ///< Where to look.
};

/// What a Dump shows.
struct Diagnosis {
  std::vector<Fault> faults{};            ///< The simplest explanation; empty for a right engine.
  std::vector<Difference> differences{};  ///< The rotation that was measured, against the model's.
  std::vector<std::string> notes{};       ///< What rounding costs, and what this dump cannot show.
  /// Each pair's measured radians per position; unset where the dump is too short or too coarse.
  std::vector<std::optional<double>> inv_freq{};
  /// False if there is no fault, but this dump could not have shown a missing rotation, a missing
  /// scaling or wrong axes. The notes then say what it lacks.
  bool is_conclusive = true;
};

}  // namespace ropekit
