// Runs the built program as a user would, and makes files for it.
#pragma once

#include <sys/wait.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "safetensors.hpp"
#include "support/catch.hpp"
#include "support/contains.hpp"
#include "support/scratch.hpp"

namespace cli {

namespace fs = std::filesystem;
using nlohmann::json;

using test::contains;

struct Outcome {
  int status;
  std::string out, err;
};

// A folder of its own for each test, with copies of the configs.
struct Folder : test::Scratch {
  Folder() { fs::copy(ROPEKIT_CONFIGS, path); }

  void write(const std::string& name, const std::string& bytes) const {
    std::ofstream(path / name, std::ios::binary) << bytes;
  }
  std::string read(const std::string& name) const {
    std::ostringstream bytes;
    bytes << std::ifstream(path / name, std::ios::binary).rdbuf();
    return bytes.str();
  }
  std::ptrdiff_t size() const { return std::distance(fs::directory_iterator(path), {}); }

  Outcome run(const std::string& arguments, const std::string& before = "") const {
    const std::string command =
        "cd '" + path.string() + "'; " + before + ROPEKIT_COMMAND " >stdout 2>stderr " + arguments;
    const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read("stdout"), read("stderr")};
  }

  void check_fails(const std::string& arguments, int status, const std::string& words) const {
    const Outcome outcome = run(arguments);
    INFO(arguments << ": " << outcome.err);
    CHECK(outcome.status == status);
    CHECK(outcome.out.empty());
    CHECK(outcome.err.starts_with("error: "));
    CHECK(contains(outcome.err, words));
  }

  template <class T>
  std::vector<T> tensor(const std::string& file, const std::string& name) const {
    const auto read = ropekit::safetensors::File::read(path / file);
    const std::span<char> bytes = read->find(name)->bytes;
    std::vector<T> values(bytes.size() / sizeof(T));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }
};

inline std::string framed(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

struct Tensors {
  json header;
  std::string data;

  template <class T>
  Tensors& add(const char* name, const char* dtype, const std::vector<int>& shape,
               const std::vector<T>& values) {
    const std::size_t begin = data.size();
    if (!values.empty()) {
      data.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
    }
    const json entry = {{"dtype", dtype}, {"shape", shape}, {"data_offsets", {begin, data.size()}}};
    header[name] = entry;
    return *this;
  }
  std::string bytes() const { return framed(header.dump(), data); }
};

}  // namespace cli
