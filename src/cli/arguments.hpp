#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "ropekit/core/result.hpp"
#include "ropekit/read/model.hpp"

namespace ropekit::cli {

struct Arguments {
  std::string command{};  // empty if `answer` is all that was asked for
  std::string answer{};   // to --help or --version

  std::string model{};
  std::string input{};  // the other model, IN, DUMP or REQUEST.json
  std::string output{};
  LoadOptions options{};
  std::optional<int> layer{};
  bool json = false;
  bool force = false;
  std::optional<std::string> svg{};
  std::string name_space = "ropekit_plans";
  std::int64_t rows = 0;
  std::string layout{};  // of a table or of tensors; empty for the default

  // The names of tensors; empty for the default. A `q` or `k` of "none" leaves that one out.
  std::string q{}, k{}, q_rotated{}, k_rotated{}, positions{};
  std::optional<std::int64_t> start{};
};

// Errors are bad usage.
Result<Arguments> parse_arguments(std::span<char* const> words);

}  // namespace ropekit::cli
