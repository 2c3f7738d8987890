// Which names the namespace of an emitted header can have.
#pragma once

#include <string>
#include <string_view>

#include "text.hpp"

namespace ropekit::cli {

inline constexpr std::string_view keywords_and_macros =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t "
    "char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr "
    "constinit continue decltype default delete do double dynamic_cast else enum explicit export "
    "extern false float for friend goto if inline int long mutable namespace new noexcept not "
    "not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires "
    "return short signed sizeof static static_assert static_cast struct switch template this "
    "thread_local throw true try typedef typeid typename typeof union unsigned using virtual void "
    "volatile wchar_t while xor xor_eq BUFSIZ EOF NULL errno linux stderr stdin stdout unix";

// The plain words that <cstdio> and <cstdlib> declare outside any namespace, and main.
inline constexpr std::string_view global_names =
    "FILE abort abs div exit free labs main malloc printf puts qsort rand random realloc remove "
    "rename rewind select size_t system uint ulong";

// Why `name`, one identifier or several joined by "::", will not do; empty if it will.
inline std::string namespace_fault(std::string_view name, bool is_outermost = true) {
  const std::size_t end = name.find("::");
  const std::string first(name.substr(0, end));
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (first.empty() || first[0] <= '9' || !std::all_of(first.begin(), first.end(), is_allowed)) {
    return "it must be a C++ name";
  }
  if (is_among(first, keywords_and_macros) || first.starts_with("__") ||
      first.starts_with("ROPEKIT_") || (is_outermost && is_among(first, global_names))) {
    return "it must be a C++ name that is free, and " + first + " is taken";
  }
  return end == std::string_view::npos ? "" : namespace_fault(name.substr(end + 2), false);
}

}  // namespace ropekit::cli
