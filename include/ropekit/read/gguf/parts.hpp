// A model on disk, in one file or in several parts.
#pragma once

#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <system_error>

#include "ropekit/read/files.hpp"
#include "ropekit/read/gguf/container.hpp"

namespace ropekit::detail::gguf {

inline Status read_part(const std::filesystem::path& path, File& file) {
  const auto in = std::make_unique<std::ifstream>();
  ROPEKIT_TRY(open_file(path, *in));
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return make_error(ErrorCode::io, "GGUF must be read from a file, not from a pipe");
  return FileParser(*in, size, file).parse();
}

// 0 if the key is absent, and -1 if it is out of range.
inline int split_number(const File& file, const char* key) {
  const auto found = file.metadata.numbers.find(key);
  if (found == file.metadata.numbers.end()) return 0;
  return is_within(found->second, 0, 65535) ? static_cast<int>(found->second) : -1;
}

// "-00001-of-00003.gguf" for part 0 of 3.
inline std::string part_suffix(int part, int count) {
  const auto five_digits = [](int number) { return std::to_string(100000 + number).substr(1); };
  return "-" + five_digits(part + 1) + "-of-" + five_digits(count) + ".gguf";
}

// The first part has the keys, but any part may have a RoPE tensor.
inline Status read_all_parts(const std::filesystem::path& path, File& file) {
  ROPEKIT_TRY(read_part(path, file));
  const int count = split_number(file, "split.count");
  if (count < 0) return make_error(ErrorCode::io, "split.count must be from 0 to 65535");
  if (count <= 1) return {};
  const std::string first = part_suffix(0, count);
  if (split_number(file, "split.no") != 0 || !utf8_of(path).ends_with(first)) {
    return make_error(ErrorCode::io, "it is one of {} parts; give the first, named NAME{}", count,
                      first.c_str());
  }
  const auto stem = path.native().substr(0, path.native().size() - first.size());
  for (int number = 1; number < count; ++number) {
    const std::filesystem::path name = std::filesystem::path(stem) += part_suffix(number, count);
    File part;
    Status read = read_part(name, part);
    if (read && split_number(part, "split.no") != number) {
      read = make_error(ErrorCode::io, "its split.no is not {}", number);
    }
    file.metadata.tensors.merge(part.metadata.tensors);
    if (read && !part.metadata.tensors.empty()) {
      read = make_error(ErrorCode::io, "it repeats a RoPE tensor of an earlier part");
    }
    if (!read) return labelled(read.error(), "its part " + utf8_of(name.filename()));
  }
  return {};
}

}  // namespace ropekit::detail::gguf
