// Reads and writes NumPy's .npy and .npz, on a little-endian machine.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "safetensors.hpp"

namespace ropekit::numpy {

/// The array of a whole .npy file, which it points into, with safetensors' name for its type. A
/// file in Fortran order is first rewritten in row-major order. An array that is not of numbers has
/// NumPy's own name for its type, and no bytes.
Result<safetensors::Tensor> read_npy(std::string& file);

/// Whether read_npy gives the bytes of an array whose type has this name.
bool has_type(const std::string& dtype);

/// A whole .npy file. Error: NumPy has no such type.
Result<std::string> write_npy(const safetensors::Tensor& tensor);

inline constexpr std::size_t largest_archive = 0x7fffffff;
inline constexpr Error too_large{ErrorCode::io,
                                 "an .npz may have under 2 GiB, unpacked; use safetensors"};

/// What an .npz holds. NumPy leaves the archive's comment alone.
struct Archive {
  /// Whole .npy files, by their names without that ending.
  std::map<std::string, std::string> members{};
  std::string comment{};
};

/// Errors: a truncated or damaged archive; one of 2 GiB or more, packed or not.
Result<Archive> read_npz(std::string bytes);

/// An archive without compression. Errors: it would have 2 GiB or more; a name or the comment is
/// longer than 65,000 bytes.
Result<std::string> write_npz(const Archive& archive);

}  // namespace ropekit::numpy
