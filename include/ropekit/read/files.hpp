// Finding, opening and naming a checkpoint's files. Paths never pass through a Windows code page.
#pragma once

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "ropekit/core/result.hpp"
#include "ropekit/read/text.hpp"

namespace ropekit::detail {

struct Checkpoint {
  std::string label;               // for messages
  std::string identity;            // for warning once
  std::filesystem::path folder{};  // empty if it was handed over in memory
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
  return {utf8_of(file), utf8_of(error ? file : folder / file.filename()), folder};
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

inline bool is_named_gguf(const std::filesystem::path& file) {
  return lower_case(utf8_of(file.extension())) == ".gguf";
}

inline bool is_gguf_file(const std::filesystem::path& file) {
  if (is_named_gguf(file)) return true;
  // Looking into a pipe would use up its bytes.
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) return false;
  char magic[5]{};
  std::ifstream(file, std::ios::binary).read(magic, 4);
  return std::string_view(magic) == "GGUF";
}

// Leaves out projectors, and a split model's parts after the first.
inline std::vector<std::filesystem::path> gguf_models_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> models;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const std::string name = utf8_of(entry->path().stem());
    const std::size_t of = name.rfind("-of-");
    const bool is_later_part =
        of != std::string::npos && of + 9 == name.size() && !name.substr(0, of).ends_with("-00001");
    if (is_named_gguf(entry->path()) && !is_later_part && !has_word(name, "mmproj")) {
      models.push_back(entry->path());
    }
  }
  return models;
}

// MLX's converters put this mark first in the header of each file of weights, so one file tells.
inline bool has_mlx_weights(const std::filesystem::path& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const std::string name = utf8_of(entry->path().filename());
    if (!name.starts_with("model") || !name.ends_with(".safetensors")) continue;
    if (!entry->is_regular_file(error)) continue;
    char start[4096]{};
    std::ifstream(entry->path(), std::ios::binary).read(start, sizeof start);
    const std::string_view header(start, sizeof start);
    return header.find(R"("format":"mlx")") != std::string_view::npos;
  }
  return false;
}

// The file that load_model reads: in a folder the config, or else the one GGUF model.
inline Result<std::filesystem::path> model_file_of(const std::filesystem::path& file_or_folder) {
  std::filesystem::path file = config_file_of(file_or_folder);
  std::error_code ignored;
  if (file == file_or_folder || std::filesystem::exists(file, ignored)) return file;
  const std::vector<std::filesystem::path> models = gguf_models_in(file_or_folder);
  if (models.size() <= 1) return models.empty() ? file : models[0];
  return labelled(make_error(ErrorCode::io, "it holds {} GGUF models; name one", models.size()),
                  utf8_of(file_or_folder));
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

// A clone without Git LFS has such a text in place of each large file.
inline bool is_lfs_pointer(std::string_view start) {
  return start.starts_with("version https://git-lfs");
}

inline constexpr std::size_t max_json_bytes = std::size_t{16} << 20;

// Stops just past max_json_bytes, so that a file of weights given by mistake is refused quickly.
inline Result<std::string> read_json_file(const std::filesystem::path& path) {
  std::ifstream file;
  ROPEKIT_TRY(open_file(path, file));
  std::string bytes;
  char chunk[4096];
  while (bytes.size() <= max_json_bytes && file) {
    file.read(chunk, sizeof chunk);
    bytes.append(chunk, static_cast<std::size_t>(file.gcount()));
  }
  if (file.bad()) return cannot_read(errno);
  return bytes;
}

}  // namespace ropekit::detail
