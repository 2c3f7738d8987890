// Which row of positions each pair follows.
#pragma once

#include <cstdint>

#include "ropekit/core/one_of.hpp"
#include "ropekit/core/result.hpp"
#include "ropekit/plan/spectrum.hpp"

namespace ropekit {

/// Text: one position for each token.
struct OneAxis {};

/// MRoPE in blocks (Qwen2-VL): the first `time` pairs, then `height`, then `width`. The three
/// must add up to the number of pairs.
struct Sectioned {
  int time{}, height{}, width{};
};

/// Interleaved MRoPE (Qwen3-VL): pairs take time, height and width in turn, until height and width
/// have had their counts; all others take time. As in the model, the sum is not checked.
struct Interleaved {
  int time{}, height{}, width{};
};

/// Vision towers: half of the pairs follow the patch's row and half its column, and each half takes
/// frequencies 0, 2, 4, ... of the whole window, after any scaling. Unscaled, those are the
/// frequencies of a window half as wide. rotary_dim must be a multiple of 4.
struct Axial {};

/// Diffusion transformers: axis a has the next `dims[a]` dims' worth of pairs, with the frequencies
/// and scaling of a window of that width. The widths are even and add up to rotary_dim; leave
/// those past the last axis at 0.
struct AxisBlocks {
  int dims[max_axes]{};
};

/// Any other layout: pair i follows row `axis[i]` of `count` rows. If `frequency` is not empty,
/// pair i takes the frequency that pair `frequency[i]` would have had.
struct ListedAxes {
  int count{};
  PairValues axis{};
  PairValues frequency{};
};

/// Any one layout; assign its struct. `visit(f)` calls f with the one that is held.
using AxisLayout = detail::OneOf<OneAxis, Sectioned, Interleaved, Axial, ListedAxes, AxisBlocks>;

namespace detail::inline ROPEKIT_ISA {

// What lay_out makes of a layout. It starts as text's, and each overload changes what differs.
struct AxisMap {
  int count = 1;
  int block_pairs[max_axes]{};  // The lengths of the runs of pairs that each have a Spectrum.
  std::int16_t axis[max_pairs]{};
  std::int16_t frequency[max_pairs]{};  // Each pair's index into its Spectrum.
};

constexpr Status check_sections(int time, int height, int width) {
  if (min(time, min(height, width)) >= 0 && max(time, max(height, width)) <= max_pairs &&
      time + height + width > 0) {
    return {};
  }
  return spec_error("mrope_section is [{}, {}, {}]; each must be from 0 to {}, and not all 0", time,
                    height, width, max_pairs);
}

constexpr Status lay_out(OneAxis /*layout*/, int /*pairs*/, AxisMap& /*map*/) { return {}; }

constexpr Status lay_out(Sectioned layout, int pairs, AxisMap& map) {
  const auto [time, height, width] = layout;
  ROPEKIT_TRY(check_sections(time, height, width));
  if (time + height + width != pairs) {
    return spec_error("mrope_section is [{}, {}, {}]; it must add up to the {} pairs", time, height,
                      width, pairs);
  }
  map.count = 3;
  for (int i = time; i < pairs; ++i) map.axis[i] = i < time + height ? 1 : 2;
  return {};
}

constexpr Status lay_out(Interleaved layout, int pairs, AxisMap& map) {
  ROPEKIT_TRY(check_sections(layout.time, layout.height, layout.width));
  map.count = 3;
  for (int i = 1; i < min(pairs, 3 * layout.height); i += 3) map.axis[i] = 1;
  for (int i = 2; i < min(pairs, 3 * layout.width); i += 3) map.axis[i] = 2;
  return {};
}

constexpr Status lay_out(Axial /*layout*/, int pairs, AxisMap& map) {
  if (pairs % 2 != 0) {
    return spec_error("rotary_dim is {}; an axial layout needs a multiple of 4", 2 * pairs);
  }
  map.count = 2;
  for (int i = 0; i < pairs; ++i) {
    map.axis[i] = 2 * i < pairs ? 0 : 1;
    map.frequency[i] = static_cast<std::int16_t>(2 * i % pairs);
  }
  return {};
}

constexpr Status lay_out(AxisBlocks layout, int pairs, AxisMap& map) {
  int pair = 0;
  for (std::int16_t axis = 0; axis < max_axes; ++axis) {
    const int dims = layout.dims[axis];
    // Only the last blocks may be empty.
    if (dims < 0 || dims % 2 != 0 || dims / 2 > pairs - pair || (dims == 0 && pair < pairs) ||
        (axis == max_axes - 1 && pair + dims / 2 != pairs)) {
      return spec_error("the axes have [{}, {}, {}, {}] dims; they must be even and add up to {}",
                        layout.dims[0], layout.dims[1], layout.dims[2], layout.dims[3], 2 * pairs);
    }
    if (dims > 0) map.count = axis + 1;
    map.block_pairs[axis] = dims / 2;
    for (std::int16_t i = 0; i < dims / 2; ++i, ++pair) {
      map.axis[pair] = axis;
      map.frequency[pair] = i;
    }
  }
  return {};
}

constexpr Status copy_indices(const char* key, const PairValues& list, int pairs, int end,
                              std::int16_t* out) {
  ROPEKIT_TRY(check_size(key, list, pairs));
  for (int i = 0; i < pairs; ++i) {
    const double value = list.values[i];
    if (!is_within(value, 0, end - 1) || value != static_cast<int>(value)) {
      return spec_error("{}[{}] is {}; it must be a whole number from 0 to {}", key, i, value,
                        end - 1);
    }
    out[i] = static_cast<std::int16_t>(value);
  }
  return {};
}

constexpr Status lay_out(const ListedAxes& layout, int pairs, AxisMap& map) {
  if (layout.count < 1 || layout.count > max_axes) {
    return spec_error("the count of axes is {}; it must be from 1 to {}", layout.count, max_axes);
  }
  map.count = layout.count;
  ROPEKIT_TRY(copy_indices("axis", layout.axis, pairs, layout.count, map.axis));
  if (layout.frequency.size == 0) return {};
  return copy_indices("frequency", layout.frequency, pairs, pairs, map.frequency);
}

}  // namespace detail::inline ROPEKIT_ISA
}  // namespace ropekit
