#include "safetensors_header.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "../text.hpp"

namespace ropekit::safetensors {
namespace {

using cli::bad_file;
using cli::printable;
using Json = nlohmann::json;

// Finds what nlohmann's own parser lets pass, before that builds a tree.
class SyntaxCheck : public nlohmann::json_sax<Json> {
 public:
  std::string fault;

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(std::size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }

  bool start_object(std::size_t /*size*/) override {
    open_keys_.emplace_back();
    return open_keys_.size() <= 64 || fail("is nested deeper than the limit of 64 levels");
  }
  bool end_object() override {
    open_keys_.pop_back();
    return true;
  }
  bool key(string_t& name) override {
    return open_keys_.back().insert(name).second || fail("gives a key twice");
  }
  bool parse_error(std::size_t end, const string_t& /*token*/,
                   const Json::exception& /*error*/) override {
    return fail(cli::message("has invalid JSON at byte {}", end));
  }

 private:
  bool fail(std::string text) {
    fault = std::move(text);
    return false;
  }

  std::vector<std::set<std::string>> open_keys_;
};

// 0 if the name is not known.
int bits_of(const std::string& dtype) {
  constexpr std::pair<int, const char*> sizes[] = {
      {32, "I32 U32 F32"},     {16, "I16 U16 F16 BF16"},
      {64, "I64 U64 F64 C64"}, {8, "BOOL U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ"},
      {6, "F6_E2M3 F6_E3M2"},  {4, "F4"}};
  for (const auto& [bits, names] : sizes) {
    if (cli::is_among(dtype, names)) return bits;
  }
  return 0;
}

// `place` is where the value stands, or would; it is null if it is missing.
Error refusal(const std::string& place, const Json& value, const char* allowed) {
  return bad_file("{} is {}; it must be {}", printable(place, 160),
                  value.is_null() ? "missing" : printable(value.dump()), allowed);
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
      return refusal(cli::message("{}[{}]", place, counts.size()), count,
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
    return bad_file("{} has {} bytes, but {} {} needs {}", printable(name), offsets[1] - offsets[0],
                    tensor.dtype, shape_text(tensor), static_cast<double>(*all_bits) / 8);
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
      return bad_file("{} and {} overlap", printable(last->name), printable(next.name));
    }
    if (next.begin > last->end) {
      return bad_file("no tensor holds the {} bytes before {}", next.begin - last->end,
                      printable(next.name));
    }
    last = &next;
  }
  return {};
}

}  // namespace

Result<std::vector<Extent>> read_header(std::string_view text,
                                        std::map<std::string, Tensor>& tensors,
                                        std::map<std::string, std::string>& metadata) {
  if (!text.starts_with('{')) return bad_file("its header is not a JSON object");
  // The parser would take a NUL for the end.
  if (text.find('\0') != std::string_view::npos) return bad_file("its header has a NUL");
  SyntaxCheck syntax;
  if (!Json::sax_parse(text, &syntax)) return bad_file("its header {}", syntax.fault);

  const Json root = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  std::vector<Extent> extents;
  for (const auto& member : root.items()) {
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

}  // namespace ropekit::safetensors
