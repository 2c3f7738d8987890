// Finds keys that nearly spell one that the reader looked for, in any object that it looked into.
#pragma once

#include <string>

#include "ropekit/read/json/field.hpp"

namespace ropekit::detail::config {

// Beside the right key, a near miss matters only if it is the same kind of value, and differs.
inline bool would_change(const Field& typed, const Field& right) {
  return !right ||
         (typed.json().is_number() && right.json().is_number() && typed.json() != right.json());
}

inline void doubt_misspelt_keys(Reading& reading) {
  for (const auto& [path, lookups] : reading.lookups) {
    const Field object(lookups.object, path, reading);
    for (const auto& member : object.json().items()) {
      const std::string& key = member.key();
      if (reading.report.is_full()) return;
      // Real files have the last two, with meanings of their own.
      if (lookups.keys.contains(key) || is_among(key, "architecture class_name")) continue;
      for (const std::string& name : lookups.keys) {
        if (!is_misspelling(key, name)) continue;
        const Field typed = object.peek(key);
        if (!typed || typed.is_consumed() || !would_change(typed, object.peek(name))) continue;
        typed.doubt(message("but is not read; did you mean \"{}\"?", name));
      }
    }
  }
}

}  // namespace ropekit::detail::config
