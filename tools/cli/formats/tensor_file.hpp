// Named tensors, in whichever format a porter has them.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "numpy.hpp"

namespace ropekit::cli {

using safetensors::Tensor;

using Metadata = std::map<std::string, std::string>;

/// Writes a new file, all or nothing: an .npz or an .npy if it is named so, and else safetensors.
/// An .npz has the metadata as JSON in its comment. Error: that format cannot hold the tensors.
Status write_tensors(const std::filesystem::path& path,
                     const std::map<std::string, Tensor>& tensors, const Metadata& metadata);

/// What a file holds, without the tensors' bytes.
struct Outline {
  std::map<std::string, Tensor> tensors{};
  Metadata metadata{};
  bool is_one_array = false;
};

/// Empty for a file that is none of these formats. It reads no weights of a safetensors file. The
/// one array of a .npy file gets `name`.
Outline outline_of(const std::filesystem::path& path, const std::string& name);

/// A whole safetensors, .npz or .npy file in memory, or a folder of .npy files. Its first bytes
/// tell the format. Its tensors may be changed in place.
class TensorFile {
 public:
  /// The one array of a .npy file gets `name`. Errors name the file and the tensor.
  Status read(const std::filesystem::path& path, const std::string& name);
  /// Adds a .npy file to look at, under its path. It is not written back.
  Status add_npy(const std::string& path);

  const std::map<std::string, Tensor>& tensors() const { return tensors_; }
  Result<const Tensor&> find(const std::string& name) const;
  /// Empty if there is no such key.
  std::string metadata(const std::string& key) const;

  /// All or nothing, in the format that `path` is named for, and else in the one that was read. A
  /// folder becomes an .npz.
  Status write(const std::filesystem::path& path) const;

 private:
  friend Outline outline_of(const std::filesystem::path& path, const std::string& name);

  Result<std::span<char>> slurp(std::istream& in, const std::string& start);
  Result<std::span<char>> slurp(const std::filesystem::path& path);
  Status add_member(const std::string& name, std::span<char>& file);
  Status read_numpy(const std::filesystem::path& path, std::istream& in, const std::string& start,
                    const std::string& name);

  std::string label_;
  std::map<std::string, Tensor> tensors_;
  std::optional<safetensors::File> safetensors_;
  numpy::Storage storage_;
  numpy::Archive archive_;
  Metadata metadata_;
  std::vector<std::string> added_;  // by add_npy
  bool is_one_array_ = false;
};

}  // namespace ropekit::cli
