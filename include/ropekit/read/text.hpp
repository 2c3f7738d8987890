// Text for messages. Nothing here depends on the locale.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ropekit/core/result.hpp"
#include "ropekit/plan/other_layers.hpp"

namespace ropekit::detail {

inline const char* as_piece(const std::string& text) { return text.c_str(); }
inline const char* as_piece(const char* text) { return text; }
inline auto as_piece(const auto& number) { return number; }

// `pattern` is a literal with one "{}" for each value.
std::string message(const char* pattern, const auto&... values) {
  return make_error({}, pattern, as_piece(values)...).message;
}

// For messages: 1.7612 with 3 digits is 1.76.
inline double significant(double value, int digits = 3) {
  if (!is_within(abs(value), 1e-30, 1e30)) return value;
  double limit = 1;
  for (int i = 0; i < digits; ++i) limit *= 10;
  double up = 1;
  double down = 1;  // apart, since only whole powers of ten are exact
  while (abs(value) * up < limit / 10) up *= 10;
  while (abs(value) / down >= limit) down *= 10;
  const auto whole = static_cast<std::int64_t>(value * up / down + (value < 0 ? -0.5 : 0.5));
  return static_cast<double>(whole) * down / up;
}

// "pairs 0 to 4, 6" or "pair 3", for rising numbers.
inline std::string numbered(const std::string& noun, const std::vector<int>& numbers) {
  std::string text = noun + (numbers.size() == 1 ? " " : "s ");
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    if (text.size() > 80) return text + ", ...";
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    text += message(last > first ? "{}{} to {}" : "{}{}", first == 0 ? "" : ", ", numbers[first],
                    numbers[last]);
  }
  return text;
}

inline std::string layer_title(int layer) {
  if (layer == vision_layer) return "the vision tower";
  if (layer == indexer_layer) return "the indexer";
  return mtp_number(layer) < 0 ? message("layer {}", layer)
                               : message("multi-token-prediction layer {}", mtp_number(layer));
}

// Text from a file, safe to show on a terminal or in a log.
inline std::string printable(std::string_view text, std::size_t limit = 64) {
  std::string shown(text.substr(0, limit));
  for (char& c : shown) {
    if (c < ' ' || c > '~') c = '?';
  }
  return text.size() > limit ? shown + "..." : shown;
}

// A path keeps its letters of any script, and loses only control characters. Its end tells more
// than its start.
inline std::string printable_path(std::string_view path) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(path[i]); };
  std::size_t first = path.size() - min<std::size_t>(path.size(), 120);
  while (first > 0 && first < path.size() && (byte(first) & 0xc0) == 0x80) ++first;
  std::string shown = first > 0 ? "..." : "";
  for (std::size_t i = first; i < path.size(); ++i) {
    const bool is_c1 = byte(i) == 0xc2 && i + 1 < path.size() && byte(i + 1) < 0xa0;
    shown += is_c1 || byte(i) < ' ' || byte(i) == 0x7f ? '?' : path[i];
    if (is_c1) ++i;
  }
  return shown;
}

inline Error labelled(const Error& error, const std::string& label) {
  return make_error(error.code, "{}: {}", printable_path(label).c_str(), error.message);
}

inline char lower_case(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = lower_case(c);
  return lower;
}

inline bool is_one_of(std::string_view word, const std::vector<std::string_view>& words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// Sets of names are written as one string, with a space between names.
inline std::vector<std::string_view> words_of(std::string_view words) {
  std::vector<std::string_view> list;
  while (!words.empty()) {
    list.push_back(words.substr(0, words.find(' ')));
    words.remove_prefix(min(words.size(), list.back().size() + 1));
  }
  return list;
}

inline bool is_among(std::string_view word, std::string_view words) {
  if (word.empty() || word.find(' ') != std::string_view::npos) return false;
  for (auto at = words.find(word); at != std::string_view::npos; at = words.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' ')) {
      return true;
    }
  }
  return false;
}

