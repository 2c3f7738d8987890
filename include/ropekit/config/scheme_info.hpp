// Schemes and their members, by name.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "ropekit/plan/scaling.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

inline std::string scheme_name(const Scaling& scaling) {
  return scaling.visit([]<class T>(const T& /*scheme*/) { return Scheme<T>::name; });
}

inline std::string scheme_names() {
  std::string names;
  Scaling::for_each_type([&]<class T>(const T& /*scheme*/) {
    names += (names.empty() ? "" : " ") + std::string(Scheme<T>::name);
  });
  return names;
}

// The scheme's member of that name, if it has one and it is a number; else 0.
inline double scheme_value(const Scaling& scaling, std::string_view name) {
  double found = 0;
  scaling.visit([&]<class T>(const T& scheme) {
    Scheme<T>::keys(scheme, [&]<class Value>(const char* key, const Value& value, Key /*need*/) {
      if constexpr (std::is_arithmetic_v<Value>) {
        if (key == name) found = static_cast<double>(value);
      }
    });
  });
  return found;
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
