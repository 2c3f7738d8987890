#include "outputs.hpp"

#include <algorithm>
#include <fstream>

#include "messages.hpp"
#include "pictures.hpp"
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
    return is_own_picture(first_line);
  }));
  return write_file(path, {svg});
}

Status write_made_tensors(const Arguments& arguments, Words own_names,
                          const std::map<std::string, Tensor>& tensors,
                          const std::map<std::string, std::string>& metadata) {
  ROPEKIT_TRY(check_replaceable(arguments, arguments.output, [&] {
    TensorFile old;
    if (!old.read(arguments.output, "", Reading::without_weights)) return false;
    const auto is_own = [&](const auto& entry) { return is_one_of(entry.first, own_names); };
    return old.metadata().contains("fingerprint") &&
           std::all_of(old.tensors().begin(), old.tensors().end(), is_own);
  }));
  return write_tensors(arguments.output, tensors, metadata);
}

Status write_rotated(const Arguments& arguments, const TensorFile& file, const std::string& name) {
  ROPEKIT_TRY(check_replaceable(arguments, arguments.output, [&] {
    std::error_code ignored;
    if (std::filesystem::equivalent(arguments.input, arguments.output, ignored)) return true;
    TensorFile old;
    if (!old.read(arguments.output, name, Reading::without_weights)) return false;
    const auto found = old.find(name);
    const Tensor& rotated = *file.find(name);
    // Any .npy file has one array, so only its type and shape can tell.
    return found && (!old.is_one_array() ||
                     (found->dtype == rotated.dtype && found->shape == rotated.shape));
  }));
  return file.write(arguments.output);
}

}  // namespace ropekit::cli
