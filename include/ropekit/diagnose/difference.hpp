// What `diff` and `diagnose` report.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ropekit {

/// One way in which two rotations differ, or the Attention of two layers.
struct Difference {
  enum class Kind {
    layers,
    window,
    pairing,
    frequencies,
    gain,
    softmax_multiplier,
    axes,
    // The rest are those of an Attention.
    layer_kind,
    heads,
    clip,
    norm,
    query_scale,
    softmax_scale,
    softcap,
  } kind{};
  std::string message{};      ///< It states all of the below, the first side's values first.
  std::vector<int> layers{};  ///< The layers that differ, by number.
  std::vector<int> pairs{};   ///< For `frequencies` and `axes`.
  /// The worst ratio of frequencies, gains or softmax scales, as a number above 1. It is 0 for the
  /// other kinds, and where a pair stands still or rotates the other way on one side.
  double ratio = 0;
  std::int64_t from_position = 0;  ///< About where an angle is first 0.1 radians off.
  std::int64_t from_length = 0;    ///< It shows only in sequences of this many tokens or more.
};

}  // namespace ropekit
