#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "ropekit/core/result.hpp"

namespace ropekit::cli {

/// Writes the parts to `path`, all or nothing: after an error there is no partial file, and one
/// that was there is as it was. A device, a pipe, or a file that the process has open for
/// writing, such as its standard output, is written to directly.
Status write_file(const std::filesystem::path& path, const std::vector<std::string_view>& parts);

/// Whether write_file would take the place of a file that has bytes.
bool would_replace(const std::filesystem::path& path);

}  // namespace ropekit::cli
