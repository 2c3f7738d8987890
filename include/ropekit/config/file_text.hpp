// From a file as people save it to text that a JSON parser accepts.
#pragma once

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/model/files.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

inline constexpr std::size_t max_json_bytes = std::size_t{16} << 20;

// Stops just past max_json_bytes, so that a file of weights given by mistake is refused quickly.
inline Result<std::string> read_json_file(const std::filesystem::path& path) {
  std::ifstream file;
  ROPEKIT_TRY(open_file(path, file));
  std::string bytes;
  char chunk[4096];
  while (bytes.size() <= max_json_bytes && file) {
    file.read(chunk, sizeof chunk);
    bytes.append(chunk, static_cast<std::size_t>(file.gcount()));
  }
  if (file.bad()) return cannot_read(errno);
  return bytes;
}

// Decodes UTF-8, UTF-16 or a legacy code page. No name that matters is outside ASCII, so every
// other character becomes one '?'.
inline std::string to_ascii(std::string_view bytes) {
  const bool has_mark = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const bool is_utf16 = has_mark || bytes.substr(0, 2).find('\0') != std::string_view::npos;
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(bytes[i]); };
  std::string text;
  if (is_utf16) {
    const std::size_t low = bytes[0] == '\xfe' || bytes[0] == '\0' ? 1 : 0;
    for (std::size_t i = has_mark ? 2 : 0; i + 1 < bytes.size(); i += 2) {
      text += byte(i + 1 - low) == 0 && byte(i + low) < 0x80 ? bytes[i + low] : '?';
    }
    return text;
  }
  while (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const bool continues = i > 0 && byte(i - 1) >= 0x80 && (byte(i) & 0xc0) == 0x80;
    if (!continues) text += byte(i) < 0x80 ? bytes[i] : '?';
  }
  return text;
}

// The length of the string or comment that `text` starts with; 1 if it starts with neither.
inline std::size_t length_to_skip(std::string_view text) {
  if (text.starts_with("//")) return min(text.find_first_of("\r\n"), text.size());
  if (text.starts_with("/*")) return min(text.find("*/", 2), text.size() - 2) + 2;
  if (text[0] != '"') return 1;
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2U : 1U;
  return min(end + 1, text.size());
}

struct JsonText {
  std::string text;
  std::vector<std::size_t> added;  // offsets of the characters that the file does not have
};

// Python writes Infinity and NaN bare. In quotes they parse, and fail only where they are read.
inline JsonText quote_non_finite(std::string_view text) {
  JsonText json;
  const auto add_quote = [&] {
    json.added.push_back(json.text.size());
    json.text += '"';
  };
  while (!text.empty()) {
    std::size_t bare = 0;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (text.starts_with(word)) bare = word.size();
    }
    const std::size_t length = bare > 0 ? bare : length_to_skip(text);
    if (bare > 0) add_quote();
    json.text += text.substr(0, length);
    if (bare > 0) add_quote();
    text.remove_prefix(length);
  }
  return json;
}

// "line L, column C" of the character at `offset`, as an editor shows it.
inline std::string place_of(const JsonText& json, std::size_t offset) {
  std::size_t line = 1;
  std::size_t start = 0;
  for (std::size_t i = 0; i < min(offset, json.text.size()); ++i) {
    if (json.text[i] == '\n' || (json.text[i] == '\r' && json.text[i + 1] != '\n')) {
      ++line;
      start = i + 1;
    }
  }
  std::size_t column = offset - start + 1;
  for (const std::size_t added : json.added) column -= added >= start && added < offset ? 1 : 0;
  return "line " + std::to_string(line) + ", column " + std::to_string(column);
}

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA
