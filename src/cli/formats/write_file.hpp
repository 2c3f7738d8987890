#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "ropekit/core/result.hpp"

namespace ropekit::cli {

/// Writes the parts to `path`, all or nothing: after an error there is no partial file, and one
/// that was there is as it was. A device, a pipe, standard output, standard error and
/// /dev/fd/N are appended to instead.
Status write_file(const std::filesystem::path& path, const std::vector<std::string_view>& parts);

/// Whether write_file would take the place of a file that has bytes.
bool would_replace(const std::filesystem::path& path);

}  // namespace ropekit::cli
