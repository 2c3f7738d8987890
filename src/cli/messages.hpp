// Errors that are worded by {fmt}, and the library's helpers that make a user's text safe to show.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "ropekit/read/text.hpp"

namespace ropekit::cli {

using detail::labelled;
using detail::layer_title;
using detail::printable;

// A name that the user chose keeps its accents, as a path does.
inline std::string printable_name(std::string_view name) { return detail::printable_path(name); }

template <class... Values>
Error bad_argument(fmt::format_string<Values...> pattern, Values&&... values) {
  return detail::make_error(ErrorCode::invalid_argument, "{}",
                            fmt::format(pattern, std::forward<Values>(values)...).c_str());
}

template <class... Values>
Error bad_file(fmt::format_string<Values...> pattern, Values&&... values) {
  return detail::make_error(ErrorCode::io, "{}",
                            fmt::format(pattern, std::forward<Values>(values)...).c_str());
}

using Words = std::initializer_list<std::string_view>;

using detail::is_one_of;

}  // namespace ropekit::cli
