// From a family's AxisRule and mrope_section to an AxisLayout.
#pragma once

#include <array>
#include <cstddef>

#include "ropekit/config/block.hpp"
#include "ropekit/plan/spec.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

inline std::array<int, 3> read_sections(const Field& field, const AxisRule& rule, int pairs) {
  std::array<int, 3> sections{rule.sections[0], rule.sections[1], rule.sections[2]};
  for (std::size_t i = 0; field && i < field.list_size(3, 3); ++i) {
    sections[i] = field.at(i).integer(0, max_pairs);
  }
  const auto [first, second, third] = sections;
  const bool adds_up = rule.layout == AxisRule::interleaved || first + second + third == pairs;
  const bool is_square = rule.layout != AxisRule::alternate_height_width || first == second;
  if (!adds_up || !is_square) {
    field.report().fail(
        ErrorCode::invalid_config,
        message("{} is [{}, {}, {}]{}; it must add up to the {} pairs{}",
                field ? field.path() : "mrope_section", first, second, third,
                field ? "" : " by default", pairs, is_square ? "" : ", with the first two equal"));
  }
  return sections;
}

// Each layout in a frame of its own, since an AxisLayout has 8 KB.
template <class Axes>
ROPEKIT_NOINLINE void set_sections(const std::array<int, 3>& sections, Spec& spec) {
  spec.axes = Axes{sections[0], sections[1], sections[2]};
}

template <class AxisOfPair>
ROPEKIT_NOINLINE void set_listed_axes(int count, AxisOfPair axis_of, Spec& spec) {
  ListedAxes axes{.count = count};
  for (int i = 0; i < spec.rotary_dim / 2; ++i) axes.axis.push_back(axis_of(i));
  spec.axes = axes;
}

// Sets the axes of a spec that has its window.
ROPEKIT_NOINLINE inline void read_axes(const TextModel& model, const Block& block, Spec& spec) {
  const AxisRule& rule = model.family->axes;
  const Field field = block["mrope_section"];
  const auto sections = [&] { return read_sections(field, rule, spec.rotary_dim / 2); };
  switch (rule.layout) {
    case AxisRule::text: return;
    case AxisRule::axial: spec.axes = Axial{}; return;
    case AxisRule::sectioned: return set_sections<Sectioned>(sections(), spec);
    case AxisRule::interleaved: return set_sections<Interleaved>(sections(), spec);
    case AxisRule::alternate_height_width: {
      const int spatial = 2 * sections()[0];  // these sections count height, width and time
      return set_listed_axes(
          3, [&](int pair) { return pair < spatial ? 1 + pair % 2 : 0; }, spec);
    }
    case AxisRule::two_in_turn:
      return set_listed_axes(
          2, [](int pair) { return pair % 2; }, spec);
    case AxisRule::split_pairs:
      if (const Field given = field | block["xdrope_section"]) {
        given.refuse(message("absent: in \"{}\" it makes the two dims of a pair follow different "
                             "axes, which is no rotation",
                             model.type),
                     ErrorCode::unsupported);
      }
  }
}

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA
