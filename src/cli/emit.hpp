// The rule for the namespace of an emitted header, which `ropekit emit` and src/embed share.
#pragma once

#include <regex>
#include <string>
#include <string_view>

namespace ropekit::cli {

// Why a header in this namespace would not compile; empty if it would.
inline std::string_view namespace_fault(const std::string& name) {
  const std::string keywords_and_macros =
      "alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|char8_t|"
      "char16_t|char32_t|class|co_await|co_return|co_yield|compl|concept|const|const_cast|"
      "consteval|constexpr|constinit|continue|decltype|default|delete|do|double|dynamic_cast|else|"
      "enum|explicit|export|extern|false|float|for|friend|goto|if|inline|int|long|mutable|"
      "namespace|new|noexcept|not|not_eq|nullptr|operator|or|or_eq|private|protected|public|"
      "register|reinterpret_cast|requires|return|short|signed|sizeof|static|static_assert|"
      "static_cast|struct|switch|template|this|thread_local|throw|true|try|typedef|typeid|typename|"
      "typeof|union|unsigned|using|virtual|void|volatile|wchar_t|while|xor|xor_eq|"
      "BUFSIZ|EOF|NULL|errno|linux|stderr|stdin|stdout|unix|__\\w*|ROPEKIT_\\w*";
  // <cstdio> and <cstdlib> declare these outside any namespace, so an inner one may have them.
  const std::string globals =
      "FILE|abort|abs|div|exit|free|labs|main|malloc|printf|puts|qsort|rand|random|realloc|remove|"
      "rename|rewind|select|size_t|system|uint|ulong";
  const std::string part = "(?!(" + keywords_and_macros + ")\\b)[A-Za-z_]\\w*";
  const std::regex pattern("(?!(" + globals + ")\\b)" + part + "(::" + part + ")*");
  // std::regex takes stack for each character.
  if (name.size() > 1000) return "it must have at most 1000 characters";
  if (std::regex_match(name, pattern)) return "";
  return "it must be a C++ name, and none that is taken by a keyword, a macro or the C library";
}

}  // namespace ropekit::cli
