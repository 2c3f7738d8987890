// The part of the ZIP format that NumPy writes.
#include <algorithm>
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
// ZIP64's two records, which stand before the end where 16 bits cannot count the members.
constexpr std::size_t wide_end_bytes = 56, locator_bytes = 20, most_narrow = 0xffff;
constexpr std::string_view wide_end_mark = "PK\6\6", locator_mark = "PK\6\7";

constexpr Error corrupt{ErrorCode::io, "it is truncated, or not an .npz archive"};

std::size_t field(std::string_view record, std::size_t offset, std::size_t bytes) {
  std::uint64_t value = 0;
  std::memcpy(&value, record.data() + offset, bytes);
  return static_cast<std::size_t>(value);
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

std::string little_endian(std::uint64_t value, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

// `end` is the last record of `all`.
std::size_t count_members(std::string_view all, std::string_view end) {
  const std::size_t before = all.size() - end.size();
  const std::string_view locator =
      record_at(all, before - std::min(before, locator_bytes), locator_mark, locator_bytes);
  const std::string_view wide_end =
      locator.empty() ? locator
                      : record_at(all, field(locator, 8, 8), wide_end_mark, wide_end_bytes);
  return wide_end.empty() ? field(end, 10, 2) : field(wide_end, 32, 8);
}

std::string wide_end_of(std::size_t count, std::size_t directory_bytes, std::size_t directory_at) {
  // It is of version 4.5, and on one disk.
  return std::string(wide_end_mark) + little_endian(wide_end_bytes - 12, 8) + little_endian(45, 2) +
         little_endian(45, 2) + std::string(8, '\0') + little_endian(count, 8) +
         little_endian(count, 8) + little_endian(directory_bytes, 8) +
         little_endian(directory_at, 8) + std::string(locator_mark) + little_endian(0, 4) +
         little_endian(directory_at + directory_bytes, 8) + little_endian(1, 4);
}

}  // namespace

Result<Archive> read_npz(std::span<char> archive, Storage& storage) {
  const std::string_view all(archive.data(), archive.size());
  if (all.size() > largest_archive) return too_large;
  const std::string_view end = record_at(all, all.rfind(end_mark), end_mark, end_bytes);
  if (end.empty()) return corrupt;
  Members members;
  std::size_t unpacked = 0;
  std::size_t at = field(end, 16, 4);
  for (std::size_t count = count_members(all, end); count > 0; --count) {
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
  // No member may be left out.
  if (at != field(end, 16, 4) + field(end, 12, 4)) return corrupt;
  return Archive{std::move(members), std::string(end.substr(end_bytes, field(end, 20, 2)))};
}

Result<std::string> write_npz(const Archive& contents) {
  const auto& [members, comment] = contents;
  if (comment.size() > most_narrow) return cli::bad_file("an .npz holds under 64 KiB of metadata");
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
  const std::string wide_end = members.size() < most_narrow
                                   ? ""
                                   : wide_end_of(members.size(), directory.size(), archive.size());
  const std::string count = little_endian(std::min(members.size(), most_narrow), 2);
  return archive + directory + wide_end + std::string(end_mark) + std::string(4, '\0') + count +
         count + little_endian(directory.size(), 4) + little_endian(archive.size(), 4) +
         little_endian(comment.size(), 2) + comment;
}

}  // namespace ropekit::numpy
