// Parses JSON without exceptions and within the limits, and notes keys that are given twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ropekit/config/c_locale.hpp"
#include "ropekit/config/file_text.hpp"
#include "ropekit/model/text.hpp"

namespace ropekit::detail::config::inline ROPEKIT_ISA {

using Json = nlohmann::json;

inline constexpr std::size_t max_json_depth = 64;

// For short text. Gives a discarded value if it is not JSON.
inline Json parse_json(std::string_view text) {
  [[maybe_unused]] const CLocale locale;
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

struct Document {
  Json root{};
  // For a key that its object has twice: its last value, and an earlier one.
  std::vector<std::pair<const Json*, Json>> replaced{};

  // The last value of each key that was given with two different ones.
  std::set<const Json*> conflicts() const {
    std::set<const Json*> found;
    for (const auto& [last, earlier] : replaced) {
      if (*last != earlier) found.insert(last);
    }
    return found;
  }
};

// For the two slips that pasting leaves behind.
inline const char* remedy(std::string_view text, std::size_t offset) {
  const std::string_view rest = text.substr(min(offset, text.size()));
  const std::string_view before = text.substr(0, offset);
  const std::size_t last = before.find_last_not_of(" \t\r\n");
  if (rest.starts_with("```")) return "; remove the Markdown fence";
  const bool closes = rest.starts_with('}') || rest.starts_with(']');
  return closes && last != std::string_view::npos && before[last] == ','
             ? "; remove the comma before it"
             : "";
}

// nlohmann's SAX interface: its own tree builder has no depth limit and hides repeated keys.
class DocumentBuilder {
 public:
  DocumentBuilder(const JsonText& source, Document& document)
      : source_(source), document_(document), next_(&document.root) {}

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

  bool parse_error(std::size_t end, const std::string& /*token*/, const Json::exception& error) {
    // What follows the dash says what was expected; the rest repeats the file or the place.
    std::string_view reason = error.what();
    const std::size_t dash = reason.find(" - ");
    reason.remove_prefix(dash != std::string_view::npos ? dash + 3 : reason.find(' ') + 1);
    const std::size_t offset = max<std::size_t>(end, 1) - 1;
    fault_ = message("invalid JSON at {}: {}{}", place_of(source_, offset),
                     printable(reason.substr(0, reason.find("; last read")), 120),
                     remedy(source_.text, offset));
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

  const JsonText& source_;
  Document& document_;
  Json* next_;
  std::vector<Json*> open_;
  std::string fault_;
};

inline Status parse_document(std::string_view bytes, Document& document) {
  const auto invalid = [](const std::string& text) {
    return make_error(ErrorCode::invalid_config, "{}", text.c_str());
  };
  if (bytes.starts_with("GGUF")) {
    return invalid("it is GGUF, not JSON; that needs load_gguf, and a file that is not a pipe");
  }
  if (bytes.size() > max_json_bytes) return invalid("it is larger than the limit of 16 MiB");
  if (bytes.starts_with("version https://git-lfs")) {
    return invalid("it is a Git LFS pointer, not JSON; fetch the file with `git lfs pull`");
  }
  const JsonText source = quote_non_finite(to_ascii(bytes));
  // The parser would take a NUL for the end of the file.
  if (const std::size_t nul = source.text.find('\0'); nul != std::string::npos) {
    return invalid(message("invalid JSON at {}: a NUL character", place_of(source, nul)));
  }
  [[maybe_unused]] const CLocale locale;
  DocumentBuilder builder(source, document);
  if (Json::sax_parse(source.text, &builder, Json::input_format_t::json, /*strict=*/true,
                      /*ignore_comments=*/true)) {
    return {};
  }
  return invalid(builder.fault());
}

}  // namespace ropekit::detail::config::inline ROPEKIT_ISA
