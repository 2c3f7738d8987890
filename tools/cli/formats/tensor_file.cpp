#include "tensor_file.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "open_file.hpp"
#include "write_file.hpp"

namespace ropekit::cli {

namespace fs = std::filesystem;

namespace {

bool is_named(const fs::path& path, const char* extension) {
  return has_word(path.extension().string(), extension);
}

// A safetensors file begins with a length, whose high bytes are 0.
bool is_zip(const std::string& start) {
  return start.starts_with("PK\3\4") && start.size() == 8 && start[4] != 0;
}

bool is_numpy(const std::string& start) {
  return is_zip(start) || start.starts_with("\x93NUMPY") || start.starts_with("PK\5\6");
}

std::string first_bytes(std::istream& in) {
  std::string start(8, '\0');
  start.resize(static_cast<std::size_t>(in.read(start.data(), 8).gcount()));
  return start;
}

Metadata metadata_in(const std::string& comment) {
  Metadata metadata;
  const auto object = nlohmann::json::parse(comment, nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) return metadata;
  for (const auto& [key, value] : object.items()) {
    if (value.is_string()) metadata[key] = value.get<std::string>();
  }
  return metadata;
}

Status write_archive(const fs::path& path, const numpy::Archive& archive) {
  const Result<std::string> bytes = numpy::write_npz(archive);
  return bytes ? write_file(path, {*bytes}) : labelled(bytes.error(), path.string());
}

}  // namespace

Status write_tensors(const fs::path& path, const std::map<std::string, Tensor>& tensors,
                     const Metadata& metadata) {
  const bool is_one_array = is_named(path, "npy");
  if (!is_one_array && !is_named(path, "npz")) return safetensors::write(path, tensors, metadata);
  if (is_one_array && tensors.size() != 1) {
    return labelled(bad_file("an .npy file holds one array, not {}; name an .npz", tensors.size()),
                    path.string());
  }
  numpy::Storage files;
  numpy::Archive archive{.comment = metadata.empty() ? "" : nlohmann::json(metadata).dump()};
  for (const auto& [name, tensor] : tensors) {
    Result<std::string> file = numpy::write_npy(tensor);
    if (!file) return labelled(file.error(), name);
    archive.members[name] = files.emplace_back(*std::move(file));
  }
  return is_one_array ? write_file(path, {files[0]}) : write_archive(path, archive);
}

Outline outline_of(const fs::path& path, const std::string& name) {
  Outline outline;
  std::ifstream in(path, std::ios::binary);
  if (!is_numpy(first_bytes(in))) {
    return safetensors::read_outline(path, outline.tensors, outline.metadata) ? outline : Outline{};
  }
  TensorFile file;
  if (!file.read(path, name)) return outline;
  outline = {file.tensors_, file.metadata_, file.is_one_array_};
  for (auto& entry : outline.tensors) entry.second.bytes = {};
  return outline;
}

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
  added_.push_back(path);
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
      archive_.members[entry->path().stem().string()] = *file;
    }
    if (archive_.members.empty()) return Error{ErrorCode::io, "it is a folder without .npy files"};
  } else {
    const auto file = slurp(in, start);
    ROPEKIT_TRY(file);
    is_one_array_ = !start.starts_with("PK");
    auto archive =
        is_one_array_ ? numpy::Archive{{{name, *file}}} : numpy::read_npz(*file, storage_);
    ROPEKIT_TRY(archive);
    archive_ = *std::move(archive);
    metadata_ = metadata_in(archive_.comment);
  }
  for (auto& [stem, file] : archive_.members) ROPEKIT_TRY(add_member(stem, file));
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
    start = first_bytes(in);
    const std::uint64_t size = fs::file_size(path, error);  // a pipe has none
    if (is_zip(start) && !error && size > numpy::largest_archive) {
      return labelled(numpy::too_large, label_);
    }
    if (!is_numpy(start)) {
      auto file = safetensors::File::read(in, error ? safetensors::File::unknown_size : size,
                                          label_, start);
      ROPEKIT_TRY(file);
      tensors_ = safetensors_.emplace(*std::move(file)).tensors();
      metadata_ = safetensors_->metadata();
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
  return metadata_.contains(key) ? metadata_.at(key) : "";
}

Status TensorFile::write(const fs::path& path) const {
  const bool to_npy = is_named(path, "npy");
  const bool to_npz = is_named(path, "npz");
  const bool to_safetensors = is_named(path, "safetensors");
  if (safetensors_ && !to_npy && !to_npz) return safetensors_->write(path);
  if (!safetensors_ && !to_safetensors) {
    if (is_one_array_ && !to_npz) {
      const std::span<char> file = archive_.members.begin()->second;
      return write_file(path, {{file.data(), file.size()}});
    }
    if (!to_npy) return write_archive(path, archive_);
  }
  std::map<std::string, Tensor> own = tensors_;
  for (const std::string& added : added_) own.erase(added);
  for (const auto& [name, tensor] : own) {
    if (safetensors_ || numpy::has_type(tensor.dtype)) continue;
    return labelled(bad_file("its type, {}, can be kept only in an .npz", tensor.dtype), name);
  }
  return write_tensors(path, own, metadata_);
}

}  // namespace ropekit::cli
