// From any checkpoint to the plans of its layers. It needs nlohmann_json. readers.hpp has the same
// functions, compiled.
#pragma once

#include <filesystem>

#include "ropekit/config.hpp"
#include "ropekit/gguf.hpp"
#include "ropekit/read/files.hpp"

namespace ropekit {

/// As load_gguf for a file that begins with "GGUF" or is named so, and else as load_config. In a
/// folder it takes the config, or else the one GGUF model.
/// Error, besides: `io` for a folder with several GGUF models and no config.
inline Result<Model> load_model(const std::filesystem::path& file_or_folder,
                                const LoadOptions& options = {}) {
  const Result<std::filesystem::path> file = detail::model_file_of(file_or_folder);
  ROPEKIT_TRY(file);
  return detail::is_gguf_file(*file) ? load_gguf(*file, options) : load_config(*file, options);
}

}  // namespace ropekit
