// Writes a table of models as docs/models.md shows it, for both readers.
#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <string_view>

#include "ropekit/read/text.hpp"

namespace test {

// A block with the names of the rows that load, sorted and wrapped.
std::string names_in(const auto& rows) {
  std::set<std::string_view> names;
  for (const auto& row : rows) {
    if constexpr (requires { row.refusal; }) {
      if (!row.refusal.empty()) continue;
    }
    for (const std::string_view name : ropekit::detail::words_of(row.names)) names.insert(name);
  }
  constexpr std::size_t width = 100;
  std::string lines = "```text";
  std::size_t column = width;
  for (const std::string_view name : names) {
    const bool fits = column + 1 + name.size() <= width;
    column = (fits ? column + 1 : 0) + name.size();
    lines.append(fits ? " " : "\n").append(name);
  }
  return lines + "\n```\n";
}

// A table of the rows that are refused, with their reasons.
std::string refusals_in(const auto& rows) {
  std::string lines = "| Name | Reason |\n|---|---|\n";
  for (const auto& row : rows) {
    if (row.refusal.empty()) continue;
    lines.append("| `").append(row.names).append("` | ").append(row.refusal).append(" |\n");
  }
  return lines;
}

}  // namespace test
