// The functions of load.hpp, compiled once. Link ropekit::readers. This header needs neither
// nlohmann_json nor xsimd.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "ropekit/multimodal/prompt.hpp"
#include "ropekit/read/model.hpp"

namespace ropekit::readers {

/// Each of these is as its namesake in `ropekit`, and has the same errors.
/// Error, besides: in a build without nlohmann_json, a config or a request is `unsupported`.
Result<Model> load_model(const std::filesystem::path& file_or_folder,
                         const LoadOptions& options = {});
Result<Model> load_config(const std::filesystem::path& file_or_folder,
                          const LoadOptions& options = {});
Result<Model> parse_config(std::string_view text, const std::string& label,
                           const LoadOptions& options = {});
Result<Model> load_gguf(const std::filesystem::path& path, const LoadOptions& options = {});
Result<Model> parse_gguf(const GgufMetadata& metadata, const std::string& label,
                         const LoadOptions& options = {});
Result<PromptPositions> request_positions(const MultimodalRules& rules, std::string_view json);

}  // namespace ropekit::readers
