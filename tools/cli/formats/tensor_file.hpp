// Named tensors, in whichever format a porter has them.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "numpy.hpp"

namespace ropekit::cli {

using safetensors::Tensor;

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
  /// Empty if there is no such key; only safetensors has any.
  std::string metadata(const std::string& key) const;

  /// In the format that was read, all or nothing. A folder becomes an .npz.
  Status write(const std::filesystem::path& path) const;

 private:
  Result<std::span<char>> slurp(std::istream& in, const std::string& start);
  Result<std::span<char>> slurp(const std::filesystem::path& path);
  Status add_member(const std::string& name, std::span<char>& file);
  Status read_numpy(const std::filesystem::path& path, std::istream& in, const std::string& start,
                    const std::string& name);

  std::string label_;
  std::map<std::string, Tensor> tensors_;
  std::optional<safetensors::File> safetensors_;
  numpy::Storage storage_;
  numpy::Members members_;
  bool is_one_array_ = false;
};

}  // namespace ropekit::cli
