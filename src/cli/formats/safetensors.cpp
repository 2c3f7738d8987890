#include "safetensors.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <new>
#include <utility>

#include "../messages.hpp"
#include "ropekit/read/files.hpp"
#include "ropekit/read/json/document.hpp"
#include "write_file.hpp"

namespace ropekit::safetensors {
namespace {

static_assert(std::endian::native == std::endian::little);

using cli::bad_file;
using cli::is_one_of;
using cli::labelled;
using cli::printable_name;
using Json = nlohmann::json;

constexpr std::size_t length_bytes = 8;

// Where a tensor lies in the data, in bytes.
struct Extent {
  std::int64_t begin, end;
  std::string name;
};

// The bits of one element, or 0 for an unknown type.
int bits_of(const std::string& dtype) {
  if (is_one_of(dtype, {"I64", "U64", "F64", "C64"})) return 64;
  if (is_one_of(dtype, {"I32", "U32", "F32"})) return 32;
  if (is_one_of(dtype, {"I16", "U16", "F16", "BF16"})) return 16;
  if (is_one_of(dtype, {"BOOL", "U8", "I8", "F8_E5M2", "F8_E4M3", "F8_E8M0", "F8_E4M3FNUZ",
                        "F8_E5M2FNUZ"})) {
    return 8;
  }
  if (is_one_of(dtype, {"F6_E2M3", "F6_E3M2"})) return 6;
  return dtype == "F4" ? 4 : 0;
}

// `place` is the path of the value, which is null if it is missing.
Error refusal(const std::string& place, const Json& value, const char* allowed) {
  return bad_file("{} is {}; it must be {}", printable_name(place),
                  value.is_null() ? "missing" : cli::printable(value.dump()), allowed);
}

const Json& member_of(const Json& entry, const char* key) {
  static const Json missing;
  return entry.contains(key) ? entry[key] : missing;
}

// The format takes neither "1" nor 1.0 for 1.
Status read_counts(const std::string& place, const Json& list, std::vector<std::int64_t>& counts) {
  if (!list.is_array() || list.size() > 64) {
    return refusal(place, list, "a list of up to 64 numbers");
  }
  for (const Json& count : list) {
    if (!count.is_number_unsigned() || count.get<std::uint64_t>() >> 53 != 0) {
      return refusal(fmt::format("{}[{}]", place, counts.size()), count,
                     "a whole number below 2^53, in plain digits");
    }
    counts.push_back(count.get<std::int64_t>());
  }
  return {};
}

Result<Extent> read_entry(const std::string& name, const Json& entry, Tensor& tensor) {
  const Json& dtype = member_of(entry, "dtype");
  if (dtype.is_string()) tensor.dtype = dtype.get<std::string>();
  const int bits = bits_of(tensor.dtype);
  if (bits == 0) return refusal(name + ".dtype", dtype, "a safetensors type, such as F32");

  ROPEKIT_TRY(read_counts(name + ".shape", member_of(entry, "shape"), tensor.shape));
  const std::optional<std::int64_t> all_bits = size_of(tensor.shape, bits);
  if (!all_bits) return refusal(name + ".shape", tensor.shape, "of a real size");

  std::vector<std::int64_t> offsets;
  const std::string place = name + ".data_offsets";
  ROPEKIT_TRY(read_counts(place, member_of(entry, "data_offsets"), offsets));
  if (offsets.size() != 2) return refusal(place, offsets, "a list of 2 numbers");
  if (offsets[1] < offsets[0]) return refusal(place + "[1]", offsets[1], "at least the first");
  if ((offsets[1] - offsets[0]) * 8 != *all_bits) {
    return bad_file("{} has {} bytes, but {} {} needs {:.12g}", printable_name(name),
                    offsets[1] - offsets[0], tensor.dtype, shape_text(tensor),
                    static_cast<double>(*all_bits) / 8);
  }
  return Extent{offsets[0], offsets[1], name};
}

Status read_metadata(const Json& metadata, std::map<std::string, std::string>& strings) {
  if (metadata.is_null()) return {};
  if (!metadata.is_object()) return bad_file("__metadata__ must be an object of strings");
  for (const auto& member : metadata.items()) {
    if (!member.value().is_string()) {
      return refusal("__metadata__." + member.key(), member.value(), "a string");
    }
    strings[member.key()] = member.value().get<std::string>();
  }
  return {};
}

// The format wants every byte of the data in exactly one tensor.
Status check_tiling(const std::vector<Extent>& sorted) {
  const Extent start{0, 0, ""};
  const Extent* last = &start;
  for (const Extent& next : sorted) {
    if (next.begin < last->end) {
      return bad_file("{} and {} overlap", printable_name(last->name), printable_name(next.name));
    }
    if (next.begin > last->end) {
      return bad_file("no tensor holds the {} bytes before {}", next.begin - last->end,
                      printable_name(next.name));
    }
    last = &next;
  }
  return {};
}

// Fills in all of the tensors but their bytes, and returns their extents in order.
Result<std::vector<Extent>> read_header(std::string_view text,
                                        std::map<std::string, Tensor>& tensors,
                                        std::map<std::string, std::string>& metadata) {
  if (!text.starts_with('{')) return bad_file("its header is not a JSON object");
  // The parser would take a NUL for the end.
  if (text.find('\0') != std::string_view::npos) return bad_file("its header has a NUL");
  detail::config::Document document;
  detail::config::DocumentBuilder builder(document);
  if (!Json::sax_parse(text, &builder)) {
    return bad_file("its header has invalid JSON: {}", builder.fault());
  }
  if (!document.replaced.empty()) return bad_file("its header gives a key twice");

  std::vector<Extent> extents;
  for (const auto& member : document.root.items()) {
    if (member.key() == "__metadata__") {
      ROPEKIT_TRY(read_metadata(member.value(), metadata));
      continue;
    }
    const Result<Extent> extent = read_entry(member.key(), member.value(), tensors[member.key()]);
    ROPEKIT_TRY(extent);
    extents.push_back(*extent);
  }
  std::sort(extents.begin(), extents.end(), [](const Extent& a, const Extent& b) {
    return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
  });
  ROPEKIT_TRY(check_tiling(extents));
  return extents;
}

// The header for the tensors one after another. It is padded so that the data is aligned.
std::string header_of(const std::map<std::string, Tensor>& tensors,
                      const std::map<std::string, std::string>& metadata) {
  Json entries;
  entries["__metadata__"] = metadata;
  std::size_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    entries[name] = {{"dtype", tensor.dtype},
                     {"shape", tensor.shape},
                     {"data_offsets", {end, end + tensor.bytes.size()}}};
    end += tensor.bytes.size();
  }
  std::string header = entries.dump(-1, ' ', false, Json::error_handler_t::replace);
  header.resize((header.size() + 7) / 8 * 8, ' ');
  return header;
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
  return fmt::format("[{}]", fmt::join(tensor.shape, ", "));
}

Result<const Tensor&> find_tensor(const std::map<std::string, Tensor>& tensors,
                                  const std::string& name, const std::string& label) {
  if (const auto found = tensors.find(name); found != tensors.end()) return found->second;
  std::string names;
  for (const auto& entry : tensors) {
    if (names.size() > 200) {
      names += ", ...";
      break;
    }
    names += (names.empty() ? "; it has " : ", ") + printable_name(entry.first);
  }
  return labelled(bad_file("it has no tensor named \"{}\"{}", printable_name(name), names), label);
}

Status write(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors,
             const std::map<std::string, std::string>& metadata) {
  if (tensors.contains("__metadata__")) {
    return labelled(bad_file("safetensors cannot hold a tensor named __metadata__"), path.string());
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

Result<File> File::read(const std::filesystem::path& path) {
  std::ifstream in;
  File file;
  file.label_ = path.string();
  Status status = detail::open_file(path, in);
  if (status) status = file.read_from(in, size_on_disk(path));
  if (!status) return labelled(status.error(), file.label_);
  return file;
}

Status File::read_from(std::istream& in, std::uint64_t size, const std::string& start,
                       Reading reading) {
  const auto read_all = [&](char* target, std::uint64_t count) {
    return static_cast<bool>(in.read(target, static_cast<std::streamsize>(count)));
  };
  header_ = start;
  header_.resize(length_bytes);
  if (!read_all(header_.data() + start.size(), length_bytes - start.size())) {
    return bad_file("it has {} bytes, too few for a safetensors file",
                    std::ssize(start) + in.gcount());
  }
  std::uint64_t length = 0;
  std::memcpy(&length, header_.data(), length_bytes);
  const Error cut_header =
      bad_file("it is truncated, or not a safetensors file: its header would end past it");
  if (length > size - length_bytes) return cut_header;
  if (length > max_header_bytes) {
    return bad_file("its header has {} bytes, over the limit of {} MiB", length,
                    max_header_bytes >> 20);
  }
  header_.resize(length_bytes + length);
  if (!read_all(header_.data() + length_bytes, length)) return cut_header;
  const auto extents =
      read_header(std::string_view(header_).substr(length_bytes), tensors_, metadata_);
  ROPEKIT_TRY(extents);
  if (reading == Reading::without_weights) return {};

  data_size_ = extents->empty() ? 0 : static_cast<std::size_t>(extents->back().end);
  const Error cut_data = bad_file("it is truncated: its tensors need {} bytes", data_size_);
  if (data_size_ > size - header_.size()) return cut_data;
  data_.reset(new (std::nothrow) char[data_size_]);
  if (!data_) return bad_file("its {} bytes do not fit in memory", data_size_);
  if (!read_all(data_.get(), data_size_)) return cut_data;
  if (in.peek() != std::istream::traits_type::eof()) {
    return bad_file("it has bytes after its last tensor");
  }
  for (const auto& [begin, end, name] : *extents) {
    tensors_[name].bytes = {data_.get() + begin, data_.get() + end};
  }
  return {};
}

Status File::write(const std::filesystem::path& path) const {
  return cli::write_file(path, {header_, {data_.get(), data_size_}});
}

}  // namespace ropekit::safetensors
