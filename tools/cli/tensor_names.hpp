// Which tensors of a file are meant, told by their names. Where that would be a guess, it asks.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "arguments.hpp"
#include "tensor_file.hpp"

namespace ropekit::cli {

// As the value of --q or --k.
inline constexpr std::string_view left_out = "none";

// Reads IN or DUMP, and each .npy file that is given in place of a tensor's name.
Status read_tensors(const Arguments& arguments, TensorFile& file);

// --positions, or else the usual name that the file has. Error: another tensor may hold them.
Result<std::string> positions_name(const TensorFile& file, const Arguments& arguments);

// A tensor that is not among `taken`, and may be `role` ("q" or "k") or its result under another
// name. Empty if there is none.
std::string find_lookalike(const TensorFile& file, const std::string& role,
                           const std::vector<std::string>& taken);

}  // namespace ropekit::cli
