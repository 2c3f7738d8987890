// Reads and writes NumPy's .npy and .npz, on a little-endian machine.
#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>

#include "safetensors.hpp"

namespace ropekit::numpy {

// Past this, Python writes the sizes and offsets of ZIP64.
inline constexpr std::size_t largest_archive = 0x7fffffff;
inline constexpr Error too_large{ErrorCode::io,
                                 "an .npz may have under 2 GiB, unpacked; use safetensors"};

/// Buffers that keep their place, for what has to be unpacked or reordered.
using Storage = std::deque<std::string>;
/// Whole .npy files, by their names without that ending.
using Members = std::map<std::string, std::span<char>>;

/// The array of a whole .npy file, with safetensors' name for its type. One in Fortran order is
/// written anew into `storage`, and `file` then points there. An array that is not of numbers has
/// NumPy's own name for its type, and no bytes.
Result<safetensors::Tensor> read_npy(std::span<char>& file, Storage& storage);

/// Whether read_npy gives the bytes of an array whose type has this name.
bool has_type(const std::string& dtype);

/// A whole .npy file. Error: NumPy has no such type.
Result<std::string> write_npy(const safetensors::Tensor& tensor);

/// What an .npz holds. NumPy leaves the archive's comment alone.
struct Archive {
  Members members{};
  std::string comment{};
};

/// Errors: a truncated or damaged archive; one of 2 GiB or more, packed or not; a compressed one in
/// a build without zlib.
Result<Archive> read_npz(std::span<char> archive, Storage& storage);

/// An archive without compression. Errors: it would have 2 GiB or more; a comment of 64 KiB or
/// more.
Result<std::string> write_npz(const Archive& contents);

}  // namespace ropekit::numpy
