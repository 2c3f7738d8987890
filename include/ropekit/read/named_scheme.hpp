// Schemes and their members by name, for command lines and for showing one to a user.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "ropekit/plan/plan.hpp"
#include "ropekit/plan/scaling.hpp"
#include "ropekit/read/text.hpp"

namespace ropekit {

/// A Scaling as text would give it.
struct NamedScheme {
  using Value = std::variant<double, std::int64_t, bool, std::vector<double>>;

  std::string rope_type{};    ///< As in a config: "yarn".
  std::string struct_name{};  ///< As in C++: "Yarn".
  /// Each member of that struct, in order. A member's name is its key in a config.
  std::vector<std::pair<std::string, Value>> members{};
};

namespace detail {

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

// Returns the scheme's member of that name, or 0 if it has none that is a number.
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

// A member that is no list takes one value.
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

}  // namespace detail

/// The name and the members of whichever scheme `scaling` holds.
inline NamedScheme named_scheme(const Scaling& scaling) {
  return scaling.visit([]<class T>(const T& scheme) {
    NamedScheme named{detail::Scheme<T>::name, detail::Scheme<T>::type_name};
    detail::Scheme<T>::keys(
        scheme, [&]<class V>(const char* key, const V& value, detail::Key /*need*/) {
          if constexpr (std::is_same_v<V, PairValues>) {
            const double* const end = value.values + detail::min(value.size, max_pairs);
            named.members.emplace_back(key, std::vector<double>(value.values, end));
          } else {
            named.members.emplace_back(key, value);
          }
        });
    return named;
  });
}

/// The scheme of that `rope_type`, with the given members; a flag is 0 or 1. The others keep their
/// defaults, and make_plan checks them all.
/// Errors: `invalid_spec` for an unknown name or member, or a value of the wrong kind.
inline Result<Scaling> make_scaling(const std::string& rope_type,
                                    std::map<std::string, std::vector<double>> members) {
  using namespace detail;
  Scaling scaling;
  Status status = spec_error("the scheme is \"{}\"; it must be one of: {}",
                             printable(rope_type).c_str(), scheme_names().c_str());
  Scaling::for_each_type([&]<class T>(T scheme) {
    if (rope_type != Scheme<T>::name) return;
    status = {};
    std::string keys;
    Scheme<T>::keys(scheme, [&](const char* key, auto& member, Key /*need*/) {
      keys.append(" ").append(key);
      const auto entry = members.extract(key);
      if (entry && status) status = set_member(key, entry.mapped(), member);
    });
    if (status && !members.empty()) {
      status = spec_error("{} has no key {}; its keys are:{}", rope_type.c_str(),
                          printable(members.begin()->first).c_str(), keys.c_str());
    }
    scaling = scheme;
  });
  ROPEKIT_TRY(status);
  return scaling;
}

}  // namespace ropekit
