// Typed access to a file's keys, which remembers those that were read.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ropekit/read/build.hpp"
#include "ropekit/read/model.hpp"

namespace ropekit::detail::gguf {

// A `key` lacks the architecture's name, as "rope.freq_base" does, and a `name` is whole. A getter
// that finds a bad value reports it and returns one within its bounds, so the caller can go on.
class Keys {
 public:
  // `types` is empty for metadata that an engine handed over.
  Keys(GgufMetadata& all_keys, std::map<std::string, std::string>& types,
       const std::string& architecture, Policy policy, Report& faults)
      : metadata(all_keys),
        report(faults),
        is_strict(policy == Policy::strict),
        types_(types),
        prefix_(architecture + ".") {}

  // The same keys, for a reader whose faults must not fail the load.
  Keys(const Keys& other, Report& faults)
      : metadata(other.metadata),
        report(faults),
        is_strict(other.is_strict),
        types_(other.types_),
        prefix_(other.prefix_),
        spellings_(other.spellings_) {}

  GgufMetadata& metadata;
  Report& report;
  bool is_strict;  // so the file is obeyed even where llama.cpp does not read it

  std::string name_of(const std::string& key) const {
    const auto found = spellings_.find(key);
    return prefix_ + (found == spellings_.end() ? key : found->second);
  }
  bool is_array(const std::string& key) const { return metadata.arrays.contains(name_of(key)); }
  bool was_read(const std::string& key) const { return read_.contains(name_of(key)); }

  bool has(const std::string& key) {
    const std::string name = name_of(key);
    if (hidden_.contains(name)) return false;
    sought_.insert(name);
    return metadata.numbers.contains(name) || metadata.strings.contains(name) || is_array(key) ||
           types_.contains(name);
  }
  // Whether `key` is this number. That does not count as reading it.
  bool holds(const std::string& key, double value) const {
    const auto found = metadata.numbers.find(name_of(key));
    return found != metadata.numbers.end() && found->second == value;
  }
  // As `has`, for a key that llama.cpp drops and the strict policy obeys.
  bool states(const std::string& key) { return is_strict && has(key); }

  double real(const std::string& key, double fallback, double low = 1e-12) {
    return has(key) ? number(key, "float32", low, 1e18) : fallback;
  }
  bool flag(const std::string& key, bool fallback) {
    return has(key) ? number(key, "bool", 0, 1) != 0 : fallback;
  }
  int count(const std::string& key, int low, int high) {
    return static_cast<int>(number(key, "uint32", low, high));
  }
  int count_or(const std::string& key, int fallback, int low = 0, int high = max_position) {
    return has(key) ? count(key, low, high) : fallback;
  }

  // `allowed` has a space between its words, as the error shows them.
  std::string choice(const std::string& key, const char* allowed, const char* fallback) {
    if (!has(key)) return fallback;
    read_.insert(name_of(key));
    const auto found = metadata.strings.find(name_of(key));
    if (found != metadata.strings.end() && is_among(found->second, allowed)) return found->second;
    refuse(key, message("one of: {}", allowed));
    return fallback;
  }

  // The first `size` counts or flags of an array. A single number stands for all of them.
  std::vector<int> list(const std::string& key, std::size_t size) {
    const std::string name = name_of(key);
    read_.insert(name);
    std::vector<double> stored;
    if (is_array(key)) stored = metadata.arrays.at(name);
    if (metadata.numbers.contains(name)) stored.assign(size, metadata.numbers.at(name));
    std::vector<int> values(size);
    for (std::size_t i = 0; i < size; ++i) {
      if (i >= stored.size() || !is_whole(stored[i], 0, max_position)) {
        refuse(key, message("an array of {} counts or flags", size));
        break;
      }
      values[i] = static_cast<int>(stored[i]);
    }
    return values;
  }

  // Gives null if the file has no such tensor.
  const std::vector<float>* tensor(const std::string& name) {
    read_.insert(name);
    const auto found = metadata.tensors.find(name);
    return found == metadata.tensors.end() ? nullptr : &found->second;
  }

  bool has_tensor_under(const std::string& start) const {
    const auto next = metadata.tensor_names.lower_bound(start);
    return next != metadata.tensor_names.end() && next->starts_with(start);
  }

  void refuse(const std::string& key, const std::string& allowed) const {
    const std::string name = name_of(key);
    report.fail(ErrorCode::invalid_config,
                message("{} is {}; it must be {}", printable(name), shown(name), allowed));
  }

  void doubt(const std::string& name, const std::string& remark) const {
    report.doubt(message("{} is {}, {}", printable(name), shown(name), remark), {printable(name)});
  }

