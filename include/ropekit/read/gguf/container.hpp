// The GGUF container: the keys, tensor names and RoPE tensors of a model in one file or in several
// parts. No weight is read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <istream>
#include <map>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "ropekit/read/build.hpp"
#include "ropekit/read/files.hpp"
#include "ropekit/read/model.hpp"

namespace ropekit::detail::gguf {

// Reads little-endian fields, and never past the file's end. After the first fault, every read
// gives zeros.
class ByteReader {
 public:
  ByteReader(std::istream& in, std::uint64_t size) : in_(in), size_(size) {}

  const Status& status() const { return report_.status(); }
  void fail(const std::string& text) { report_.fail(ErrorCode::io, text); }
  std::uint64_t offset() const { return offset_; }

  // Names what is being read, for the message if the file ends there.
  void now_reading(const std::string& what) { what_ = what; }

  bool has(std::uint64_t bytes) {
    if (bytes > size_ - offset_) {
      fail(message("it is truncated or corrupt: {} would end past its {} bytes", what_, size_));
    }
    return static_cast<bool>(status());
  }

  std::uint64_t integer(std::size_t bytes) {
    char buffer[8]{};
    read(buffer, bytes);
    std::uint64_t value = 0;
    while (bytes-- > 0) value = value << 8 | static_cast<unsigned char>(buffer[bytes]);
    return value;
  }

  // Reads how many items follow, and checks that the file has room for `least_bytes` of each.
  std::uint64_t count(const char* items, std::uint64_t limit, std::uint64_t least_bytes) {
    const std::uint64_t value = integer(8);
    if (value > limit) {
      fail(message("it is corrupt: {} has {} {}; the limit is {}", what_, std::to_string(value),
                   items, limit));
    }
    return has(value * least_bytes) ? value : 0;
  }

  // Reads a string of at most `limit` bytes, and returns the first `kept` of them.
  std::string string(std::uint64_t limit, std::size_t kept) {
    const std::uint64_t length = count("bytes in one string", limit, 1);
    std::string text(static_cast<std::size_t>(min<std::uint64_t>(length, kept)), '\0');
    read(text.data(), text.size());
    skip(length - text.size());
    return text;
  }

  void skip(std::uint64_t bytes) {
    char ignored[512];  // a seek would drop the stream's buffer at each token of a vocabulary
    if (bytes <= sizeof ignored) return read(ignored, static_cast<std::size_t>(bytes));
    if (has(bytes)) seek(offset_ + bytes);
  }

  // The offset must lie within the file.
  void seek(std::uint64_t offset) {
    offset_ = offset;
    in_.seekg(static_cast<std::streamoff>(offset));
  }

 private:
  void read(char* target, std::size_t bytes) {
    if (!has(bytes)) return;
    if (!in_.read(target, static_cast<std::streamsize>(bytes))) fail("cannot read " + what_);
    offset_ += bytes;
  }

  std::istream& in_;
  std::uint64_t size_;
  std::uint64_t offset_ = 0;
  std::string what_ = "the header";
  Report report_;
};

inline constexpr std::uint64_t max_keys = 1 << 14;
inline constexpr std::uint64_t max_tensor_count = 1 << 20;
inline constexpr std::uint64_t max_strings = 1 << 24;       // in all arrays together
inline constexpr std::uint64_t max_layer_values = 1 << 20;  // in all arrays together
inline constexpr std::uint64_t max_value_bytes = 1 << 30;
inline constexpr std::uint64_t max_name_bytes = 65535;

struct ValueType {
  const char* name;
  std::size_t bytes;
};

// A type's number in the file is its index here.
inline constexpr ValueType value_types[] = {
    {"uint8", 1},  {"int8", 1},    {"uint16", 2}, {"int16", 2},  {"uint32", 4},
    {"int32", 4},  {"float32", 4}, {"bool", 1},   {"string", 8}, {"array", 12},
    {"uint64", 8}, {"int64", 8},   {"float64", 8}};

struct File {
  GgufMetadata metadata{};
  std::map<std::string, std::string> types{};  // each key's, as llama.cpp converts none
};

class FileParser {
 public:
  FileParser(std::istream& in, std::uint64_t size) : in_(in, size) {}

