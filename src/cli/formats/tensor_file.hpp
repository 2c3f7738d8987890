// Named tensors, in whichever format a porter has them.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "numpy.hpp"

namespace ropekit::cli {

using safetensors::Reading;
using safetensors::Tensor;

using Metadata = std::map<std::string, std::string>;

/// Writes a new file, all or nothing: an .npz or an .npy if it is named so, and else safetensors.
/// An .npz has the metadata as JSON in its comment. Error: that format cannot hold the tensors.
Status write_tensors(const std::filesystem::path& path,
                     const std::map<std::string, Tensor>& tensors, const Metadata& metadata);

/// A whole safetensors, .npz or .npy file in memory, or a folder of .npy files. Its first bytes
/// tell the format. Its tensors may be changed in place.
class TensorFile {
 public:
  /// The one array of a .npy file gets `name`. Errors name the file and the tensor.
  Status read(const std::filesystem::path& path, const std::string& name,
              Reading reading = Reading::whole);
  /// Adds a .npy file to look at, under its path. It is not written back.
  Status add_npy(const std::string& path);

  const std::map<std::string, Tensor>& tensors() const { return tensors_; }
  Result<const Tensor&> find(const std::string& name) const {
    return safetensors::find_tensor(tensors_, name, label_);
  }
  const Metadata& metadata() const { return metadata_; }
  /// Whether it is a .npy file.
  bool is_one_array() const { return is_one_array_; }

  /// All or nothing, in the format that `path` is named for, and else in the one that was read. A
  /// folder becomes an .npz.
  Status write(const std::filesystem::path& path) const;

 private:
  Status read_folder(const std::filesystem::path& path);
  Status read_file(const std::filesystem::path& path, const std::string& name, Reading reading);
  Status add_array(const std::string& name, std::string& npy_file);

  std::string label_;
  std::map<std::string, Tensor> tensors_;
  std::optional<safetensors::File> safetensors_;
  numpy::Archive archive_;
  Metadata metadata_;
  std::map<std::string, std::string> added_files_;  // by their paths
  bool is_one_array_ = false;
};

}  // namespace ropekit::cli
