#include "tensor_file.hpp"

#include <fstream>

#include "open_file.hpp"
#include "write_file.hpp"

namespace ropekit::cli {

namespace fs = std::filesystem;

// The rest of a stream after `start`, which has been read from it.
Result<std::span<char>> TensorFile::slurp(std::istream& in, const std::string& start) {
  std::string& bytes = storage_.emplace_back(start);
  if (const auto here = in.tellg(); here >= 0) {  // a pipe has no size
    const std::streamoff rest = in.seekg(0, std::ios::end).tellg() - here;
    bytes.reserve(bytes.size() + static_cast<std::size_t>(std::max<std::streamoff>(rest, 0)));
    in.seekg(here);
  }
  for (std::string chunk(1 << 18, '\0'); in;) {
    in.read(chunk.data(), std::ssize(chunk));
    bytes.append(chunk, 0, static_cast<std::size_t>(in.gcount()));
  }
  if (in.bad()) return read_failure();
  return std::span<char>(bytes);
}

Result<std::span<char>> TensorFile::slurp(const fs::path& path) {
  std::ifstream in;
  ROPEKIT_TRY(open_file(path, in));
  return slurp(in, "");
}

Status TensorFile::add_member(const std::string& name, std::span<char>& file) {
  const Result<Tensor> tensor = numpy::read_npy(file, storage_);
  if (!tensor) return labelled(tensor.error(), name);
  tensors_[name] = *tensor;
  return {};
}

Status TensorFile::add_npy(const std::string& path) {
  const Result<std::span<char>> read = slurp(path);
  if (!read) return labelled(read.error(), path);
  std::span<char> file = *read;
  return add_member(path, file);
}

// A folder, if `start` is empty.
Status TensorFile::read_numpy(const fs::path& path, std::istream& in, const std::string& start,
                              const std::string& name) {
  if (start.empty()) {
    std::error_code error;
    for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
      if (entry->path().extension() != ".npy") continue;
      const auto file = slurp(entry->path());
      if (!file) return labelled(file.error(), entry->path().filename().string());
      members_[entry->path().stem().string()] = *file;
    }
    if (members_.empty()) return Error{ErrorCode::io, "it is a folder without .npy files"};
  } else {
    const auto file = slurp(in, start);
    ROPEKIT_TRY(file);
    is_one_array_ = !start.starts_with("PK");
    const auto members =
        is_one_array_ ? numpy::Members{{name, *file}} : numpy::read_npz(*file, storage_);
    ROPEKIT_TRY(members);
    members_ = *members;
  }
  for (auto& [stem, file] : members_) ROPEKIT_TRY(add_member(stem, file));
  return {};
}

Status TensorFile::read(const fs::path& path, const std::string& name) {
  label_ = path.string();
  std::error_code error;
  std::ifstream in;
  std::string start;
  if (!fs::is_directory(path, error)) {
    if (const Status opened = open_file(path, in); !opened) {
      return labelled(opened.error(), label_);
    }
    start.resize(8);
    start.resize(static_cast<std::size_t>(in.read(start.data(), 8).gcount()));
    // A safetensors file begins with a length, whose high bytes are 0.
    const bool is_zip = start.starts_with("PK\3\4") && start.size() == 8 && start[4] != 0;
    const std::uint64_t size = fs::file_size(path, error);  // a pipe has none
    if (is_zip && !error && size > numpy::largest_archive) {
      return labelled(numpy::too_large, label_);
    }
    if (!is_zip && !start.starts_with("\x93NUMPY") && !start.starts_with("PK\5\6")) {
      auto file = safetensors::File::read(in, error ? safetensors::File::unknown_size : size,
                                          label_, start);
      ROPEKIT_TRY(file);
      tensors_ = safetensors_.emplace(*std::move(file)).tensors();
      return {};
    }
  }
  const Status read = read_numpy(path, in, start, name);
  return read ? read : labelled(read.error(), label_);
}

Result<const Tensor&> TensorFile::find(const std::string& name) const {
  if (const auto found = tensors_.find(name); found != tensors_.end()) return found->second;
  std::string names;
  for (const auto& entry : tensors_) {
    if (names.size() < 200) names += (names.empty() ? "; it has " : ", ") + entry.first;
  }
  return labelled(
      bad_file("it has no tensor named \"{}\"{}", printable(name), printable(names, 200)), label_);
}

std::string TensorFile::metadata(const std::string& key) const {
  return safetensors_ && safetensors_->metadata().contains(key) ? safetensors_->metadata().at(key)
                                                                : "";
}

Status TensorFile::write(const fs::path& path) const {
  if (safetensors_) return safetensors_->write(path);
  if (is_one_array_) {
    const std::span<char> file = members_.begin()->second;
    return write_file(path, {{file.data(), file.size()}});
  }
  const Result<std::string> archive = numpy::write_npz(members_);
  ROPEKIT_TRY(archive);
  return write_file(path, {*archive});
}

}  // namespace ropekit::cli
