#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ropekit/core/result.hpp"
#include "ropekit/plan/plan.hpp"

namespace ropekit::cli {

struct Arguments {
  std::string command{};             // or --help or --version
  std::vector<std::string> files{};  // as many as the command takes; the first is CONFIG
  bool json = false;
  bool lenient = false;
  Numerics numerics = Numerics::exact;
  std::optional<std::int64_t> sequence_length{};
  std::optional<int> layer{};
  std::optional<std::int64_t> rows{};
  std::string layout = "vllm";
  std::optional<std::string> svg{};
  std::string name_space = "ropekit_plans";
};

extern const char* const help;

// Errors are bad usage.
Result<Arguments> parse_arguments(std::span<const std::string_view> words);

}  // namespace ropekit::cli