// The row of a table that has `name` among its `names`; null if there is none.
template <class Table>
auto find_row(const Table& table, std::string_view name) -> decltype(std::data(table)) {
  for (const auto& row : table) {
    if (is_among(name, row.names)) return &row;
  }
  return nullptr;
}

// Whether a key has one of `words`. Whole words only: "europe" does not have "rope".
inline bool has_word(std::string_view key, std::string_view words) {
  char letters[128];
  const std::size_t end = min(key.size(), sizeof letters);
  for (std::size_t i = 0, size = 0; i <= end; ++i) {
    const char c = i < end ? lower_case(key[i]) : ' ';
    if (c >= 'a' && c <= 'z') {
      letters[size++] = c;
      continue;
    }
    if (size == 0) continue;
    const std::string_view word(letters, std::exchange(size, 0));
    if (is_among(word.starts_with("rope") ? "rope" : word, words)) return true;
  }
  return false;
}

// Whether so many letters added, dropped, replaced or swapped turn one name into the other. Case
// does not count.
inline bool is_within_edits(std::string_view a, std::string_view b, std::size_t edits) {
  if (max(a.size(), b.size()) - min(a.size(), b.size()) > edits) return false;
  const auto same = [](char x, char y) { return lower_case(x) == lower_case(y); };
  while (!a.empty() && !b.empty() && same(a[0], b[0])) {
    a.remove_prefix(1);
    b.remove_prefix(1);
  }
  if (a.empty() || b.empty()) return true;
  if (edits == 0) return false;
  const bool is_swap = a.size() > 1 && b.size() > 1 && same(a[0], b[1]) && same(a[1], b[0]);
  return is_within_edits(a.substr(1), b, edits - 1) || is_within_edits(a, b.substr(1), edits - 1) ||
         is_within_edits(a.substr(1), b.substr(1), edits - 1) ||
         (is_swap && is_within_edits(a.substr(2), b.substr(2), edits - 1));
}

// Whether `name` is worth suggesting to one who typed something that is known to be wrong.
inline bool is_near(std::string_view typed, std::string_view name) {
  return is_within_edits(typed.substr(0, 128), name, name.size() < 4 ? 1 : 2);
}

// Whether two names differ only in case, and in the marks between their words.
inline bool has_same_letters(std::string_view a, std::string_view b) {
  const auto is_gap = [](char c) { return c == '_' || c == '-' || c == ' '; };
  for (std::size_t i = 0, j = 0;; ++i, ++j) {
    while (i < a.size() && is_gap(a[i])) ++i;
    while (j < b.size() && is_gap(b[j])) ++j;
    if (i == a.size() || j == b.size()) return i == a.size() && j == b.size();
    if (lower_case(a[i]) != lower_case(b[j])) return false;
  }
}

// Whether a key is `name` mistyped, and so near it that it is no key in its own right. Real files
// have v_head_dim beside head_dim, num_labels beside num_layers and compress_rates beside
// compress_ratios. It runs for each key and each name, so it allocates nothing.
inline bool is_misspelling(std::string_view key, std::string_view name) {
  if (key == name || key.empty() || key.size() > name.size() + 2 || key[0] == '_') return false;
  const auto gaps = [](std::string_view text) { return std::count(text.begin(), text.end(), '_'); };
  if (has_same_letters(key, name)) return true;
  return name.size() >= 6 && is_within_edits(key, name, name.size() >= 18 ? 2 : 1) &&
         gaps(key) == gaps(name);
}

// A clause to end a message with; empty if `typed` is one of `names`, or near none.
inline std::string did_you_mean(std::string_view typed, std::string_view names) {
  if (is_among(typed, names)) return "";
  for (const std::string_view name : words_of(names)) {
    if (is_near(typed, name)) return message("; did you mean \"{}\"?", std::string(name));
  }
  return "";
}

}  // namespace ropekit::detail
