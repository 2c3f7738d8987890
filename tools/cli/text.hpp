// Messages, and the matching of words that a user typed.
#pragma once

#include <algorithm>
#include <cctype>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/core/error.hpp"

namespace ropekit::cli {

// `pattern` has one "{}" for each value.
std::string message(std::string_view pattern, const auto&... values) {
  std::ostringstream text;
  text.precision(12);
  [[maybe_unused]] const auto put = [&](const auto& value) {
    const std::size_t gap = pattern.find("{}");
    text << pattern.substr(0, gap) << value;
    pattern.remove_prefix(gap + 2);
  };
  (put(values), ...);
  text << pattern;
  return text.str();
}

inline Error error_of(ErrorCode code, const std::string& text) {
  Error error{.code = code};
  text.copy(error.message, sizeof error.message - 1);
  return error;
}

Error bad_argument(std::string_view pattern, const auto&... values) {
  return error_of(ErrorCode::invalid_argument, message(pattern, values...));
}

Error bad_file(std::string_view pattern, const auto&... values) {
  return error_of(ErrorCode::io, message(pattern, values...));
}

// Whether a byte of UTF-8 goes on with the letter before it.
inline bool continues_letter(char c) { return (static_cast<unsigned char>(c) & 0xc0) == 0x80; }

// Text from a file or an argument, cut short and without control characters.
inline std::string printable(std::string_view text, std::size_t limit = 64) {
  while (limit > 0 && limit < text.size() && continues_letter(text[limit])) --limit;
  std::string shown;
  for (const char c : text.substr(0, limit)) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_c1 = byte < 0xa0 && shown.ends_with('\xc2');
    if (is_c1) shown.pop_back();
    shown += is_c1 || byte < ' ' || byte == 0x7f ? '?' : c;
  }
  return text.size() > limit ? shown + "..." : shown;
}

// Puts the end of a file's path, or a tensor's name, before an error.
inline Error labelled(const Error& error, std::string_view label) {
  constexpr std::size_t limit = 120;
  std::size_t cut = label.size() - std::min(label.size(), limit);
  while (cut > 0 && cut < label.size() && continues_letter(label[cut])) ++cut;
  return error_of(error.code, message("{}{}: {}", cut > 0 ? "..." : "",
                                      printable(label.substr(cut), limit), error.message));
}

inline std::vector<std::string> split(std::string_view text, char separator = ' ') {
  std::istringstream rest{std::string(text)};
  std::vector<std::string> parts;
  for (std::string part; std::getline(rest, part, separator);) parts.push_back(part);
  return parts;
}

// `words` has a space between each two.
inline bool is_among(std::string_view word, std::string_view words) {
  for (std::size_t end = 0; !words.empty(); words.remove_prefix(std::min(end + 1, words.size()))) {
    end = std::min(words.find(' '), words.size());
    if (words.substr(0, end) == word) return true;
  }
  return false;
}

// Whether a name such as "layer0.Key" has one of `words`, whole and in any case.
inline bool has_word(std::string name, std::string_view words) {
  for (char& c : name) {
    const auto byte = static_cast<unsigned char>(c);
    c = std::isalpha(byte) != 0 ? static_cast<char>(std::tolower(byte)) : ' ';
  }
  const std::vector<std::string> own = split(name);
  return std::any_of(own.begin(), own.end(),
                     [&](const auto& word) { return is_among(word, words); });
}

// Whether so many letters added, dropped or replaced turn one word into the other.
inline bool is_within_slips(std::string_view a, std::string_view b, std::size_t slips) {
  if (a.empty() || b.empty()) return a.size() + b.size() <= slips;
  if (std::tolower(static_cast<unsigned char>(a[0])) == b[0]) {
    return is_within_slips(a.substr(1), b.substr(1), slips);
  }
  return slips > 0 && (is_within_slips(a.substr(1), b, slips - 1) ||
                       is_within_slips(a, b.substr(1), slips - 1) ||
                       is_within_slips(a.substr(1), b.substr(1), slips - 1));
}

// A clause to end a message with; empty if `typed` is near none of `names`.
inline std::string did_you_mean(std::string_view typed, std::string_view names) {
  for (const std::size_t slips : {1U, 2U}) {
    for (const std::string& name : split(names)) {
      if (name == typed || !is_within_slips(typed, name, slips)) continue;
      return message("; did you mean \"{}\"?", name);
    }
  }
  return "";
}

}  // namespace ropekit::cli
