#include "outputs.hpp"

#include <algorithm>
#include <fstream>

#include "svg.hpp"
#include "text.hpp"
#include "write_file.hpp"

namespace ropekit::cli {
namespace {

// `is_own` is asked only of a file that has bytes to lose.
Status check_replaceable(const Arguments& arguments, const std::string& path, const auto& is_own) {
  if (arguments.force || !would_replace(path) || is_own()) return {};
  return labelled(bad_file("it exists, and `ropekit {}` could not have written it; name another "
                           "file, or give --force to replace it",
                           arguments.command),
                  path);
}

}  // namespace

Status write_picture(const Arguments& arguments, const std::string& svg) {
  const std::string& path = *arguments.svg;
  ROPEKIT_TRY(check_replaceable(arguments, path, [&] {
    std::string first_line(256, '\0');
    std::ifstream(path).getline(first_line.data(), std::ssize(first_line));
    return first_line.starts_with(svg.substr(0, svg.find(" height="))) &&
           first_line.find(svg::page_style) != std::string::npos;
  }));
  return write_file(path, {svg});
}

Status write_made_tensors(const Arguments& arguments, std::string_view own_names,
                          const std::map<std::string, Tensor>& tensors,
                          const std::map<std::string, std::string>& metadata) {
  ROPEKIT_TRY(check_replaceable(arguments, arguments.output, [&] {
    const Outline old = outline_of(arguments.output, "");
    const auto is_own = [&](const auto& entry) { return is_among(entry.first, own_names); };
    return old.metadata.contains("fingerprint") &&
           std::all_of(old.tensors.begin(), old.tensors.end(), is_own);
  }));
  return write_tensors(arguments.output, tensors, metadata);
}

Status write_rotated(const Arguments& arguments, const TensorFile& file, const std::string& name) {
  ROPEKIT_TRY(check_replaceable(arguments, arguments.output, [&] {
    std::error_code ignored;
    if (std::filesystem::equivalent(arguments.input, arguments.output, ignored)) return true;
    // Any .npy file has one array, so only its type and shape can tell.
    const Outline old = outline_of(arguments.output, name);
    const auto found = old.tensors.find(name);
    const Tensor& rotated = *file.find(name);
    return found != old.tensors.end() &&
           (!old.is_one_array ||
            (found->second.dtype == rotated.dtype && found->second.shape == rotated.shape));
  }));
  return file.write(arguments.output);
}

}  // namespace ropekit::cli
