#include <algorithm>

#include "numpy.hpp"

namespace {

using namespace ropekit::numpy;

void read_array(std::span<char> file, Storage& storage) {
  // The sanitizer sees an array that reaches outside the file.
  if (const auto array = read_npy(file, storage))
    std::fill(array->bytes.begin(), array->bytes.end(), 0);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Storage storage;
  std::vector<char> bytes(data, data + size);
  read_array(bytes, storage);
  bytes.assign(data, data + size);
  const auto archive = read_npz(bytes, storage);
  if (!archive) return 0;
  for (const auto& [name, file] : archive->members) read_array(file, storage);
  (void)write_npz(*archive);
  return 0;
}
