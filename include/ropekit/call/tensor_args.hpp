// One tensor of a call, without its static types: what the checks and every back end read.
#pragma once

#include <cstdint>

#include "ropekit/core/dtype.hpp"
#include "ropekit/core/integers.hpp"
#include "ropekit/core/view.hpp"

namespace ropekit::detail {

struct NormArgs {
  const void* weight{};
  std::int64_t size{};
  float epsilon{};
  DType weight_type{};  // unknown if there are no weights
  bool plus_one = false;
  bool whole_projection = false;
};

// Of an 8-bit output. Given scales are a list of 1 or one for each head, or else `value`. Computed
// ones are written to `data`, which is laid out as the output is, with heads of width 1.
struct ScaleArgs {
  float* data{};
  Layout layout{};
  float value{};
  bool is_list = false;
};

// Which dims of a head turn.
enum class Turning : std::uint8_t { as_planned, from_offset, none };

struct TensorArgs {
  const void* in{};
  Layout in_layout{};
  DType in_type{};
  DType out_type{};
  bool has_output = false;  // else in place
  bool has_norm = false;
  bool has_slots = false;
  Turning turning = Turning::as_planned;
  int rotary_offset{};
  void* out{};
  Layout out_layout{};
  Integers slots{};
  NormArgs norm{};
  ScaleArgs scales{};
};

}  // namespace ropekit::detail
