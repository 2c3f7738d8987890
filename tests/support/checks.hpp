#pragma once

#include <string>

#include "support/catch.hpp"

namespace test {

// The message of a Status or Result, so that a failed check shows it.
std::string outcome(const auto& result) { return result ? "ok" : result.error().message; }

}  // namespace test

#define REQUIRE_OK(...) REQUIRE(test::outcome(__VA_ARGS__) == "ok")

#define CHECK_REFUSED(words, ...)                           \
  do {                                                      \
    const std::string message = test::outcome(__VA_ARGS__); \
    INFO(message);                                          \
    CHECK(message.find(words) != std::string::npos);        \
  } while (false)
