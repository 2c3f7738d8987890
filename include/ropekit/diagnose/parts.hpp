// Explains a Dump whose sequences or heads do not all share one mistake.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ropekit/diagnose/examiner.hpp"

namespace ropekit::detail::diagnosis {

using Indices = std::vector<std::int64_t>;

inline Indices indices(std::int64_t first, std::int64_t end) {
  Indices all(static_cast<std::size_t>(end - first));
  std::iota(all.begin(), all.end(), first);
  return all;
}

// The result borrows `dump`, and keeps its own positions alive.
inline Dump part_of(const Dump& dump, const Indices& tokens, const Indices& heads,
                    std::int64_t sequences = 1) {
  const auto positions = std::make_shared<std::vector<double>>();
  for (std::size_t axis = 0; axis < axes_of(dump); ++axis) {
    for (const std::int64_t token : tokens) positions->push_back(coordinates_of(dump, token)[axis]);
  }
  const auto read = [&dump, tokens, heads, positions](std::int64_t token, std::int64_t head,
                                                      float* before, float* after) {
    dump.read(tokens[static_cast<std::size_t>(token)], heads[static_cast<std::size_t>(head)],
              before, after);
  };
  return {std::ssize(tokens), std::ssize(heads), dump.head_dim, *positions, read, sequences};
}

// One way to cut a dump.
struct Parts {
  const char* noun;
  std::vector<Dump> dumps{};
};

// Left padding has positions of at most 1, and ends where the count starts for the last time.
inline std::int64_t skip_padding(const Dump& dump, std::int64_t first, std::int64_t end) {
  if (axes_of(dump) > 1 || position_of(dump, first) > 1) return first;
  for (std::int64_t token = first + 1; token < end && position_of(dump, token) <= 1; ++token) {
    if (position_of(dump, token) <= position_of(dump, token - 1)) first = token;
  }
  return first;
}

inline Parts sequences_of(const Dump& dump, bool keeps_padding = true) {
  Parts parts{"sequence"};
  const std::int64_t length = dump.tokens / dump.sequences;
  for (std::int64_t first = 0; first < dump.tokens; first += length) {
    const std::int64_t start = keeps_padding ? first : skip_padding(dump, first, first + length);
    parts.dumps.push_back(part_of(dump, indices(start, first + length), indices(0, dump.heads)));
  }
  return parts;
}

inline Parts heads_of(const Dump& dump) {
  Parts parts{"head"};
  for (std::int64_t head = 0; head < dump.heads; ++head) {
    parts.dumps.push_back(part_of(dump, indices(0, dump.tokens), {head}, dump.sequences));
  }
  return parts;
}

// Packed sequences show as runs of consecutive positions. Scattered positions make no parts.
inline Parts runs_of(const Dump& dump) {
  Parts parts{"packed sequence"};
  for (std::int64_t first = 0, end = 1; end <= dump.tokens; ++end) {
    if (end < dump.tokens && position_of(dump, end) == position_of(dump, end - 1) + 1) continue;
    parts.dumps.push_back(part_of(dump, indices(first, end), indices(0, dump.heads)));
    if (2 * std::ssize(parts.dumps) > dump.tokens) return {parts.noun};
    first = end;
  }
  return parts;
}

// Returns the offset of the positions, which may be 0, if nothing else is wrong.
inline std::optional<double> find_offset(const Dump& dump, const Expectation& expected) {
  for (const FloatFormat& format : formats_from(expected.stored)) {
    Guess guess = guess_of(expected.right);
    if (!verify(dump, guess, format).misfit) return 0;
    const auto measured = measure(take_sample(dump, {}), guess.geometry, format);
    if (measured && fit_offset(*measured, guess) && !verify(dump, guess, format).misfit) {
      return guess.position_offset;
    }
  }
  return std::nullopt;
}

inline std::optional<Diagnosis> explain_offsets(const Parts& parts, const Expectation& expected) {
  std::map<double, std::vector<int>> by_offset;
  std::set<double> starts;
  for (std::size_t i = 0; i < parts.dumps.size(); ++i) {
    const std::optional<double> offset = find_offset(parts.dumps[i], expected);
    if (!offset) return std::nullopt;
    if (*offset != 0) by_offset[*offset].push_back(static_cast<int>(i));
    starts.insert(parts.dumps[i].positions[0] + *offset);
  }
  if (by_offset.empty()) return std::nullopt;
  if (by_offset.begin()->second.size() == parts.dumps.size()) {
    return Diagnosis{{offset_fault(by_offset.begin()->first, parts.dumps[0])}};
  }
  std::string list;
  for (const auto& [offset, numbers] : by_offset) {
    if (list.size() > 300) {
      list += ", ...";
      break;
    }
    list +=
        (list.empty() ? "" : ", ") + offset_text(offset) + " in " + numbered(parts.noun, numbers);
  }
  if (starts.size() == 1) {
    list += *starts.begin() == 0 ? "; each counts from 0, as if the cache's offset were dropped"
                                 : message("; one offset of {} served them all", *starts.begin());
  }
  return Diagnosis{{{Fault::Kind::position_offset,
                     message("the offset differs by {}: positions are ", parts.noun) + list,
                     "give each sequence its own offset: its cached tokens, without its padding"}}};
}

// Examines each part alone, and gathers those that have the same fault.
inline std::optional<Diagnosis> explain_each(const Parts& parts, const Expectation& expected) {
  if (parts.dumps.size() < 2) return std::nullopt;
  Diagnosis found;
  std::map<std::string, std::vector<int>> by_message;
  for (std::size_t i = 0; i < parts.dumps.size(); ++i) {
    const std::optional<Diagnosis> own = Examiner(parts.dumps[i], expected).run();
    if (!own) return std::nullopt;
    for (const Fault& fault : own->faults) {
      if (by_message[fault.message].empty()) found.faults.push_back(fault);
      by_message[fault.message].push_back(static_cast<int>(i));
    }
  }
  if (found.faults.empty()) return std::nullopt;
  for (Fault& fault : found.faults) {
    const std::vector<int>& numbers = by_message[fault.message];
    if (numbers.size() == parts.dumps.size()) continue;
    fault.message = "in " + numbered(parts.noun, numbers) + ", " + fault.message;
  }
  return found;
}

// The smallest block of sequences and heads that holds every wrong value.
struct WrongBlock {
  Dump dump;
  std::string title;  // It is empty if the block is the whole dump.
};

inline WrongBlock find_wrong_block(const Dump& dump, const Expectation& expected) {
  std::string title;
  const auto find_wrong = [&](const Parts& parts) {
    const std::span<const FloatFormat> allowed = formats_from(expected.stored);
    std::vector<int> wrong;
    for (std::size_t i = 0; i < parts.dumps.size(); ++i) {
      const auto fails = [&](const FloatFormat& format) {
        return verify(parts.dumps[i], guess_of(expected.right), format).misfit.has_value();
      };
      if (std::all_of(allowed.begin(), allowed.end(), fails)) wrong.push_back(static_cast<int>(i));
    }
    if (wrong.empty() || wrong.size() == parts.dumps.size())
      return indices(0, std::ssize(parts.dumps));
    title += (title.empty() ? "" : " of ") + numbered(parts.noun, wrong);
    return Indices(wrong.begin(), wrong.end());
  };
  const Indices heads = find_wrong(heads_of(dump));
  const Indices sequences = find_wrong(sequences_of(dump));
  const std::int64_t length = dump.tokens / dump.sequences;
  Indices tokens;
  for (const std::int64_t sequence : sequences) {
    for (std::int64_t i = 0; i < length; ++i) tokens.push_back(sequence * length + i);
  }
  return {part_of(dump, tokens, heads, std::ssize(sequences)), title};
}

// The fault is `unknown` if neither the whole dump nor its parts can be explained.
inline Diagnosis explain(const Dump& dump, const Expectation& expected) {
  Examiner whole(dump, expected);
  std::optional<Diagnosis> found = whole.run();
  // Offsets count as one mistake.
  if (!found || (found->faults.size() > 1 && dump.sequences > 1)) {
    const Parts sequences = sequences_of(dump, /*keeps_padding=*/false);
    if (const auto offsets = explain_offsets(sequences, expected)) found = offsets;
  }
  if (!found && dump.sequences == 1) found = explain_offsets(runs_of(dump), expected);
  if (found) return *found;
  const WrongBlock block = find_wrong_block(dump, expected);
  if (!block.title.empty()) found = Examiner(block.dump, expected).run();
  if (found && !found->faults.empty()) {
    for (Fault& fault : found->faults) fault.message = "in " + block.title + ", " + fault.message;
    return *found;
  }
  found = explain_offsets(heads_of(dump), expected);
  if (!found) found = explain_each(sequences_of(dump), expected);
  if (!found) found = explain_each(heads_of(dump), expected);
  if (found) return *found;
  Diagnosis unknown = whole.unexplained();
  if (!block.title.empty()) unknown.faults[0].message += "; all is right outside " + block.title;
  return unknown;
}

inline bool is_unknown(const Diagnosis& found) {
  return !found.faults.empty() && found.faults[0].kind == Fault::Kind::unknown;
}

}  // namespace ropekit::detail::diagnosis
