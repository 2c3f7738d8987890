// Opening and naming a checkpoint's files. Paths never pass through a Windows code page.
#pragma once

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include "ropekit/core/result.hpp"

namespace ropekit::detail {

struct Checkpoint {
  std::string label;     // for messages
  std::string identity;  // for warning once
};

inline std::string utf8_of(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

// Resolves links in the folder only: in a download cache, two checkpoints may link to one file.
inline Checkpoint checkpoint_at(const std::filesystem::path& file) {
  std::error_code error;
  const auto folder =
      std::filesystem::canonical(file.has_parent_path() ? file.parent_path() : ".", error);
  return {utf8_of(file), utf8_of(error ? file : folder / file.filename())};
}

// A folder's config.json; else its params.json, or the config of a diffusers pipeline's
// transformer.
inline std::filesystem::path config_file_of(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(path, ignored)) return path;
  for (const char* name : {"config.json", "params.json", "transformer/config.json"}) {
    if (std::filesystem::exists(path / name, ignored)) return path / name;
  }
  return path / "config.json";
}

inline Error cannot_read(int code) {
  return make_error(ErrorCode::io, "cannot read it: {}",
                    std::generic_category().message(code != 0 ? code : EIO).c_str());
}

inline Status open_file(const std::filesystem::path& path, std::ifstream& file) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return cannot_read(EISDIR);
  errno = 0;
  file.open(path, std::ios::binary);
  return file ? Status{} : cannot_read(errno);
}

}  // namespace ropekit::detail