  Result<File> parse() && {
    read_version();
    const std::uint64_t tensors = in_.count("tensors", max_tensor_count, 24);
    const std::uint64_t keys = in_.count("keys", max_keys, 13);
    for (std::uint64_t i = 0; i < keys && in_.status(); ++i) read_key(i);
    for (std::uint64_t i = 0; i < tensors && in_.status(); ++i) read_tensor_entry(i);
    read_rope_tensors();
    ROPEKIT_TRY(in_.status());
    return std::move(file_);
  }

 private:
  struct Tensor {
    std::string name;
    std::uint64_t offset, count;
  };

  void read_version() {
    if (const std::uint64_t magic = in_.integer(4); magic != 0x46554747) {  // "GGUF"
      in_.fail(magic == 0x73726576                                          // "vers"
                   ? "it is a Git LFS pointer, not GGUF; fetch the file with `git lfs pull`"
                   : "it does not begin with GGUF");
    }
    const std::uint64_t version = in_.integer(4);
    if (version != 0 && version % 0x10000 == 0) in_.fail("it is big-endian, which is not read");
    if (version != 2 && version != 3) {
      in_.fail(message("it has GGUF version {}; versions 2 and 3 are read", version));
    }
  }

  ValueType read_type(const std::string& key) {
    const std::uint64_t number = in_.integer(4);
    if (number < std::size(value_types)) return value_types[number];
    in_.fail(message("it is corrupt: {} has type {}, which GGUF lacks", printable(key), number));
    return value_types[0];
  }

  double read_number(const ValueType& type) {
    const std::uint64_t bits = in_.integer(type.bytes);
    const std::string_view name = type.name;
    if (name == "float32") return as<float>(static_cast<std::uint32_t>(bits));
    if (name == "float64") return as<double>(bits);
    if (!name.starts_with("int")) return static_cast<double>(bits);
    const std::size_t unused = 64 - 8 * type.bytes;
    return static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused);
  }

  void read_key(std::uint64_t index) {
    in_.now_reading(message("key {}", index));
    const std::string key = in_.string(max_name_bytes, 512);
    if (key.empty()) in_.fail(message("it is corrupt: key {} has no name", index));
    in_.now_reading(printable(key));
    const ValueType type = read_type(key);
    const std::string_view name = type.name;
    if (!file_.types.emplace(key, name).second) in_.fail(printable(key) + " is given twice");
    if (name == "array") return read_array(key);
    if (name == "string") {
      file_.metadata.strings[key] = in_.string(max_value_bytes, 256);
    } else {
      file_.metadata.numbers[key] = read_number(type);
    }
  }

  void read_array(const std::string& key) {
    const ValueType type = read_type(key);
    const std::string_view name = type.name;
    if (name == "array") return in_.fail(printable(key) + " is an array of arrays");
    if (name == "string") {
      std::uint64_t count = in_.count("strings", strings_left_, type.bytes);
      for (strings_left_ -= count; count > 0 && in_.status(); --count) {
        in_.string(max_value_bytes, 0);
      }
    } else if (has_word(key, "rope mrope attention forward")) {
      std::uint64_t count = in_.count("values", layer_values_left_, type.bytes);
      std::vector<double>& values = file_.metadata.arrays[key];
      for (layer_values_left_ -= count; count > 0; --count) values.push_back(read_number(type));
    } else {
      in_.skip(in_.count("values", max_value_bytes, type.bytes) * type.bytes);
    }
  }

  void read_tensor_entry(std::uint64_t index) {
    in_.now_reading(message("the entry of tensor {}", index));
    const std::string name = in_.string(max_name_bytes, 128);
    const std::uint64_t rank = in_.integer(4);
    std::int64_t count = 1;
    bool is_sound = rank <= 4 && !name.empty();
    for (std::uint64_t i = 0; is_sound && i < rank; ++i) {
      const auto side = static_cast<std::int64_t>(in_.integer(8));
      is_sound = side >= 0 && !product_overflows(count, side, count) && count >> 56 == 0;
    }
    const std::uint64_t type = in_.integer(4);
    const Tensor tensor{name, in_.integer(8), static_cast<std::uint64_t>(count)};
    if (!is_sound || tensor.offset >> 60 != 0) {
      return in_.fail(message("it is corrupt: tensor {} has no name, size or place", index));
    }
    // Types 0 and 1 are F32 and F16. A quantised one has at least a bit for each element.
    const std::uint64_t bits = type == 0 ? 32 : type == 1 ? 16 : 1;
    least_data_bytes_ = max(least_data_bytes_, tensor.offset + tensor.count * bits / 8);
    file_.metadata.tensor_names.insert(name);
    if (!name.starts_with("rope_")) return;
    if (type != 0 || count > max_head_dim || rope_tensors_.size() == 16) {
      return in_.fail(message("{} must be float32, with at most {} values, and one of at most 16",
                              printable(name), max_head_dim));
    }
    rope_tensors_.push_back(tensor);
  }

