// An .npz is a ZIP archive of .npy files, which minizip reads and writes.
#include <unzip.h>
#include <zip.h>

#include <algorithm>
#include <memory>
#include <string_view>
#include <utility>

#include "../messages.hpp"
#include "numpy.hpp"

namespace ropekit::numpy {
namespace {

constexpr Error corrupt{ErrorCode::io, "it is truncated, or not an .npz archive"};
// ZIP counts the bytes of a name or a comment in 16 bits.
constexpr std::size_t longest_text = 65'000;

// minizip seeks, which a pipe cannot, so it works on a file in memory.
struct MemoryFile {
  std::string bytes{};
  std::size_t offset = 0;

  static MemoryFile& at(void* address) { return *static_cast<MemoryFile*>(address); }

  zlib_filefunc64_def callbacks() {
    return {
        .zopen64_file = [](void* self, const void* /*name*/, int /*mode*/) { return self; },
        .zread_file = [](void* self, void* /*stream*/, void* to, uLong size) -> uLong {
          MemoryFile& file = at(self);
          const std::size_t count = file.bytes.copy(static_cast<char*>(to), size, file.offset);
          file.offset += count;
          return count;
        },
        .zwrite_file = [](void* self, void* /*stream*/, const void* from, uLong size) -> uLong {
          MemoryFile& file = at(self);
          file.bytes.replace(file.offset, size, static_cast<const char*>(from), size);
          file.offset += size;
          return size;
        },
        .ztell64_file = [](void* self, void* /*stream*/) -> ZPOS64_T { return at(self).offset; },
        .zseek64_file = [](void* self, void* /*stream*/, ZPOS64_T to, int origin) -> long {
          MemoryFile& file = at(self);
          if (origin == ZLIB_FILEFUNC_SEEK_CUR) to += file.offset;
          if (origin == ZLIB_FILEFUNC_SEEK_END) to += file.bytes.size();
          if (to > file.bytes.size()) return -1;
          file.offset = to;
          return 0;
        },
        .zclose_file = [](void* /*self*/, void* /*stream*/) { return 0; },
        .zerror_file = [](void* /*self*/, void* /*stream*/) { return 0; },
        .opaque = this};
  }
};

// Adds the member at which `zip` stands. `room` is how many more bytes may be unpacked.
Status read_member(unzFile zip, const unz_file_info64& entry, std::size_t& room, Archive& archive) {
  std::string name(entry.size_filename, '\0');
  if (unzGetCurrentFileInfo64(zip, nullptr, name.data(), name.size() + 1, nullptr, 0, nullptr, 0) !=
          UNZ_OK ||
      unzOpenCurrentFile(zip) != UNZ_OK) {
    return corrupt;
  }
  if (entry.uncompressed_size > room) return too_large;
  room -= entry.uncompressed_size;
  std::string bytes(entry.uncompressed_size, '\0');
  if (!bytes.empty() &&
      unzReadCurrentFile(zip, bytes.data(), static_cast<unsigned>(bytes.size())) !=
          std::ssize(bytes)) {
    return corrupt;
  }
  if (unzCloseCurrentFile(zip) != UNZ_OK) {
    return cli::bad_file("{} is damaged: its checksum is wrong", cli::printable_name(name));
  }
  if (name.ends_with(".npy")) name.resize(name.size() - 4);
  if (!archive.members.emplace(name, std::move(bytes)).second) {
    return cli::bad_file("it has {} twice", cli::printable_name(name));
  }
  return {};
}

// minizip gives no comment for a ZIP64 archive. It follows the last record, which has 22 bytes.
std::string comment_of(std::string_view archive) {
  const std::size_t record = archive.rfind("PK\5\6");
  if (record == std::string_view::npos || archive.size() - record < 22) return "";
  return std::string(archive.substr(record + 22, longest_text));
}

}  // namespace

Result<Archive> read_npz(std::string bytes) {
  if (bytes.size() > largest_archive) return too_large;
  if (bytes.starts_with("PK\5\6")) return cli::bad_file("it is an .npz without arrays");
  MemoryFile file{std::move(bytes)};
  zlib_filefunc64_def callbacks = file.callbacks();
  const std::unique_ptr<void, decltype(&unzClose)> zip(unzOpen2_64("", &callbacks), unzClose);
  if (!zip) return corrupt;

  Archive archive{.comment = comment_of(file.bytes)};
  std::size_t room = largest_archive;
  std::size_t next_entry = 0;
  for (int status = unzGoToFirstFile(zip.get()); status == UNZ_OK;
       status = unzGoToNextFile(zip.get())) {
    unz_file_info64 entry{};
    unzGetCurrentFileInfo64(zip.get(), &entry, nullptr, 0, nullptr, 0, nullptr, 0);
    // Deflate shrinks nothing more than 1032 times, so a small file cannot ask for much memory.
    if (entry.uncompressed_size / 1032 > file.bytes.size()) return corrupt;
    ROPEKIT_TRY(read_member(zip.get(), entry, room, archive));
    next_entry = static_cast<std::size_t>(unzGetOffset64(zip.get())) + 46 + entry.size_filename +
                 entry.size_file_extra + entry.size_file_comment;
  }
  // minizip trusts the count of members, and past 65,534 it cannot tell their end from damage. No
  // member is left out if a closing record follows the last entry, whose fixed part has 46 bytes.
  const std::string next_mark = file.bytes.substr(std::min(next_entry, file.bytes.size()), 4);
  if (next_mark != "PK\5\6" && next_mark != "PK\6\6") return corrupt;
  return archive;
}

Result<std::string> write_npz(const Archive& archive) {
  if (archive.comment.size() > longest_text) {
    return cli::bad_file("an .npz holds at most {} bytes of metadata", longest_text);
  }
  std::size_t size = archive.comment.size() + 128;
  for (const auto& [name, bytes] : archive.members) {
    if (name.size() > longest_text || name.find('\0') != std::string::npos) {
      return cli::bad_file("an .npz cannot hold an array named {}", cli::printable_name(name));
    }
    size += bytes.size() + 2 * name.size() + 128;  // Each member has two headers with its name.
  }
  if (size > largest_archive) return too_large;

  MemoryFile file;
  file.bytes.reserve(size);
  zlib_filefunc64_def callbacks = file.callbacks();
  zipFile zip = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &callbacks);
  // A fixed date gives the same arrays the same bytes.
  zip_fileinfo dated{};
  dated.tmz_date.tm_year = 1980;
  dated.tmz_date.tm_mday = 1;
  constexpr int zip_version = 20;
  constexpr int utf8_names = 1 << 11;
  const auto add = [&](const auto& member) {
    const auto& [name, bytes] = member;
    return zipOpenNewFileInZip4_64(zip, (name + ".npy").c_str(), &dated, nullptr, 0, nullptr, 0,
                                   nullptr, /*method=*/0, 0, 0, 0, 0, 0, nullptr, 0, zip_version,
                                   utf8_names, 0) == ZIP_OK &&
           zipWriteInFileInZip(zip, bytes.data(), static_cast<unsigned>(bytes.size())) == ZIP_OK &&
           zipCloseFileInZip(zip) == ZIP_OK;
  };
  // Past 65,535 members, Debian 12's minizip omits ZIP64's count. NumPy still reads them all.
  const bool is_whole = std::all_of(archive.members.begin(), archive.members.end(), add);
  if (zipClose(zip, archive.comment.c_str()) != ZIP_OK || !is_whole) {
    return cli::bad_file("minizip could not make the archive");
  }
  return std::move(file.bytes);
}

}  // namespace ropekit::numpy
