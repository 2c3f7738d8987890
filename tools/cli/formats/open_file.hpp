#pragma once

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "../text.hpp"
#include "ropekit/core/result.hpp"

namespace ropekit::cli {

// After a call that has set errno. The caller adds the file's name.
inline Error read_failure() {
  return bad_file("cannot read it: {}", std::strerror(errno != 0 ? errno : EIO));
}

// The file may be a pipe.
inline Status open_file(const std::filesystem::path& path, std::ifstream& in) {
  errno = 0;
  in.open(path, std::ios::binary);
  if (in) in.peek();  // a folder opens, and fails only here
  if (!in.is_open() || in.bad()) return read_failure();
  in.clear();
  return {};
}

}  // namespace ropekit::cli
