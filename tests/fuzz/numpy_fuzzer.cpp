#include <algorithm>

#include "numpy.hpp"

namespace {

using namespace ropekit::numpy;

void read_array(std::string file) {
  // The sanitizer sees an array that reaches outside the file.
  if (const auto array = read_npy(file)) std::fill(array->bytes.begin(), array->bytes.end(), 0);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  read_array(bytes);
  const auto archive = read_npz(bytes);
  if (!archive) return 0;
  for (const auto& [name, file] : archive->members) read_array(file);
  (void)write_npz(*archive);
  return 0;
}
