// One tensor of a call, without its static types: what the checks and every back end read.
#pragma once

#include <cstdint>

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

struct OutputArgs {
  void* data{};
  Layout layout{};
  ScaleArgs scales{};
};

// Which dims of a head turn.
enum class Turning : std::uint8_t { as_planned, from_offset, none };

// Each union is set only with its flag. Clearing them all would cost a decode call a tenth more.
struct TensorArgs {
  ROPEKIT_INLINE TensorArgs() {}  // NOLINT(modernize-use-equals-default): that would be deleted
  ROPEKIT_INLINE TensorArgs(const void* data, const Layout& layout, DType type)
      : in(data), in_layout(layout), in_type(type), out_type(type) {}

  const void* in{};
  Layout in_layout{};
  DType in_type{};
  DType out_type{};
  int rotary_offset{};  // with Turning::from_offset
  Turning turning = Turning::as_planned;
  bool has_output = false;  // else in place
  bool has_norm = false;
  bool has_slots = false;
  // clang-format off
  union { OutputArgs out; };
  union { NormArgs norm; };
  union { Integers slots; };
  // clang-format on
};

}  // namespace ropekit::detail
