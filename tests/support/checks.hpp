#pragma once

#include <string>

#include "ropekit/core/result.hpp"
#include "support/catch.hpp"
#include "support/worst.hpp"

namespace test {

// The message of a Status or Result, so that a failed check shows it.
std::string outcome(const auto& result) { return result ? "ok" : result.error().message; }

inline void check_refused(ropekit::ErrorCode code, const std::string& words,
                          const ropekit::Error& error, int line) {
  INFO("line " << line << " expects \"" << words << "\" and got \"" << error.message << '"');
  CHECK(error.code == code);
  CHECK(std::string(error.message).find(words) != std::string::npos);
}

}  // namespace test

#define REQUIRE_OK(...) REQUIRE(test::outcome(__VA_ARGS__) == "ok")

#define CHECK_REFUSED(code, words, ...) \
  test::check_refused(ropekit::ErrorCode::code, words, (__VA_ARGS__).error(), __LINE__)
