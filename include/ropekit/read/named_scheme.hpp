// Schemes by name, for command lines and for showing one to a user.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "ropekit/read/scheme_info.hpp"

namespace ropekit {

/// A Scaling as text would give it.
struct NamedScheme {
  using Value = std::variant<double, std::int64_t, bool, std::vector<double>>;

  std::string rope_type{};    ///< As in a config: "yarn".
  std::string struct_name{};  ///< As in C++: "Yarn".
  /// Each member of that struct, in order. A member's name is its key in a config.
  std::vector<std::pair<std::string, Value>> members{};
};

inline namespace ROPEKIT_ISA {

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
                                    const std::map<std::string, std::vector<double>>& members) {
  Scaling scaling;
  ROPEKIT_TRY(detail::set_scheme(rope_type, members, scaling));
  return scaling;
}

}  // namespace ROPEKIT_ISA
}  // namespace ropekit
