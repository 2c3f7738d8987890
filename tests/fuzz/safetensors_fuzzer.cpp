#include <algorithm>
#include <sstream>

#include "safetensors.hpp"

namespace {

void read(const std::string& bytes) {
  std::istringstream in(bytes);
  ropekit::safetensors::File file;
  if (!file.read_from(in, bytes.size())) return;
  // The sanitizer sees a tensor that reaches outside the file.
  for (const auto& [name, tensor] : file.tensors()) {
    std::fill(tensor.bytes.begin(), tensor.bytes.end(), 0);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  read(bytes);
  // And as a header with the right length before it, which a mutation seldom keeps.
  const std::uint64_t length = size;
  read(std::string(reinterpret_cast<const char*>(&length), sizeof length) + bytes +
       std::string(64, 'x'));
  return 0;
}
