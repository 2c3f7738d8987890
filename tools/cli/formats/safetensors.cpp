#include "safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <new>
#include <utility>

#include "ropekit/config/field.hpp"
#include "write_file.hpp"

namespace ropekit::safetensors {
namespace {

static_assert(std::endian::native == std::endian::little);

namespace config = detail::config;
using config::Field;
using detail::message;

constexpr std::size_t length_bytes = 8;
constexpr std::uint64_t max_header_bytes = 100'000'000;  // the format's own limit
// A double holds every whole number up to this one.
constexpr std::int64_t largest = (std::int64_t{1} << 53) - 1;

// 0 if the name is not known.
int bits_of(const std::string& dtype) {
  constexpr std::pair<int, const char*> sizes[] = {
      {4, "F4"},
      {6, "F6_E2M3 F6_E3M2"},
      {8, "BOOL U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ"},
      {16, "I16 U16 F16 BF16"},
      {32, "I32 U32 F32"},
      {64, "I64 U64 F64 C64"}};
  for (const auto& [bits, names] : sizes) {
    if (detail::is_among(dtype, names)) return bits;
  }
  return 0;
}

// Where a tensor lies in the data, in bytes.
struct Extent {
  std::int64_t begin, end;
  std::string name;
};

// Unlike a config, the format takes neither "1" nor 1.0 for 1.
std::int64_t read_count(const Field& field, std::int64_t least = 0) {
  if (field && !field.json().is_number_unsigned()) field.refuse("a whole number, in plain digits");
  return field.integer(least, largest);
}

Extent read_entry(const Field& entry, Tensor& tensor) {
  const Field dtype = entry["dtype"];
  if (dtype.is_string()) tensor.dtype = dtype.json().get<std::string>();
  std::int64_t bits = bits_of(tensor.dtype);
  if (bits == 0) dtype.refuse("a safetensors type, such as F32");

  const Field shape = entry["shape"];
  for (std::size_t i = 0, rank = shape.list_size(0, 64); i < rank; ++i) {
    tensor.shape.push_back(read_count(shape.at(i)));
    if (detail::product_overflows(bits, tensor.shape.back(), bits)) shape.refuse("of a real size");
  }

  const Field offsets = entry["data_offsets"];
  offsets.list_size(2, 2);
  const std::int64_t begin = read_count(offsets.at(0));
  const std::int64_t end = read_count(offsets.at(1), begin);
  if ((end - begin) * 8 != bits) {
    entry.report().fail(ErrorCode::io,
                        message("{} has {} bytes, but {} {} needs {}", entry.path(), end - begin,
                                tensor.dtype, shape_text(tensor), static_cast<double>(bits) / 8));
  }
  return {begin, end, ""};
}

void read_metadata(const Field& metadata, std::map<std::string, std::string>& strings) {
  if (metadata && !metadata.is_object()) metadata.refuse("an object of strings");
  if (!metadata.is_object()) return;
  for (const auto& member : metadata.json().items()) {
    if (!member.value().is_string()) return metadata[member.key()].refuse("a string");
    strings[member.key()] = member.value().get<std::string>();
  }
}

// The format wants every byte of the data in exactly one tensor.
void check_tiling(const std::vector<Extent>& sorted, detail::Report& report) {
  const Extent start{0, 0, ""};
  const Extent* last = &start;
  for (const Extent& next : sorted) {
    if (next.begin == last->end) {
      last = &next;
      continue;
    }
    const std::string name = detail::printable(next.name);
    return report.fail(
        ErrorCode::io,
        next.begin < last->end
            ? message("{} and {} overlap", detail::printable(last->name), name)
            : message("no tensor holds the {} bytes before {}", next.begin - last->end, name));
  }
}

// Fills in all of the tensors but their bytes, and returns their extents in order.
Result<std::vector<Extent>> read_header(std::string header, std::map<std::string, Tensor>& tensors,
                                        std::map<std::string, std::string>& metadata) {
  const config::JsonText source{std::move(header), {}};
  config::Document document;
  config::DocumentBuilder builder(source, document);
  config::Reading reading;
  detail::Report& report = reading.report;
  if (!source.text.starts_with('{')) report.fail(ErrorCode::io, "its header is not a JSON object");
  // The parser would take a NUL for the end.
  if (source.text.find('\0') != std::string::npos)
    report.fail(ErrorCode::io, "its header has a NUL");
  if (!config::Json::sax_parse(source.text, &builder)) {
    report.fail(ErrorCode::io, "its header has " + builder.fault());
  }
  if (!document.repeated.empty()) report.fail(ErrorCode::io, "its header gives a key twice");
  std::vector<Extent> extents;
  for (const auto& member : document.root.items()) {
    ROPEKIT_TRY(report.status());
    const Field entry(&member.value(), detail::printable(member.key()), reading);
    if (member.key() == "__metadata__") {
      read_metadata(entry, metadata);
    } else {
      extents.emplace_back(read_entry(entry, tensors[member.key()])).name = member.key();
    }
  }
  std::sort(extents.begin(), extents.end(), [](const Extent& a, const Extent& b) {
    return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
  });
  check_tiling(extents, report);
  ROPEKIT_TRY(report.status());
  return extents;
}

Error failure(const std::string& label, const std::string& text) {
  return detail::make_error(ErrorCode::io, "{}: {}", detail::printable_path(label).c_str(),
                            text.c_str());
}

}  // namespace

std::string shape_text(const Tensor& tensor) {
  std::string text;
  for (const std::int64_t size : tensor.shape) {
    text += (text.empty() ? "" : ", ") + std::to_string(size);
  }
  return "[" + text + "]";
}

Status write(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors,
             const std::map<std::string, std::string>& metadata) {
  config::Json entries;
  entries["__metadata__"] = metadata;
  std::vector<std::string_view> parts(2);
  std::size_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    entries[name] = {{"dtype", tensor.dtype},
                     {"shape", tensor.shape},
                     {"data_offsets", {end, end + tensor.bytes.size()}}};
    end += parts.emplace_back(tensor.bytes.data(), tensor.bytes.size()).size();
  }
  std::string header = entries.dump();
  header.resize((header.size() + 7) / 8 * 8, ' ');  // so that the data is aligned
  const std::uint64_t length = header.size();
  parts[0] = {reinterpret_cast<const char*>(&length), length_bytes};
  parts[1] = header;
  return cli::write_file(path, parts);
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
  const auto extents =
      read_header(file.header_.substr(length_bytes), file.tensors_, file.metadata_);
  if (!extents) return failure(label, extents.error().message);

  file.data_size_ = extents->empty() ? 0 : static_cast<std::size_t>(extents->back().end);
  const Error cut_data =
      failure(label, message("it is truncated: its tensors need {} bytes", file.data_size_));
  if (file.data_size_ > size - file.header_.size()) return cut_data;
  file.data_.reset(new (std::nothrow) char[file.data_size_]);
  if (!file.data_)
    return failure(label, message("its {} bytes do not fit in memory", file.data_size_));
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
  return failure(label_, message("it has no tensor named \"{}\"", detail::printable(name, 200)));
}

Status File::write(const std::filesystem::path& path) const {
  return cli::write_file(path, {header_, {data_.get(), data_size_}});
}

}  // namespace ropekit::safetensors
