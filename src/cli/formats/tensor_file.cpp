#include "tensor_file.hpp"

#include <cerrno>
#include <fstream>

#include "../messages.hpp"
#include "ropekit/read/files.hpp"
#include "ropekit/read/json/document.hpp"
#include "write_file.hpp"

namespace ropekit::cli {

namespace fs = std::filesystem;

namespace {

bool is_named(const fs::path& path, const char* extension) {
  return detail::lower_case(path.extension().string()) == extension;
}

// A safetensors file begins with the length of its header, which may look like another format's
// mark.
bool may_be_safetensors(std::string_view start) {
  std::uint64_t length = 0;
  start.copy(reinterpret_cast<char*>(&length), sizeof length);
  return length <= safetensors::longest_valid_header;
}

bool is_npy(std::string_view start) { return start.starts_with("\x93NUMPY"); }

bool is_zip(std::string_view start) {
  return start.starts_with("PK\5\6") || (start.starts_with("PK\3\4") && !may_be_safetensors(start));
}

// These many bytes hold the name of a ZIP archive's first member, if torch.save wrote it.
constexpr std::size_t first_member_bytes = 512;

// torch.save writes a ZIP archive that begins with a pickle, or in its old format bare pickles.
Status refuse_pickle(std::string_view start) {
  const bool is_bare = start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5 &&
                       !may_be_safetensors(start);
  bool is_zipped = is_zip(start) && start.size() > 30;
  if (is_zipped) {
    std::uint16_t name_size = 0;
    start.copy(reinterpret_cast<char*>(&name_size), sizeof name_size, 26);
    is_zipped = start.substr(30, name_size).ends_with("/data.pkl");
  }
  if (!is_bare && !is_zipped) return {};
  return bad_file(
      "it is {}, which only Python can read; save the tensors with "
      "safetensors.torch.save_file(tensors, \"dump.safetensors\")",
      is_zipped ? "a .pt file of torch.save, a ZIP archive of pickles"
                : "a pickle, such as an old .pt file of torch.save");
}

// The first bytes show what the file is instead, such as a web page or a list in JSON.
Error not_tensors(std::string_view start, const char* formats) {
  if (detail::is_lfs_pointer(start)) {
    return bad_file("it is a Git LFS pointer; fetch the file with `git lfs pull`");
  }
  return bad_file("it is not {}, and begins with `{}`; save the tensors with NumPy or safetensors",
                  formats, printable(start, 24));
}

// Appends the rest of a stream to `bytes`. The stream reads the file at `path`.
Status read_rest(std::istream& in, const fs::path& path, std::string& bytes) {
  if (const std::uint64_t size = safetensors::size_on_disk(path); size != UINT64_MAX)
    bytes.reserve(size);
  for (std::string chunk(1 << 18, '\0'); in;) {
    in.read(chunk.data(), std::ssize(chunk));
    bytes.append(chunk, 0, static_cast<std::size_t>(in.gcount()));
  }
  return in.bad() ? detail::cannot_read(errno) : Status{};
}

Status read_whole(const fs::path& path, std::string& bytes) {
  std::ifstream in;
  ROPEKIT_TRY(detail::open_file(path, in));
  return read_rest(in, path, bytes);
}

Metadata metadata_in(const std::string& comment) {
  Metadata metadata;
  const auto object = detail::config::parse_json(comment);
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
  const bool is_one_array = is_named(path, ".npy");
  if (!is_one_array && !is_named(path, ".npz")) return safetensors::write(path, tensors, metadata);
  if (is_one_array && tensors.size() != 1) {
    return labelled(bad_file("an .npy file holds one array, not {}; name an .npz", tensors.size()),
                    path.string());
  }
  numpy::Archive archive{.comment = metadata.empty() ? "" : nlohmann::json(metadata).dump()};
  for (const auto& [name, tensor] : tensors) {
    Result<std::string> file = numpy::write_npy(tensor);
    if (!file) return labelled(file.error(), name);
    archive.members[name] = *std::move(file);
  }
  return is_one_array ? write_file(path, {archive.members.begin()->second})
                      : write_archive(path, archive);
}

Status TensorFile::add_array(const std::string& name, std::string& npy_file) {
  if (name.ends_with('/')) return bad_file("it is a zipped folder; unzip it, and give the folder");
  if (const Status kind = refuse_pickle(npy_file); !kind) return labelled(kind.error(), name);
  if (!npy_file.empty() && !is_npy(npy_file))
    return labelled(not_tensors(npy_file, "a .npy file"), name);
  const Result<Tensor> tensor = numpy::read_npy(npy_file);
  if (!tensor) return labelled(tensor.error(), name);
  tensors_[name] = *tensor;
  return {};
}

Status TensorFile::add_npy(const std::string& path) {
  std::string& bytes = added_files_[path];
  if (const Status read = read_whole(path, bytes); !read) return labelled(read.error(), path);
  return add_array(path, bytes);
}

Status TensorFile::read_folder(const fs::path& path) {
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    const fs::path& file = entry->path();
    // A copy from a Mac has a file of attributes, such as ._q.npy, beside each array.
    if (file.extension() != ".npy" || file.filename().string().starts_with("._")) continue;
    const Status read = read_whole(file, archive_.members[file.stem().string()]);
    if (!read) return labelled(read.error(), file.filename().string());
  }
  if (error) return detail::cannot_read(error.value());
  return archive_.members.empty() ? bad_file("it is a folder without .npy files") : Status{};
}

Status TensorFile::read_file(const fs::path& path, const std::string& name, Reading reading) {
  std::ifstream in;
  ROPEKIT_TRY(detail::open_file(path, in));
  std::string bytes(8, '\0');
  bytes.resize(static_cast<std::size_t>(in.read(bytes.data(), 8).gcount()));
  if (in.bad()) return detail::cannot_read(errno);
  const std::uint64_t size = safetensors::size_on_disk(path);

  if (is_npy(bytes)) {
    is_one_array_ = true;
    return read_rest(in, path, archive_.members[name] = bytes);
  }
  const bool is_other = is_zip(bytes) || (bytes.size() == 8 && !may_be_safetensors(bytes));
  if (is_other) {
    std::string more(first_member_bytes, '\0');
    bytes.append(more, 0,
                 static_cast<std::size_t>(in.read(more.data(), std::ssize(more)).gcount()));
  }
  ROPEKIT_TRY(refuse_pickle(bytes));
  if (is_zip(bytes)) {
    if (size != UINT64_MAX && size > numpy::largest_archive) return numpy::too_large;
    ROPEKIT_TRY(read_rest(in, path, bytes));
    Result<numpy::Archive> archive = numpy::read_npz(std::move(bytes));
    ROPEKIT_TRY(archive);
    archive_ = *std::move(archive);
    metadata_ = metadata_in(archive_.comment);
    return {};
  }
  if (is_other) return not_tensors(bytes, "a safetensors, .npz or .npy file");
  ROPEKIT_TRY(safetensors_.emplace().read_from(in, size, bytes, reading));
  tensors_ = safetensors_->tensors();
  metadata_ = safetensors_->metadata();
  return {};
}

Status TensorFile::read(const fs::path& path, const std::string& name, Reading reading) {
  label_ = path.string();
  std::error_code ignored;
  Status status =
      fs::is_directory(path, ignored) ? read_folder(path) : read_file(path, name, reading);
  for (auto& [stem, npy_file] : archive_.members) {
    if (status) status = add_array(stem, npy_file);
  }
  return status ? status : labelled(status.error(), label_);
}

Status TensorFile::write(const fs::path& path) const {
  const bool to_npy = is_named(path, ".npy");
  const bool to_npz = is_named(path, ".npz");
  const bool to_safetensors = is_named(path, ".safetensors");
  if (safetensors_ && !to_npy && !to_npz) return safetensors_->write(path);
  if (!safetensors_ && !to_safetensors) {
    if (is_one_array_ && !to_npz) return write_file(path, {archive_.members.begin()->second});
    if (!to_npy) return write_archive(path, archive_);
  }
  std::map<std::string, Tensor> own = tensors_;
  for (const auto& added : added_files_) own.erase(added.first);
  for (const auto& [name, tensor] : own) {
    if (safetensors_ || numpy::has_type(tensor.dtype)) continue;
    return labelled(bad_file("its type, {}, can be kept only in an .npz", tensor.dtype), name);
  }
  return write_tensors(path, own, metadata_);
}

}  // namespace ropekit::cli
