// The JSON at the start of a safetensors file.
#pragma once

#include "safetensors.hpp"

namespace ropekit::safetensors {

// Where a tensor lies in the data, in bytes.
struct Extent {
  std::int64_t begin, end;
  std::string name;
};

// Fills in all of the tensors but their bytes, and returns their extents in order.
Result<std::vector<Extent>> read_header(std::string_view text,
                                        std::map<std::string, Tensor>& tensors,
                                        std::map<std::string, std::string>& metadata);

// For the tensors one after another. It is padded so that the data is aligned.
std::string header_of(const std::map<std::string, Tensor>& tensors,
                      const std::map<std::string, std::string>& metadata);

}  // namespace ropekit::safetensors
