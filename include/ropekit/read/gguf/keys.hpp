// Typed access to one architecture's keys, which notes those that were read.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ropekit/read/gguf/metadata.hpp"
#include "ropekit/read/report.hpp"

namespace ropekit::detail::gguf {

// Keys are named without the architecture. A getter that finds the wrong thing reports it, and
// returns a value within its bounds.
class Keys {
 public:
  // `types` is empty for metadata that an engine handed over.
  Keys(const GgufMetadata& all_keys, const std::map<std::string, std::string>& types,
       const std::string& architecture, Policy policy, Report& faults)
      : metadata(all_keys),
        report(faults),
        obeys_file(policy == Policy::strict),
        types_(types),
        prefix_(architecture + ".") {}

  const GgufMetadata& metadata;
  Report& report;
  bool obeys_file;  // also in what llama.cpp leaves unread

  std::string whole(const std::string& key) const { return prefix_ + key; }
  bool is_array(const std::string& key) const { return metadata.arrays.contains(whole(key)); }
  bool has(const std::string& key) {
    sought_.insert(whole(key));
    return metadata.numbers.contains(whole(key)) || metadata.strings.contains(whole(key)) ||
           is_array(key) || types_.contains(whole(key));
  }
  // Whether the file has a key that llama.cpp would not read here, and that is to be obeyed.
  bool states(const std::string& key) { return obeys_file && has(key); }
  const std::set<std::string>& sought() const { return sought_; }
  bool was_read(const std::string& whole_name) const { return read_.contains(whole_name); }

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

  std::string name(const std::string& key, const char* allowed, const char* fallback) {
    if (!has(key)) return fallback;
    read_.insert(whole(key));
    const auto found = metadata.strings.find(whole(key));
    if (found != metadata.strings.end() && is_among(found->second, allowed)) return found->second;
    refuse(key, message("one of: {}", allowed));
    return fallback;
  }

  // The first `size` counts or flags of an array. One number stands for all.
  std::vector<int> list(const std::string& key, std::size_t size) {
    std::vector<int> values(size);
    read_.insert(whole(key));
    const auto one = metadata.numbers.find(whole(key));
    const bool is_one = one != metadata.numbers.end();
    const bool is_long_enough = is_array(key) && metadata.arrays.at(whole(key)).size() >= size;
    for (std::size_t i = 0; i < size; ++i) {
      const double value = is_one           ? one->second
                           : is_long_enough ? metadata.arrays.at(whole(key))[i]
                                            : -1;
      if (!is_whole(value, 0, max_position)) {
        refuse(key, message("an array of {} counts or flags", size));
        break;
      }
      values[i] = static_cast<int>(value);
    }
    return values;
  }

  // Null if there is none.
  const std::vector<float>* tensor(const std::string& name) {
    read_.insert(name);
    const auto found = metadata.tensors.find(name);
    return found == metadata.tensors.end() ? nullptr : &found->second;
  }

  std::string shown(const std::string& name) const {
    if (metadata.numbers.contains(name)) {
      return message("{}", significant(metadata.numbers.at(name), 7));
    }
    if (metadata.strings.contains(name)) return '"' + printable(metadata.strings.at(name)) + '"';
    if (!metadata.arrays.contains(name)) return types_.contains(name) ? "an array" : "missing";
    return message("an array of {} values", metadata.arrays.at(name).size());
  }

  // Reports that a key, by its whole name, is not obeyed.
  void doubt(const std::string& name, const std::string& remark) const {
    report.doubt(message("{} is {}, {}", printable(name), shown(name), remark), {printable(name)});
  }

  void refuse(const std::string& key, const std::string& allowed) const {
    report.fail(ErrorCode::invalid_config, message("{} is {}; it must be {}", printable(whole(key)),
                                                   shown(whole(key)), allowed));
  }

 private:
  static bool is_whole(double value, double low, double high) {
    return is_within(value, low, high) && value == static_cast<int>(value);
  }

  double number(const std::string& key, const std::string& type, double low, double high) {
    read_.insert(whole(key));
    const auto found = metadata.numbers.find(whole(key));
    const auto stored = types_.find(whole(key));
    if (stored != types_.end() && stored->second != type) {
      refuse(key, message("stored as {}, not {}, or llama.cpp refuses it", type, stored->second));
    }
    const bool is_real = type == "float32";
    if (found != metadata.numbers.end() &&
        (is_real ? is_within(found->second, low, high) : is_whole(found->second, low, high))) {
      return found->second;
    }
    refuse(key, message("a {}number from {} to {}", is_real ? "" : "whole ", low, high));
    return low;
  }

  const std::map<std::string, std::string>& types_;
  std::string prefix_;
  std::set<std::string> sought_;
  std::set<std::string> read_;
};

}  // namespace ropekit::detail::gguf
