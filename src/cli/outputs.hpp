// Writes the commands' files. Without --force, none replaces a file that its command could not have
// written, since a mistake in the arguments would destroy a model.
#pragma once

#include <map>
#include <string>

#include "arguments.hpp"
#include "messages.hpp"
#include "tensor_file.hpp"

namespace ropekit::cli {

// To --svg.
Status write_picture(const Arguments& arguments, const std::string& svg);

// To OUT, for `vectors` and `table`. `own_names` has every name that the command gives a tensor.
Status write_made_tensors(const Arguments& arguments, Words own_names,
                          const std::map<std::string, Tensor>& tensors,
                          const std::map<std::string, std::string>& metadata);

// To OUT, for `apply`, which rotated the tensor `name`.
Status write_rotated(const Arguments& arguments, const TensorFile& file, const std::string& name);

}  // namespace ropekit::cli
