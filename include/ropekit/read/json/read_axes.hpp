// From a family's AxisRule and mrope_section to an AxisLayout.
#pragma once

#include <array>
#include <cstddef>

#include "ropekit/plan/make_plan.hpp"
#include "ropekit/read/json/read_window.hpp"

namespace ropekit::detail::config {

inline Field find_sections(const TextModel& model, const Block& block) {
  const AxisRule& rule = model.family->axes;
  if (model.family->blocks == Blocks::none) return model.config[rule.key];
  if (rule.time_first && !model.wrappers.empty()) {
    return model.wrappers.back()[rule.key] | block[rule.key];
  }
  return block[rule.key];
}

// The layout in effect, where the config's keys choose it.
inline AxisRule::Layout layout_of(const TextModel& model, const Block& block) {
  const AxisRule& rule = model.family->axes;
  if (!rule.needs_sections) return rule.layout;
  if (!block[rule.key]) return AxisRule::text;
  const bool is_interleaved =
      rule.layout == AxisRule::interleaved || block["mrope_interleaved"].flag_or(false);
  return is_interleaved ? AxisRule::interleaved : rule.layout;
}

inline std::array<int, 3> read_sections(const Field& field, const AxisRule& rule, int pairs) {
  std::array<int, 3> sections{rule.sections[0], rule.sections[1], rule.sections[2]};
  for (std::size_t i = 0; field && i < field.list_size(3, 3); ++i) {
    sections[i] = field.at(i).integer(0, max_pairs);
  }
  const auto [first, second, third] = sections;
  const bool adds_up = rule.layout == AxisRule::interleaved || first + second + third == pairs;
  const bool is_square = rule.layout != AxisRule::alternate_height_width ||
                         (rule.time_first ? third : first) == second;
  if (!adds_up || !is_square) {
    field.report().fail(ErrorCode::invalid_config,
                        message("{} is [{}, {}, {}]{}; it must add up to the {} pairs{}",
                                field ? field.path() : "mrope_section", first, second, third,
                                field ? "" : " by default", pairs,
                                is_square         ? ""
                                : rule.time_first ? ", with the last two equal"
                                                  : ", with the first two equal"));
  }
  return sections;
}

// Each layout in a frame of its own, since an AxisLayout has 8 KB.
template <class Axes>
ROPEKIT_NOINLINE void set_sections(const std::array<int, 3>& sections, Spec& spec) {
  spec.axes = Axes{sections[0], sections[1], sections[2]};
}

template <class AxisOfPair>
ROPEKIT_NOINLINE void set_listed_axes(int count, Spec& spec, AxisOfPair axis_of) {
  ListedAxes axes{.count = count};
  for (int i = 0; i < spec.rotary_dim / 2; ++i) axes.axis.push_back(axis_of(i));
  spec.axes = axes;
}

ROPEKIT_NOINLINE inline void set_patch_axes(const AxisRule& rule, Spec& spec) {
  const int each = max(spec.rotary_dim / 4, 1);
  ListedAxes axes{.count = 2};
  for (int i = 0; i < 2 * each; ++i) {
    const bool in_turn = rule.layout == AxisRule::axial_in_turn;
    const int side = in_turn ? i % 2 : i / each;
    axes.axis.push_back(rule.width_first ? 1 - side : side);
    axes.frequency.push_back(2 * (in_turn ? i / 2 : i % each) +
                             (rule.layout == AxisRule::axial_odd ? side : 0));
  }
  spec.axes = axes;
}

template <class Axes>
ROPEKIT_NOINLINE void set_axes(const Axes& axes, Spec& spec) {
  spec.axes = axes;
}

// Sets the axes of a spec that has its window.
inline void read_axes(const TextModel& model, const Block& block, Spec& spec) {
  AxisRule rule = model.family->axes;
  rule.layout = layout_of(model, block);
  const Field field = find_sections(model, block);
  const auto sections = [&] { return read_sections(field, rule, spec.rotary_dim / 2); };
  switch (rule.layout) {
    case AxisRule::text: return;
    case AxisRule::blocks: return set_axes(read_blocks(model), spec);
    case AxisRule::axial:
      return rule.width_first ? set_patch_axes(rule, spec) : set_axes(Axial{}, spec);
    case AxisRule::axial_in_turn:
    case AxisRule::axial_odd: return set_patch_axes(rule, spec);
    case AxisRule::sectioned: return set_sections<Sectioned>(sections(), spec);
    case AxisRule::interleaved: return set_sections<Interleaved>(sections(), spec);
    case AxisRule::alternate_height_width: {
      const int spatial = 2 * sections()[1];
      return set_listed_axes(3, spec, [&](int pair) { return pair < spatial ? 1 + pair % 2 : 0; });
    }
    case AxisRule::two_in_turn: return set_listed_axes(2, spec, [](int pair) { return pair % 2; });
    case AxisRule::split_pairs:
      if (const Field given = field | block["xdrope_section"]) {
        given.refuse(message("absent: in \"{}\" it makes the two dims of a pair follow different "
                             "axes, which is no rotation",
                             model.type),
                     ErrorCode::unsupported);
      }
  }
}

}  // namespace ropekit::detail::config
