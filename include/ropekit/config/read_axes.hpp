// From a family's AxisRule and mrope_section to an AxisLayout.
#pragma once

#include <array>
#include <cstddef>

#include "ropekit/config/block.hpp"
#include "ropekit/plan/axes.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

inline std::array<int, 3> read_sections(const Field& field, const AxisRule& rule, int pairs) {
  std::array<int, 3> sections{rule.sections[0], rule.sections[1], rule.sections[2]};
  for (std::size_t i = 0; field && i < field.list_size(3, 3); ++i) {
    sections[i] = field.at(i).integer(0, max_pairs);
  }
  const auto [first, second, third] = sections;
  const bool adds_up = rule.layout == AxisRule::interleaved || first + second + third == pairs;
  const bool is_square = rule.layout != AxisRule::spatial_turn || first == second;
  if (!adds_up || !is_square) {
    field.report().fail(
        ErrorCode::invalid_config,
        message("{} is [{}, {}, {}]{}; it must add up to the {} pairs{}",
                field ? field.path() : "mrope_section", first, second, third,
                field ? "" : " by default", pairs, is_square ? "" : ", with the first two equal"));
  }
  return sections;
}

// The sections count height, width and time, in that order.
inline ListedAxes spatial_axes(const std::array<int, 3>& sections, bool in_turn, bool regrouped) {
  const auto [height, width, time] = sections;
  const int spatial = height + width;
  const int evens = (spatial + 1) / 2;
  ListedAxes axes{.count = 3};
  for (int i = 0; i < spatial; ++i) {
    axes.axis.push_back((in_turn ? i % 2 == 0 : i < height) ? 1 : 2);
    axes.frequency.push_back(!regrouped ? i : i < evens ? 2 * i : 2 * (i - evens) + 1);
  }
  for (int i = spatial; i < spatial + time; ++i) {
    axes.axis.push_back(0);
    axes.frequency.push_back(i);
  }
  return axes;
}

inline AxisLayout read_axes(const TextModel& model, const Block& block, int pairs, bool is_scaled) {
  const AxisRule& rule = model.family->axes;
  const Field field = block["mrope_section"];
  switch (rule.layout) {
    case AxisRule::text: break;
    case AxisRule::axial: return Axial{};
    case AxisRule::sectioned: {
      const auto [time, height, width] = read_sections(field, rule, pairs);
      return Sectioned{time, height, width};
    }
    case AxisRule::interleaved: {
      const auto [time, height, width] = read_sections(field, rule, pairs);
      return Interleaved{time, height, width};
    }
    case AxisRule::spatial_turn:
      return spatial_axes(read_sections(field, rule, pairs), true, false);
    case AxisRule::spatial_rows:
      return spatial_axes(read_sections(field, rule, pairs), false, !is_scaled);
    case AxisRule::two_in_turn: {
      ListedAxes axes{.count = 2};
      for (int i = 0; i < pairs; ++i) axes.axis.push_back(i % 2);
      return axes;
    }
    case AxisRule::split_pairs:
      if (const Field sections = field | block["xdrope_section"]) {
        sections.refuse(
            message("absent: in \"{}\" it makes the two dims of a pair follow different "
                    "axes, which is no rotation",
                    model.type),
            ErrorCode::unsupported);
      }
  }
  return OneAxis{};
}

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA
