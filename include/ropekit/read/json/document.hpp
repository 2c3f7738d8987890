// From a file to a tree of JSON: without exceptions, within the limits, and with a note of each key
// that is given twice.
#pragma once

#include <clocale>
#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ropekit/read/files.hpp"
#include "ropekit/read/text.hpp"

namespace ropekit::detail::config {

using Json = nlohmann::json;

inline constexpr std::size_t max_json_depth = 64;

// The length of the string or comment that `text` starts with; 1 if it starts with neither.
inline std::size_t length_to_skip(std::string_view text) {
  if (text.starts_with("//")) return min(text.find_first_of("\r\n"), text.size());
  if (text.starts_with("/*")) return min(text.find("*/", 2), text.size() - 2) + 2;
  if (text[0] != '"') return 1;
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2U : 1U;
  return min(end + 1, text.size());
}

// Python writes Infinity and NaN bare. In quotes they parse, and fail only where they are read.
inline std::string quote_non_finite(std::string_view text) {
  std::string quoted;
  while (!text.empty()) {
    std::size_t bare = 0;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (text.starts_with(word)) bare = word.size();
    }
    const std::size_t length = bare > 0 ? bare : length_to_skip(text);
    const char* const quote = bare > 0 ? "\"" : "";
    quoted.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(length);
  }
  return quoted;
}

// nlohmann's destructor allocates unless its value is empty, so it ends the process if memory has
// run out. This allocates nothing, and max_json_depth bounds its recursion.
inline void empty_out(Json& value) noexcept {
  if (auto* const list = value.get_ptr<Json::array_t*>()) {
    for (Json& item : *list) empty_out(item);
    list->clear();
  } else if (auto* const object = value.get_ptr<Json::object_t*>()) {
    for (auto& member : *object) empty_out(member.second);
    object->clear();
  }
}

struct Document {
  Json root{};
  // For a key that its object has twice: its last value, and an earlier one.
  std::vector<std::pair<const Json*, Json>> replaced{};

  Document() = default;
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;
  ~Document() {
    empty_out(root);
    for (auto& entry : replaced) empty_out(entry.second);
  }

  // The last value of each key that was given with two different ones.
  std::set<const Json*> conflicts() const {
    std::set<const Json*> found;
    for (const auto& [last, earlier] : replaced) {
      if (*last != earlier) found.insert(last);
    }
    return found;
  }
};

// nlohmann's SAX interface: its own tree builder has no depth limit and hides repeated keys.
class DocumentBuilder {
 public:
  explicit DocumentBuilder(Document& document) : document_(document), next_(&document.root) {}

  const std::string& fault() const { return fault_; }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) { return open(Json::array()); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    const bool is_repeated = open_.back()->contains(name);
    next_ = &(*open_.back())[name];
    if (is_repeated) document_.replaced.emplace_back(next_, std::move(*next_));
    return true;
  }

  bool parse_error(std::size_t /*end*/, const std::string& /*token*/,
                   const Json::exception& error) {
    // The first word is the name of nlohmann's exception, and the end quotes the file.
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find(' ') + 1);
    fault_ = printable(reason.substr(0, reason.find("; last read")), 200);
    return false;
  }

 private:
  bool add(Json value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }

  bool open(Json container) {
    if (open_.size() == max_json_depth) {
      fault_ = message("the JSON is nested deeper than the limit of {} levels", max_json_depth);
      return false;
    }
    add(std::move(container));
    open_.push_back(next_);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  Document& document_;
  Json* next_;
  std::vector<Json*> open_;
  std::string fault_;
};

// For short text. Gives null if it is not JSON.
inline Json parse_json(std::string_view text) {
  Document document;
  DocumentBuilder builder(document);
  return Json::sax_parse(text, &builder) ? std::move(document.root) : Json();
}

// Whether the bytes begin as a config can: with a brace or a comment, after any byte order mark.
inline bool may_be_json_object(std::string_view bytes) {
  const std::size_t first = bytes.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return first != std::string_view::npos && (bytes[first] == '{' || bytes[first] == '/');
}

inline Status parse_document(std::string_view bytes, Document& document) {
  const auto invalid = [](const std::string& text) {
    return make_error(ErrorCode::invalid_config, "{}", text.c_str());
  };
  if (bytes.starts_with("GGUF")) {
    return invalid("it is GGUF, not JSON; that needs load_gguf, and a file that is not a pipe");
  }
  if (bytes.size() > max_json_bytes) return invalid("it is larger than the limit of 16 MiB");
  if (is_lfs_pointer(bytes)) {
    return invalid("it is a Git LFS pointer, not JSON; fetch the file with `git lfs pull`");
  }
  // The parser would take a NUL for the end of the file.
  if (bytes.find('\0') != std::string_view::npos) {
    return invalid("it has a NUL byte. It must be JSON, saved as UTF-8");
  }
  // The parser would drop the decimals of every number.
  if (std::string_view(std::localeconv()->decimal_point).size() > 1) {
    return make_error(ErrorCode::unsupported,
                      "this locale's decimal point has several bytes; set LC_NUMERIC to C");
  }
  const std::string text = quote_non_finite(bytes);
  DocumentBuilder builder(document);
  if (Json::sax_parse(std::string_view(text), &builder, Json::input_format_t::json,
                      /*strict=*/true, /*ignore_comments=*/true)) {
    return {};
  }
  return invalid(builder.fault() + ". It must be JSON, saved as UTF-8");
}

}  // namespace ropekit::detail::config
