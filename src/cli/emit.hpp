// The rule for the namespace of an emitted header, which `ropekit emit` and src/embed share.
#pragma once

#include <algorithm>
#include <string_view>

#include "ropekit/read/text.hpp"

namespace ropekit::cli {

inline bool is_free_name(std::string_view name, bool is_outermost) {
  constexpr std::string_view keywords_and_macros =
      "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t "
      "char16_t char32_t class co_await co_return co_yield compl concept const const_cast "
      "consteval constexpr constinit continue decltype default delete do double dynamic_cast else "
      "enum explicit export extern false float for friend goto if inline int long mutable "
      "namespace new noexcept not not_eq nullptr operator or or_eq private protected public "
      "register reinterpret_cast requires return short signed sizeof static static_assert "
      "static_cast struct switch template this thread_local throw true try typedef typeid "
      "typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq BUFSIZ "
      "EOF NULL errno linux stderr stdin stdout unix";
  // <cstdio> and <cstdlib> declare these outside any namespace, so an inner one may have them.
  constexpr std::string_view globals =
      "FILE abort abs div exit free labs main malloc printf puts qsort rand random realloc remove "
      "rename rewind select size_t system uint ulong";
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_allowed = [&](char c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  const bool is_taken = name.starts_with("__") || name.starts_with("ROPEKIT_") ||
                        detail::is_among(name, keywords_and_macros) ||
                        (is_outermost && detail::is_among(name, globals));
  return !name.empty() && !is_digit(name[0]) && std::all_of(name.begin(), name.end(), is_allowed) &&
         !is_taken;
}

// Why a header in this namespace would not compile; empty if it would.
inline std::string_view namespace_fault(std::string_view name) {
  for (std::size_t first = 0;;) {
    const std::size_t end = name.find("::", first);
    if (!is_free_name(name.substr(first, end - first), /*is_outermost=*/first == 0)) {
      return "it must be a C++ name, and none that is taken by a keyword, a macro or the C library";
    }
    if (end == std::string_view::npos) return "";
    first = end + 2;
  }
}

}  // namespace ropekit::cli
