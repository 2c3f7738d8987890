// The part of the ZIP format that NumPy writes.
#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

#ifdef ROPEKIT_WITH_ZLIB
#include <zlib.h>
#endif

#include "../text.hpp"
#include "numpy.hpp"

namespace ropekit::numpy {
namespace {

constexpr std::size_t local_bytes = 30, central_bytes = 46, end_bytes = 22;
constexpr std::string_view local_mark = "PK\3\4", central_mark = "PK\1\2", end_mark = "PK\5\6";

constexpr Error corrupt{ErrorCode::io, "it is truncated, or not an .npz archive"};

std::size_t field(std::string_view record, std::size_t offset, std::size_t bytes) {
  std::uint32_t value = 0;
  std::memcpy(&value, record.data() + offset, bytes);
  return value;
}

// All from `offset` on; empty unless a whole record with that mark begins there.
std::string_view record_at(std::string_view all, std::size_t offset, std::string_view mark,
                           std::size_t bytes) {
  const std::string_view rest = all.substr(std::min(offset, all.size()));
  return rest.size() >= bytes && rest.starts_with(mark) ? rest : std::string_view{};
}

Status unpack([[maybe_unused]] std::span<char> packed, [[maybe_unused]] std::string& plain) {
#ifdef ROPEKIT_WITH_ZLIB
  z_stream stream{};
  stream.next_in = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_in = static_cast<uInt>(packed.size());
  stream.next_out = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_out = static_cast<uInt>(plain.size());
  const bool is_whole = inflateInit2(&stream, -MAX_WBITS) == Z_OK &&
                        inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
  inflateEnd(&stream);
  return is_whole ? Status{} : corrupt;
#else
  return Error{ErrorCode::unsupported, "it is compressed, and this build lacks zlib; use np.savez"};
#endif
}

std::uint32_t checksum_of(std::span<const char> bytes) {
#ifdef ROPEKIT_WITH_ZLIB
  return static_cast<std::uint32_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
#else
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t i = 0; i < table.size(); ++i) {
    table[i] = i;
    for (int bit = 0; bit < 8; ++bit) table[i] = table[i] >> 1 ^ (table[i] & 1) * 0xedb88320;
  }
  std::uint32_t crc = ~0U;
  for (const char c : bytes) crc = table[(crc ^ static_cast<unsigned char>(c)) & 0xff] ^ crc >> 8;
  return ~crc;
#endif
}

std::string little_endian(std::size_t value, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

}  // namespace

Result<Members> read_npz(std::span<char> archive, Storage& storage) {
  const std::string_view all(archive.data(), archive.size());
  if (all.size() > largest_archive) return too_large;
  const std::string_view end = record_at(all, all.rfind(end_mark), end_mark, end_bytes);
  if (end.empty()) return corrupt;
  Members members;
  std::size_t unpacked = 0;
  for (std::size_t count = field(end, 10, 2), at = field(end, 16, 4); count > 0; --count) {
    const std::string_view entry = record_at(all, at, central_mark, central_bytes);
    if (entry.empty()) return corrupt;
    std::string_view name = entry.substr(central_bytes, field(entry, 28, 2));
    at += central_bytes + name.size() + field(entry, 30, 2) + field(entry, 32, 2);
    const std::size_t method = field(entry, 10, 2);
    const std::size_t packed = field(entry, 20, 4);
    const std::size_t plain = field(entry, 24, 4);
    unpacked += plain;
    if (unpacked > largest_archive) return too_large;

    const std::string_view local = record_at(all, field(entry, 42, 4), local_mark, local_bytes);
    if (local.empty()) return corrupt;
    const std::size_t skipped = local_bytes + field(local, 26, 2) + field(local, 28, 2);
    // Deflate shrinks nothing more than 1032 times.
    const bool is_sound = method == 0 ? plain == packed : method == 8 && plain / 1032 <= packed;
    if (skipped + packed > local.size() || !is_sound) return corrupt;
    std::span<char> file = archive.last(local.size()).subspan(skipped, packed);
    if (method != 0) {
      ROPEKIT_TRY(unpack(file, storage.emplace_back(plain, '\0')));
      file = storage.back();
    }
    if (checksum_of(file) != field(entry, 16, 4)) {
      return cli::bad_file("{} is damaged: its checksum is wrong", cli::printable(name));
    }
    if (name.ends_with(".npy")) name.remove_suffix(4);
    if (!members.emplace(name, file).second) {
      return cli::bad_file("it has {} twice", cli::printable(name));
    }
  }
  return members;
}

Result<std::string> write_npz(const Members& members) {
  std::string archive;
  std::string directory;
  for (const auto& [stem, file] : members) {
    const std::string name = stem + ".npy";
    if (archive.size() + file.size() > largest_archive) return too_large;
    // Version 2.0, UTF-8 names, stored, at midnight on 1 January 1980.
    std::string common("\x14\0\0\x08\0\0\0\0\x21\0", 10);
    common += little_endian(checksum_of(file), 4) + little_endian(file.size(), 4) +
              little_endian(file.size(), 4) + little_endian(name.size(), 4);
    directory.append(central_mark).append("\x14\0", 2).append(common).append(10, '\0');
    directory += little_endian(archive.size(), 4) + name;
    archive.append(local_mark).append(common).append(name).append(file.data(), file.size());
  }
  const std::string count = little_endian(members.size(), 2);
  return archive + directory + std::string(end_mark) + std::string(4, '\0') + count + count +
         little_endian(directory.size(), 4) + little_endian(archive.size(), 4) +
         std::string(2, '\0');
}

}  // namespace ropekit::numpy
