#pragma once

#include <filesystem>
#include <random>
#include <string>

namespace test {

// An empty folder for the length of a test.
struct Scratch {
  std::filesystem::path path = std::filesystem::temp_directory_path() /
                               ("ropekit-" + std::to_string(std::random_device()()));

  Scratch() { std::filesystem::create_directory(path); }
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
};

}  // namespace test
