#include "safetensors.hpp"

#include <bit>
#include <cstring>
#include <fstream>
#include <new>
#include <utility>

#include "../text.hpp"
#include "safetensors_header.hpp"
#include "write_file.hpp"

namespace ropekit::safetensors {
namespace {

static_assert(std::endian::native == std::endian::little);

using cli::message;

constexpr std::size_t length_bytes = 8;
constexpr std::uint64_t max_header_bytes = 100'000'000;  // the format's own limit

Error failure(const std::string& label, const std::string& text) {
  return cli::labelled(cli::error_of(ErrorCode::io, text), label);
}

}  // namespace

std::optional<std::int64_t> size_of(const std::vector<std::int64_t>& shape, std::int64_t each) {
  for (const std::int64_t side : shape) {
    if (side < 0 || (side > 0 && each > INT64_MAX / side)) return std::nullopt;
    each *= side;
  }
  return each;
}

std::string shape_text(const Tensor& tensor) {
  std::string text;
  for (const std::int64_t size : tensor.shape) {
    text += (text.empty() ? "" : ", ") + std::to_string(size);
  }
  return "[" + text + "]";
}

Status write(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors,
             const std::map<std::string, std::string>& metadata) {
  if (tensors.contains("__metadata__")) {
    return failure(path.string(), "safetensors cannot hold a tensor named __metadata__");
  }
  const std::string header = header_of(tensors, metadata);
  const std::uint64_t length = header.size();
  std::vector<std::string_view> parts{{reinterpret_cast<const char*>(&length), length_bytes},
                                      header};
  for (const auto& [name, tensor] : tensors) {
    parts.emplace_back(tensor.bytes.data(), tensor.bytes.size());
  }
  return cli::write_file(path, parts);
}

bool read_outline(const std::filesystem::path& path, std::map<std::string, Tensor>& tensors,
                  std::map<std::string, std::string>& metadata) {
  std::ifstream in(path, std::ios::binary);
  std::uint64_t length = 0;
  if (!in.read(reinterpret_cast<char*>(&length), length_bytes) || length > max_header_bytes) {
    return false;
  }
  std::string header(length, '\0');
  return in.read(header.data(), std::ssize(header)) && read_header(header, tensors, metadata);
}

Result<File> File::read(const std::filesystem::path& path) {
  std::error_code error;
  const bool is_folder = std::filesystem::is_directory(path, error);
  if (error) return failure(path.string(), "cannot read it: " + error.message());
  std::ifstream in(path, std::ios::binary);
  if (!in || is_folder) return failure(path.string(), "cannot open it as a file");
  const std::uint64_t size = std::filesystem::file_size(path, error);  // a pipe has none
  return read(in, error ? unknown_size : size, path.string());
}

Result<File> File::read(std::istream& in, std::uint64_t size, const std::string& label,
                        const std::string& start) {
  const auto read_all = [&](char* target, std::uint64_t count) {
    return static_cast<bool>(in.read(target, static_cast<std::streamsize>(count)));
  };
  File file;
  file.label_ = label;
  file.header_ = start;
  file.header_.resize(length_bytes);
  if (!read_all(file.header_.data() + start.size(), length_bytes - start.size())) {
    return failure(label, message("it has {} bytes, too few for a safetensors file",
                                  std::ssize(start) + in.gcount()));
  }
  std::uint64_t length = 0;
  std::memcpy(&length, file.header_.data(), length_bytes);
  const Error cut_header =
      failure(label, "it is truncated, or not a safetensors file: its header would end past it");
  if (length > size - length_bytes) return cut_header;
  if (length > max_header_bytes) {
    return failure(label, "it is not a safetensors file: its header is over the limit of 100 MB");
  }
  file.header_.resize(length_bytes + length);
  if (!read_all(file.header_.data() + length_bytes, length)) return cut_header;
  const auto extents = read_header(std::string_view(file.header_).substr(length_bytes),
                                   file.tensors_, file.metadata_);
  if (!extents) return failure(label, extents.error().message);

  file.data_size_ = extents->empty() ? 0 : static_cast<std::size_t>(extents->back().end);
  const Error cut_data =
      failure(label, message("it is truncated: its tensors need {} bytes", file.data_size_));
  if (file.data_size_ > size - file.header_.size()) return cut_data;
  file.data_.reset(new (std::nothrow) char[file.data_size_]);
  if (!file.data_) {
    return failure(label, message("its {} bytes do not fit in memory", file.data_size_));
  }
  if (!read_all(file.data_.get(), file.data_size_)) return cut_data;
  if (in.peek() != std::istream::traits_type::eof()) {
    return failure(label, "it has bytes after its last tensor");
  }
  for (const auto& [begin, end, name] : *extents) {
    file.tensors_[name].bytes = {file.data_.get() + begin, file.data_.get() + end};
  }
  return file;
}

Result<const Tensor&> File::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found != tensors_.end()) return found->second;
  return failure(label_, message("it has no tensor named \"{}\"", cli::printable(name, 200)));
}

Status File::write(const std::filesystem::path& path) const {
  return cli::write_file(path, {header_, {data_.get(), data_size_}});
}

}  // namespace ropekit::safetensors
