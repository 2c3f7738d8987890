#include <algorithm>
#include <charconv>
#include <cstring>
#include <string_view>

#include "../messages.hpp"
#include "numpy.hpp"

namespace ropekit::numpy {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

struct ElementType {
  std::string_view descr;
  const char* name;
  std::int64_t bytes;
};

// Two raw bytes are how NumPy saves the bfloat16 of ml_dtypes.
constexpr ElementType element_types[] = {
    {"<f2", "F16", 2}, {"<f4", "F32", 4}, {"<f8", "F64", 8}, {"<V2", "BF16", 2}, {"|V2", "BF16", 2},
    {"<i4", "I32", 4}, {"<i8", "I64", 8}, {"<i2", "I16", 2}, {"|i1", "I8", 1},   {"|u1", "U8", 1},
    {"<u2", "U16", 2}, {"<u4", "U32", 4}, {"<u8", "U64", 8}, {"|b1", "BOOL", 1}};

// What follows a key in the header, which is a Python dict. Empty if it has no such key.
std::string_view value_of(std::string_view header, const std::string& key) {
  const std::size_t at = header.find("'" + key + "':");
  if (at == std::string_view::npos) return {};
  header.remove_prefix(at + key.size() + 3);
  return header.substr(std::min(header.find_first_not_of(' '), header.size()));
}

Status read_shape(std::string_view text, std::vector<std::int64_t>& shape) {
  const std::size_t end = text.find(')');
  if (!text.starts_with('(') || end == std::string_view::npos)
    return cli::bad_file("it has no shape");
  for (std::size_t at = 1; (at = text.find_first_not_of(", ", at)) < end;) {
    std::int64_t& size = shape.emplace_back();
    const auto [next, error] = std::from_chars(&text[at], &text[end], size);
    if (error != std::errc{} || size < 0 || shape.size() > 64) {
      return cli::bad_file("its shape is corrupt");
    }
    at = static_cast<std::size_t>(next - text.data());
  }
  return {};
}

// A file up to its data, padded so that the data is aligned.
std::string start_of_file(const safetensors::Tensor& tensor, const ElementType& type) {
  std::string header =
      "{'descr': '" + std::string(type.descr) + "', 'fortran_order': False, 'shape': (";
  for (const std::int64_t size : tensor.shape) header += std::to_string(size) + ",";
  header += ")}";
  header.append(63 - (header.size() + 10) % 64, ' ') += '\n';
  std::string file(magic);
  file += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  return file + header;
}

// The whole file, for a tensor that is in Fortran order.
std::string to_row_major(const safetensors::Tensor& tensor, const ElementType& type) {
  std::string file = start_of_file(tensor, type);
  file.resize(file.size() + tensor.bytes.size());
  const std::span<char> data = std::span(file).last(tensor.bytes.size());
  for (std::int64_t from = 0; from < std::ssize(data); from += type.bytes) {
    std::int64_t to = 0;
    std::int64_t rest = from / type.bytes;
    for (const std::int64_t size : tensor.shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(data.data() + to * type.bytes, tensor.bytes.data() + from,
                static_cast<std::size_t>(type.bytes));
  }
  return file;
}

}  // namespace

Result<safetensors::Tensor> read_npy(std::string& file) {
  const std::string_view bytes = file;
  if (bytes.size() < 12 || !bytes.starts_with(magic) || bytes[6] < 1 || bytes[6] > 3) {
    return cli::bad_file("it is not a .npy file of version 1, 2 or 3");
  }
  const std::size_t start = bytes[6] == 1 ? 10 : 12;
  std::uint32_t length = 0;
  std::memcpy(&length, &bytes[8], start - 8);
  if (length > bytes.size() - start) return cli::bad_file("it is truncated in its header");
  const std::string_view header = bytes.substr(start, length);

  safetensors::Tensor tensor;
  ROPEKIT_TRY(read_shape(value_of(header, "shape"), tensor.shape));
  std::string_view descr = value_of(header, "descr");
  const std::string_view order = value_of(header, "fortran_order");
  if (descr.empty() || !(order.starts_with("True") || order.starts_with("False"))) {
    return cli::bad_file("its header lacks descr or fortran_order");
  }
  descr = descr.substr(1, descr.find('\'', 1) - 1);
  tensor.dtype = cli::printable(descr, 16);
  for (const ElementType& type : element_types) {
    if (descr != type.descr) continue;
    tensor.dtype = type.name;
    tensor.bytes = std::span(file).subspan(start + length);
    const std::optional<std::int64_t> size = safetensors::size_of(tensor.shape, type.bytes);
    if (!size) return cli::bad_file("its shape is corrupt");
    if (*size != std::ssize(tensor.bytes)) {
      return cli::bad_file("it has {} bytes of data, but {} {} needs {}", tensor.bytes.size(),
                           type.name, shape_text(tensor), *size);
    }
    if (order.starts_with("True")) {
      file = to_row_major(tensor, type);
      tensor.bytes = std::span(file).last(tensor.bytes.size());
    }
    break;
  }
  return tensor;
}

bool has_type(const std::string& dtype) {
  return std::any_of(std::begin(element_types), std::end(element_types),
                     [&](const ElementType& type) { return dtype == type.name; });
}

Result<std::string> write_npy(const safetensors::Tensor& tensor) {
  for (const ElementType& type : element_types) {
    if (tensor.dtype != type.name || tensor.shape.size() > 64) continue;
    return start_of_file(tensor, type).append(tensor.bytes.begin(), tensor.bytes.end());
  }
  return cli::bad_file("NumPy's formats cannot hold {} {}", tensor.dtype, shape_text(tensor));
}

}  // namespace ropekit::numpy
