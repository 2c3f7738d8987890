// Reads and writes the safetensors format, on a little-endian machine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <istream>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ropekit/core/result.hpp"

namespace ropekit::safetensors {

/// The format's own limit, which tells its files from others.
inline constexpr std::uint64_t longest_valid_header = 100'000'000;
/// The limit on what is read. It is lower because a parsed header takes many times its size in
/// memory, and it leaves room for 100,000 tensors.
inline constexpr std::uint64_t max_header_bytes = std::uint64_t{16} << 20;

/// One tensor of a File, whose memory it points into.
struct Tensor {
  std::string dtype{};  ///< As the file spells it: F32, BF16, I64...
  std::vector<std::int64_t> shape{};
  /// Row-major and exactly as long as the shape says. Aligned for its type if its offset in the
  /// file is, which the usual writers see to.
  std::span<char> bytes{};
};

/// "[2, 3]", for messages.
std::string shape_text(const Tensor& tensor);

/// The product of the shape and the size of each element, unless it overflows.
std::optional<std::int64_t> size_of(const std::vector<std::int64_t>& shape, std::int64_t each);

/// Writes a new file, all or nothing.
Status write(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors,
             const std::map<std::string, std::string>& metadata);

/// Error, with `label` before it: there is no such tensor.
Result<const Tensor&> find_tensor(const std::map<std::string, Tensor>& tensors,
                                  const std::string& name, const std::string& label);

/// A pipe has no size, and gets the largest that there is.
inline std::uint64_t size_on_disk(const std::filesystem::path& path) {
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(path, error);
  return error ? UINT64_MAX : size;
}

/// `without_weights` gives names, types, shapes and metadata, and leaves a model's bytes on disk.
enum class Reading { whole, without_weights };

/// A whole file in memory. Its tensors may be changed in place.
class File {
 public:
  /// Errors name the file and the tensor: a truncated file, a malformed header, an unknown dtype,
  /// offsets that do not match the shape, that overlap or that leave bytes out. It may be a pipe.
  static Result<File> read(const std::filesystem::path& path);
  /// Fills a new File from a stream of at most `size` bytes. Errors lack the file's name. `start`
  /// is what has been taken from the stream already: nothing, its first 8 bytes, or all that it
  /// had.
  Status read_from(std::istream& in, std::uint64_t size, const std::string& start = "",
                   Reading reading = Reading::whole);

  const std::map<std::string, Tensor>& tensors() const { return tensors_; }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }
  /// Error: there is no such tensor.
  Result<const Tensor&> find(const std::string& name) const {
    return find_tensor(tensors_, name, label_);
  }

  /// Writes the header as it was read and the data as it is now, all or nothing.
  Status write(const std::filesystem::path& path) const;

 private:
  std::string label_;
  std::string header_;  // with the 8 bytes that give its length
  std::unique_ptr<char[]> data_;
  std::size_t data_size_ = 0;
  std::map<std::string, Tensor> tensors_;
  std::map<std::string, std::string> metadata_;
};

}  // namespace ropekit::safetensors
