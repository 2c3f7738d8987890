// The library's errors are values, and Python's are exceptions.
#pragma once

#include <nanobind/nanobind.h>

#include <stdexcept>
#include <string_view>
#include <utility>

#include "ropekit/core/result.hpp"

namespace ropekit::python {

namespace nb = nanobind;

// It reaches Python as ropekit.Error.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(const Status& status) {
  if (!status) throw Refusal(status.error().message);
}

template <class T>
T value_of(Result<T> result) {
  if (!result) throw Refusal(result.error().message);
  return *std::move(result);
}

// A message may quote a path that is not UTF-8, or be cut short inside a character.
inline nb::str str_of(std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is given.
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

}  // namespace ropekit::python