  void read_rope_tensors() {
    const auto given = file_.metadata.numbers.find("general.alignment");
    const double value = given == file_.metadata.numbers.end() ? 32 : given->second;
    const auto alignment = is_within(value, 1, 0x1p31) ? static_cast<std::uint64_t>(value) : 0;
    if (alignment == 0 || (alignment & (alignment - 1)) != 0) {
      return in_.fail(message("general.alignment is {}; it must be a power of two", value));
    }
    const std::uint64_t data = (in_.offset() + alignment - 1) / alignment * alignment;
    in_.now_reading("the data of its tensors");
    if (least_data_bytes_ > 0 && !in_.has(data - in_.offset() + least_data_bytes_)) return;
    for (const Tensor& tensor : rope_tensors_) {
      const auto [entry, is_new] = file_.metadata.tensors.try_emplace(tensor.name);
      if (!is_new) return in_.fail(printable(tensor.name) + " is given twice");
      if (tensor.count > 0) in_.seek(data + tensor.offset);
      for (std::uint64_t i = 0; i < tensor.count; ++i) {
        entry->second.push_back(as<float>(static_cast<std::uint32_t>(in_.integer(4))));
      }
    }
  }

  ByteReader in_;
  File file_;
  std::vector<Tensor> rope_tensors_;
  std::uint64_t least_data_bytes_ = 0;
  std::uint64_t strings_left_ = max_strings;
  std::uint64_t layer_values_left_ = max_layer_values;
};

inline Result<File> read_part(const std::filesystem::path& path) {
  std::ifstream in;
  ROPEKIT_TRY(open_file(path, in));
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return make_error(ErrorCode::io, "GGUF must be read from a file, not from a pipe");
  return FileParser(in, size).parse();
}

// Gives 0 if the key is absent, and -1 if it is out of range.
inline int split_number(const File& file, const char* key) {
  const auto found = file.metadata.numbers.find(key);
  if (found == file.metadata.numbers.end()) return 0;
  return is_within(found->second, 0, 65535) ? static_cast<int>(found->second) : -1;
}

// "-00001-of-00003.gguf" for part 0 of 3.
inline std::string part_suffix(int part, int count) {
  const auto five_digits = [](int number) { return std::to_string(100000 + number).substr(1); };
  return message("-{}-of-{}.gguf", five_digits(part + 1), five_digits(count));
}

inline Status add_tensors_of_part(const std::filesystem::path& path, int number, File& model) {
  const Result<File> part = read_part(path);
  ROPEKIT_TRY(part);
  if (split_number(*part, "split.no") != number) {
    return make_error(ErrorCode::io, "its split.no is not {}", number);
  }
  const auto& names = part->metadata.tensor_names;
  model.metadata.tensor_names.insert(names.begin(), names.end());
  for (const auto& tensor : part->metadata.tensors) {
    if (model.metadata.tensors.insert(tensor).second) continue;
    return make_error(ErrorCode::io, "it repeats a RoPE tensor of an earlier part");
  }
  return {};
}

// The first part has the keys, but any part may have a RoPE tensor.
inline Result<File> read_all_parts(const std::filesystem::path& path) {
  Result<File> first = read_part(path);
  ROPEKIT_TRY(first);
  File model = *std::move(first);
  const int count = split_number(model, "split.count");
  if (count < 0) return make_error(ErrorCode::io, "split.count must be from 0 to 65535");
  if (count <= 1) return model;
  const std::string suffix = part_suffix(0, count);
  if (split_number(model, "split.no") != 0 || !utf8_of(path).ends_with(suffix)) {
    return make_error(ErrorCode::io, "it is one of {} parts; give the first, named NAME{}", count,
                      suffix.c_str());
  }
  const auto stem = path.native().substr(0, path.native().size() - suffix.size());
  for (int number = 1; number < count; ++number) {
    const std::filesystem::path name = std::filesystem::path(stem) += part_suffix(number, count);
    if (const Status added = add_tensors_of_part(name, number, model); !added) {
      return labelled(added.error(), "its part " + utf8_of(name.filename()));
    }
  }
  return model;
}

}  // namespace ropekit::detail::gguf
