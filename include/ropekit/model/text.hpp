// Text for messages. Nothing here depends on the locale.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/core/error.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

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

// Text from a file, safe to show on a terminal or in a log.
inline std::string printable(std::string_view text, std::size_t limit = 64) {
  std::string shown(text.substr(0, limit));
  for (char& c : shown) {
    if (c < ' ' || c > '~') c = '?';
  }
  return text.size() > limit ? shown + "..." : shown;
}

// The end of a path tells more than its start.
inline std::string printable_path(std::string_view path) {
  constexpr std::size_t limit = 120;
  if (path.size() <= limit) return printable(path, limit);
  return "..." + printable(path.substr(path.size() - limit), limit);
}

inline Error labelled(const Error& error, const std::string& label) {
  return make_error(error.code, "{}: {}", printable_path(label).c_str(), error.message);
}

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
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

// Whether a key has one of `words`. Whole words only: "europe" does not have "rope".
inline bool has_word(std::string_view key, std::string_view words) {
  std::string spaced = lower_case(key.substr(0, 128));
  for (char& c : spaced) c = c >= 'a' && c <= 'z' ? c : ' ';
  for (const std::string_view word : words_of(spaced)) {
    if (is_among(word.starts_with("rope") ? "rope" : word, words)) return true;
  }
  return false;
}

// Whether a slip or two of the keyboard turn one name into the other (Levenshtein distance).
inline bool is_near(std::string_view typed, std::string_view name) {
  const std::size_t allowed = name.size() < 4 ? 1 : 2;
  if (typed.size() > name.size() + allowed || name.size() > typed.size() + allowed) return false;
  std::vector<std::size_t> row(name.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : lower_case(typed)) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (c == name[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = min(replaced, min(row[i], row[i - 1]) + 1);
    }
  }
  return row.back() <= allowed;
}

// A clause to end a message with; empty if `typed` is one of `names`, or near none.
inline std::string did_you_mean(std::string_view typed, std::string_view names) {
  if (is_among(typed, names)) return "";
  for (const std::string_view name : words_of(names)) {
    if (is_near(typed, name)) return message("; did you mean \"{}\"?", std::string(name));
  }
  return "";
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
