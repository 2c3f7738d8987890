// Schemes and their members, by name.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ropekit/plan/plan.hpp"
#include "ropekit/plan/scaling.hpp"
#include "ropekit/read/text.hpp"

namespace ropekit::detail::inline ROPEKIT_ISA {

inline const char* name_of(Pairing pairing) {
  return pairing == Pairing::half ? "half" : "adjacent";
}

// GGUF stops a pair with a divisor of 1e30.
inline bool is_stopped(double frequency) { return abs(frequency) < 1e-25; }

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

// The values of a scheme's members, by their keys. All but lists have one.
using NamedValues = std::map<std::string, std::vector<double>>;

template <class Value>
Status set_member(const char* key, const std::vector<double>& values, Value& member) {
  if constexpr (std::is_same_v<Value, PairValues>) {
    for (const double value : values) member.push_back(value);
    return {};
  } else {
    const bool is_real = std::is_same_v<Value, double>;
    const double limit = std::is_same_v<Value, bool> ? 1 : 0x1p53;
    if (values.size() != 1 ||
        (!is_real && !(is_within(values[0], 0, limit) && values[0] == floor(values[0])))) {
      return spec_error("{} must be one {}", key,
                        is_real      ? "number"
                        : limit == 1 ? "flag, 0 or 1"
                                     : "whole number");
    }
    member = static_cast<Value>(values[0]);
    return {};
  }
}

// A member that is left out keeps its default, which make_plan refuses if it has none.
inline Status set_scheme(const std::string& name, NamedValues given, Scaling& scaling) {
  Status status = spec_error("the scheme is \"{}\"; it must be one of: {}", printable(name).c_str(),
                             scheme_names().c_str());
  Scaling::for_each_type([&]<class T>(const T& /*scheme*/) {
    if (name != Scheme<T>::name) return;
    status = {};
    const auto scheme = std::make_unique<T>();
    std::string keys;
    Scheme<T>::keys(*scheme, [&](const char* key, auto& member, Key /*need*/) {
      keys.append(" ").append(key);
      const auto entry = given.extract(key);
      if (entry && status) status = set_member(key, entry.mapped(), member);
    });
    if (status && !given.empty()) {
      status = spec_error("{} has no key {}; its keys are:{}", name.c_str(),
                          printable(given.begin()->first).c_str(), keys.c_str());
    }
    scaling = *scheme;
  });
  return status;
}

}  // namespace ropekit::detail::inline ROPEKIT_ISA
