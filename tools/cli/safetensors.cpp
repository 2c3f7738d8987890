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

Tensor read_entry(const Field& entry, std::span<char> data) {
  Tensor tensor;
  const Field dtype = entry["dtype"];
  if (dtype.is_string()) tensor.dtype = dtype.json().get<std::string>();
  std::int64_t bits = bits_of(tensor.dtype);
  if (bits == 0) dtype.refuse("a safetensors type, such as F32");

  const Field shape = entry["shape"];
  for (std::size_t i = 0, rank = shape.list_size(0, 64); i < rank; ++i) {
    tensor.shape.push_back(shape.at(i).integer<std::int64_t>(0, largest));
    if (__builtin_mul_overflow(bits, tensor.shape.back(), &bits)) shape.refuse("of a real size");
  }

  const Field offsets = entry["data_offsets"];
  offsets.list_size(2, 2);
  const auto begin = offsets.at(0).integer<std::int64_t>(0, largest);
  const auto end = offsets.at(1).integer<std::int64_t>(begin, largest);
  if (end > std::ssize(data)) {
    entry.report().fail(ErrorCode::io, message("it is truncated: {} ends at byte {} of the data, "
                                               "which has {}",
                                               entry.path(), end, data.size()));
  }
  if ((end - begin) * 8 != bits) {
    entry.report().fail(ErrorCode::io,
                        message("{} has {} bytes, but {} {} needs {}", entry.path(), end - begin,
                                tensor.dtype, shape_text(tensor), static_cast<double>(bits) / 8));
  }
  if (!entry.report().status()) return {};
  tensor.bytes =
      data.subspan(static_cast<std::size_t>(begin), static_cast<std::size_t>(end - begin));
  return tensor;
}

// Tensors are changed in place, so one that shared bytes with another would spoil it.
void check_apart(const std::map<std::string, Tensor>& tensors, config::Report& report) {
  std::vector<std::pair<const char*, const std::string*>> starts;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.bytes.empty()) starts.emplace_back(tensor.bytes.data(), &name);
  }
  std::sort(starts.begin(), starts.end());
  for (std::size_t i = 1; i < starts.size(); ++i) {
    const auto [start, name] = starts[i - 1];
    if (start + tensors.at(*name).bytes.size() <= starts[i].first) continue;
    return report.fail(ErrorCode::io, message("{} and {} overlap", detail::printable(*name),
                                              detail::printable(*starts[i].second)));
  }
}

Status read_header(std::string header, std::span<char> data,
                   std::map<std::string, Tensor>& tensors) {
  const config::JsonText source{std::move(header), {}};
  config::Document document;
  config::DocumentBuilder builder(source, document);
  config::Reading reading;
  config::Report& report = reading.report;
  if (!config::Json::sax_parse(source.text, &builder)) {
    report.fail(ErrorCode::io, "its header has " + builder.fault());
  }
  if (!document.root.is_object()) report.fail(ErrorCode::io, "its header is not a JSON object");
  if (!document.repeated.empty()) report.fail(ErrorCode::io, "its header gives a key twice");
  for (const auto& member : document.root.items()) {
    ROPEKIT_TRY(report.status());
    if (member.key() == "__metadata__") continue;
    const Field entry(&member.value(), detail::printable(member.key()), reading);
    tensors.emplace(member.key(), read_entry(entry, data));
  }
  check_apart(tensors, report);
  return report.status();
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

Result<File> File::read(const std::filesystem::path& path) {
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(path, error);
  if (error) return failure(path.string(), "cannot read it: " + error.message());
  std::ifstream in(path, std::ios::binary);
  if (!in) return failure(path.string(), "cannot open it");
  return read(in, size, path.string());
}

Result<File> File::read(std::istream& in, std::uint64_t size, const std::string& label) {
  File file;
  file.label_ = label;
  file.header_.resize(length_bytes);
  if (size < length_bytes || !in.read(file.header_.data(), length_bytes)) {
    return failure(label, message("it has {} bytes, too few for a safetensors file", size));
  }
  std::uint64_t length = 0;
  std::memcpy(&length, file.header_.data(), length_bytes);
  if (length > size - length_bytes) {
    return failure(label,
                   "it is truncated, or not a safetensors file: its header would end past it");
  }
  if (length > config::max_json_bytes) {
    return failure(label, "its header is over the limit of 16 MiB");
  }

  file.header_.resize(length_bytes + length);
  file.data_size_ = size - file.header_.size();
  file.data_.reset(new (std::nothrow) char[file.data_size_]);
  if (!file.data_) return failure(label, message("its {} bytes do not fit in memory", size));
  in.read(file.header_.data() + length_bytes, static_cast<std::streamsize>(length));
  const Status parsed = read_header(file.header_.substr(length_bytes),
                                    {file.data_.get(), file.data_size_}, file.tensors_);
  if (!parsed) return failure(label, parsed.error().message);
  if (!in.read(file.data_.get(), static_cast<std::streamsize>(file.data_size_))) {
    return failure(label, "cannot read all of it");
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
