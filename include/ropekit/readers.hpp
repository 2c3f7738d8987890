// The readers of config.hpp and gguf.hpp, compiled once. Link ropekit::readers. This header needs
// neither nlohmann_json nor xsimd.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "ropekit/read/gguf/metadata.hpp"
#include "ropekit/read/model.hpp"

namespace ropekit::readers {

/// As load_gguf for a file that begins with "GGUF" or is named so, and else as load_config. In a
/// folder it takes the config, or else the one GGUF model. Error, besides: `io` if there are
/// several.
Result<Model> load_model(const std::filesystem::path& file_or_folder,
                         const LoadOptions& options = {});

/// These two are as their namesakes in `ropekit`. In a build without nlohmann_json, a config is
/// `unsupported`.
Result<Model> parse_config(std::string_view text, const std::string& label,
                           const LoadOptions& options = {});
Result<Model> parse_gguf(const GgufMetadata& metadata, const std::string& label,
                         const LoadOptions& options = {});

}  // namespace ropekit::readers
