// Typed access to JSON, with errors that give the key's path, the value and what is allowed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ropekit/read/build.hpp"
#include "ropekit/read/json/document.hpp"

namespace ropekit::detail::config {

// Spellings of one key, in the order in which they are tried.
using KeyList = std::vector<std::string_view>;

// The keys that were looked for in one object.
struct Lookups {
  const Json* object{};
  std::set<std::string, std::less<>> keys{};
};

// What the Fields of one document share.
struct Reading {
  Report report{};
  std::set<const Json*> conflicts{};         // as in Document
  std::set<std::string> ignored{};           // paths that count as absent
  std::set<const Json*> read{};              // the members whose value was taken
  std::map<std::string, Lookups> lookups{};  // by the object's path
  std::filesystem::path folder{};            // as in Checkpoint
};

// 8, 8.0 or "8".
inline std::optional<double> number_in(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) return std::nullopt;
  const auto& text = value.get_ref<const std::string&>();
  if (text.size() > 64 || printable(text) != text) return std::nullopt;
  const Json parsed = parse_json(text);
  return parsed.is_number() ? std::optional(parsed.get<double>()) : std::nullopt;
}

// A string as names are compared: cut short, in lower case, and without spaces round it.
inline std::string name_in(const Json& value) {
  std::string name = lower_case(printable(value.get_ref<const std::string&>()));
  name.erase(name.find_last_not_of(' ') + 1);
  return name.erase(0, name.find_first_not_of(' '));
}

// true, 1 or "True".
inline std::optional<bool> flag_in(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (const auto number = number_in(value); number && (*number == 0 || *number == 1)) {
    return *number == 1;
  }
  const std::string text = value.is_string() ? name_in(value) : "";
  return is_among(text, "true false") ? std::optional(text == "true") : std::nullopt;
}

// Like ==, without its recursion past the depth that a block can have.
inline bool is_same(const Json& a, const Json& b, int depth = 3) {
  if (!a.is_structured() || !b.is_structured()) return a == b;
  if (depth == 0 || a.type() != b.type() || a.size() != b.size()) return false;
  for (auto i = a.begin(), j = b.begin(); i != a.end(); ++i, ++j) {
    if ((a.is_object() && i.key() != j.key()) || !is_same(*i, *j, depth - 1)) return false;
  }
  return true;
}

// A place in a document, which may be empty. A getter marks the value as read. If it finds the
// wrong thing, it reports that and returns a value within its bounds.
class Field {
 public:
  Field(const Json* value, std::string path, Reading& reading, const Json* parent = nullptr)
      : value_(value), parent_(parent), path_(std::move(path)), reading_(&reading) {}

  // Null counts as absent.
  explicit operator bool() const { return value_ != nullptr && !value_->is_null(); }
  bool is_null() const { return value_ != nullptr && value_->is_null(); }
  bool is_object() const { return value_ != nullptr && value_->is_object(); }
  bool is_string() const { return value_ != nullptr && value_->is_string(); }
  bool is_list() const { return value_ != nullptr && value_->is_array(); }
  std::size_t size() const { return is_object() || is_list() ? value_->size() : 0; }
  const Json& json() const { return *value_; }
  const std::string& path() const { return path_; }
  Report& report() const { return reading_->report; }
  const std::filesystem::path& folder() const { return reading_->folder; }

  Field absent() const { return {nullptr, "", *reading_}; }
  // A value from outside the document, such as a default.
  Field beside(const Json& value, std::string path) const {
    return {&value, std::move(path), *reading_};
  }

  // The member `key`; absent if this is no object.
  Field operator[](std::string_view key) const {
    Field member = peek(key);
    if (member.parent_ == nullptr) return member;
    reading_->lookups.try_emplace(path_, Lookups{value_}).first->second.keys.emplace(key);
    if (reading_->conflicts.contains(member.value_)) {
      report().doubt(message("{} is given twice with different values, of which the last is {}",
                             member.path_, member.shown()));
    }
    return member;
  }

  // The same for a key that the plans do not depend on, so that its near misses are no fault.
  Field peek(std::string_view key) const {
    Field member(nullptr, (path_.empty() ? "" : path_ + ".") + printable(key), *reading_);
    if (!is_object() || reading_->ignored.contains(member.path_)) return member;
    member.parent_ = value_;
    if (const auto found = value_->find(key); found != value_->end()) member.value_ = &*found;
    return member;
  }

  Field at(std::size_t index) const {
    return {is_list() && index < size() ? &(*value_)[index] : nullptr,
            message("{}[{}]", path_, index), *reading_};
  }

  // The first of the two that is present; this one if neither is.
  Field operator|(const Field& other) const { return !*this && other ? other : *this; }