  // The next three put a dialect in llama.cpp's terms.

  // Reads `key` from `spelling`, so that messages name what the file has. If it has both and they
  // differ, `spelling` stays unread.
  void also_spelt(const std::string& key, const std::string& spelling) {
    if (!has(spelling)) return;
    const auto agree_in = [&](const auto& values) {
      const auto first = values.find(name_of(key));
      const auto second = values.find(name_of(spelling));
      return first != values.end() && second != values.end() && first->second == second->second;
    };
    if (!has(key)) {
      spellings_[key] = spelling;
    } else if (agree_in(metadata.numbers) || agree_in(metadata.arrays)) {
      accept(spelling);
    }
  }

  // Gives `key` a value if the file has none.
  void supply(const std::string& key, double value) {
    if (!has(key)) metadata.numbers[name_of(key)] = value;
  }

  void erase(const std::string& key) {
    const std::string name = name_of(key);
    metadata.numbers.erase(name);
    metadata.arrays.erase(name);
    metadata.strings.erase(name);
    types_.erase(name);
  }

  // The rest decides what becomes of the keys that nothing read.

  // These keys count as unread, and later reads take them for absent. So they are in doubt if the
  // file has them.
  void leave_unread(std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      hidden_.insert(name_of(key));
      read_.erase(name_of(key));
    }
  }

  // Notes that a key bears on RoPE although its name does not say so.
  void bears_on_rope(const std::string& key) { bearing_.insert(name_of(key)); }

  void accept(const std::string& key) { accepted_.insert(name_of(key)); }

  // Accepts each number whose name has this ending and whose value `is_harmless`.
  void accept_if(const char* ending, const auto& is_harmless) {
    for (const auto& [name, value] : metadata.numbers) {
      if (name.ends_with(ending) && is_harmless(value)) accepted_.insert(name);
    }
  }

  // Whether this may bear on RoPE, and was neither read nor accepted.
  bool is_left_over(const std::string& name) const {
    if (read_.contains(name) || accepted_.contains(name)) return false;
    // The first only records how the model was trained; the second matters only to a scheme.
    if (name.ends_with(".finetuned") || name.ends_with(".original_context_length")) return false;
    // Ollama keeps the towers in the text model's file.
    if (name.starts_with(prefix_ + "vision.") || name.starts_with(prefix_ + "audio.")) return false;
    return has_word(name, "rope mrope") || bearing_.contains(name);
  }

  // Doubts a number whose name is one edit from a key that was looked for in vain.
  void doubt_misspellings() const {
    for (const auto& [name, value] : metadata.numbers) {
      if (sought_.contains(name) || read_.contains(name)) continue;
      for (const std::string& meant : sought_) {
        if (read_.contains(meant) || !is_within_edits(name, meant, 1)) continue;
        doubt(name, message("but is not read; did you mean \"{}\"?", printable(meant)));
      }
    }
  }

 private:
  static bool is_whole(double value, double low, double high) {
    return is_within(value, low, high) && value == static_cast<int>(value);
  }

  std::string shown(const std::string& name) const {
    if (metadata.numbers.contains(name)) {
      return message("{}", significant(metadata.numbers.at(name), 7));
    }
    if (metadata.strings.contains(name)) return '"' + printable(metadata.strings.at(name)) + '"';
    if (metadata.arrays.contains(name)) {
      return message("an array of {} values", metadata.arrays.at(name).size());
    }
    if (metadata.tensors.contains(name)) return "there";
    return types_.contains(name) ? "an array" : "missing";
  }

  double number(const std::string& key, const std::string& type, double low, double high) {
    read_.insert(name_of(key));
    const auto found = metadata.numbers.find(name_of(key));
    const auto stored = types_.find(name_of(key));
    if (stored != types_.end() && stored->second != type) {
      refuse(key, message("stored as {}, not {}, or llama.cpp refuses it", type, stored->second));
    }
    const bool is_real = type == "float32";
    if (found != metadata.numbers.end() &&
        (is_real ? is_within(found->second, low, high) : is_whole(found->second, low, high))) {
      return found->second;
    }
    refuse(key, is_real ? message("a number from {} to {}", low, high)
                        : message("a whole number from {} to {}", static_cast<int>(low),
                                  static_cast<int>(high)));
    return low;
  }

  std::map<std::string, std::string>& types_;
  std::string prefix_;
  std::map<std::string, std::string> spellings_;
  std::set<std::string> sought_, read_, hidden_, bearing_, accepted_;  // whole names
};

}  // namespace ropekit::detail::gguf