  // The first of several keys that is present.
  Field any(const KeyList& keys) const {
    for (const std::string_view key : keys) {
      if (Field member = (*this)[key]) return member;
    }
    return keys.empty() ? absent() : peek(keys[0]);
  }

  // The same for spellings of one number, which must agree.
  Field agreed(const KeyList& keys) const {
    Field first = any(keys);
    for (const std::string_view key : keys) {
      const Field other = peek(key);
      other.mark_read();
      if (!other || number_in(other.json()) == number_in(first.json())) continue;
      other.doubt(message("but {} is {}", first.path_, first.shown()));
    }
    return first;
  }

  double number(double low, double high) const {
    const auto value = take(number_in);
    if (value && is_within(*value, low, high)) return *value;
    refuse(message("a number from {} to {}", low, high));
    return low;
  }

  double positive() const { return number(1e-12, 1e18); }
  double positive_or(double fallback) const { return *this ? positive() : fallback; }

  template <class Integer>
  Integer integer(Integer low, Integer high) const {
    const auto value = take(number_in);
    if (value && is_within(*value, static_cast<double>(low), static_cast<double>(high)) &&
        *value == static_cast<double>(static_cast<Integer>(*value))) {
      return static_cast<Integer>(*value);
    }
    refuse(message("a whole number from {} to {}", low, high));
    return low;
  }

  // As integer(), but an absent key takes `fallback` if that is within the bounds.
  template <class Integer>
  Integer integer_or(Integer fallback, Integer low, Integer high) const {
    return !*this && fallback >= low ? fallback : integer(low, high);
  }

  // A number of tokens. With a fallback of 0, the key is required.
  std::int64_t length_or(std::int64_t fallback) const {
    return integer_or<std::int64_t>(fallback, 1, max_sequence_length);
  }

  bool flag() const {
    const auto value = take(flag_in);
    if (!value) refuse("true or false");
    return value.value_or(false);
  }

  bool flag_or(bool fallback) const { return *this ? flag() : fallback; }

  std::string name() const {
    mark_read();
    if (*this && value_->is_string()) return name_in(*value_);
    refuse("a string");
    return "";
  }

  // Unlike name(), this refuses no value.
  bool is_named(std::string_view wanted) const { return is_string() && name() == wanted; }

  // A string in its own letter case; empty for any other value.
  std::string as_written() const {
    mark_read();
    return is_string() ? printable(value_->get_ref<const std::string&>()) : "";
  }

  // The length of a list.
  std::size_t list_size(std::size_t low, std::size_t high) const {
    mark_read();
    if (is_list() && size() >= low && size() <= high) return size();
    refuse(low == high ? message("a list of {} values", low)
                       : message("a list of {} to {} values", low, high));
    return 0;
  }

  void mark_read() const {
    if (value_ != nullptr && parent_ != nullptr) reading_->read.insert(value_);
  }
  bool is_read() const { return reading_->read.contains(value_); }

  void refuse(const std::string& allowed, ErrorCode code = ErrorCode::invalid_config) const {
    if (!report().status()) return;
    report().fail(code,
                  message("{} is {}; it must be {}{}", path_, shown(), allowed, misspelling()));
  }

  // Reports that this value is not obeyed, or may not mean what it is taken for.
  void doubt(const std::string& remark, Override setting = Override::none) const {
    report().doubt(message("{} is {}, {}", path_, shown(), remark), {path_, setting});
  }

  std::string shown() const {
    if (value_ == nullptr) return "missing";
    if (is_list()) return message("a list of {} values", size());
    if (value_->is_string()) return '"' + printable(value_->get_ref<const std::string&>()) + '"';
    if (value_->is_number()) return message("{}", value_->get<double>());
    if (value_->is_boolean()) return value_->get<bool>() ? "true" : "false";
    return is_null() ? "null" : "an object";
  }

 private:
  template <class T>
  std::optional<T> take(std::optional<T> (*convert)(const Json&)) const {
    mark_read();
    return *this ? convert(*value_) : std::nullopt;
  }

  // Points to the key that a missing one may have been typed as.
  std::string misspelling() const {
    if (value_ != nullptr || parent_ == nullptr || parent_->size() > 256) return "";
    const std::string key = path_.substr(path_.rfind('.') + 1);
    for (const auto& member : parent_->items()) {
      if (is_near(member.key(), key)) {
        return message(R"(; did you mean "{}" for "{}"?)", key, printable(member.key()));
      }
    }
    return "";
  }

  const Json* value_;
  const Json* parent_;  // the object that holds or lacks it
  std::string path_;
  Reading* reading_;
};

}  // namespace ropekit::detail::config
