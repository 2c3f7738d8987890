#include "write_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <system_error>

#include "../messages.hpp"

namespace ropekit::cli {
namespace {

using Parts = const std::vector<std::string_view>&;

// The descriptor of standard output or standard error, if it leads to this file; else -1.
int standard_stream_to(const struct stat& file) {
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat stream {};
    if (fstat(descriptor, &stream) != 0) continue;
    if (stream.st_dev == file.st_dev && stream.st_ino == file.st_ino) return descriptor;
  }
  return -1;
}

// To replace a file that the shell has opened would lose what it meant to append to.
bool is_appended_to(const std::filesystem::path& path, const struct stat& file) {
  return !S_ISREG(file.st_mode) || standard_stream_to(file) >= 0 || path.parent_path() == "/dev/fd";
}

// The next three functions return 0 or an errno.

int write_and_close(std::FILE* file, Parts parts, bool must_reach_disk) {
  if (file == nullptr) return errno;
  const bool is_written = std::all_of(parts.begin(), parts.end(), [&](std::string_view part) {
    return part.empty() || std::fwrite(part.data(), part.size(), 1, file) == 1;
  });
  // A full disk may show only at fsync or at fclose.
  const bool is_stored =
      is_written && std::fflush(file) == 0 && (!must_reach_disk || fsync(fileno(file)) == 0);
  const int code = is_stored ? 0 : errno;
  return std::fclose(file) != 0 && code == 0 ? errno : code;
}

int write_beside_and_rename(const std::filesystem::path& path, mode_t mode, Parts parts) {
  std::string draft = (path.parent_path() / ".ropekit-XXXXXX").string();
  const int file = mkstemp(draft.data());
  if (file < 0) return errno;
  fchmod(file, mode);  // This may fail, since some file systems have no modes.
  int code = write_and_close(fdopen(file, "wb"), parts, true);
  if (code == 0 && std::rename(draft.c_str(), path.c_str()) != 0) code = errno;
  if (code != 0) unlink(draft.c_str());
  return code;
}

int write_to(const std::filesystem::path& path, Parts parts) {
  struct stat old {};
  if (stat(path.c_str(), &old) != 0) {
    // A link to nothing, as /dev/stdout is when that is closed, is not ours to replace.
    if (const int code = errno; lstat(path.c_str(), &old) == 0) return code;
    const mode_t mask = umask(0);
    umask(mask);
    return write_beside_and_rename(path, 0666 & ~mask, parts);
  }
  if (is_appended_to(path, old)) {
    // A copy of the descriptor shares its offset with what the command prints afterwards.
    const int stream = standard_stream_to(old);
    return write_and_close(stream >= 0 ? fdopen(dup(stream), "wb") : std::fopen(path.c_str(), "ab"),
                           parts, false);
  }
  if (access(path.c_str(), W_OK) != 0) return errno;
  // A link stays, and its target is replaced.
  std::error_code error;
  const std::filesystem::path target = std::filesystem::canonical(path, error);
  return error ? error.value() : write_beside_and_rename(target, old.st_mode & 0777, parts);
}

}  // namespace

bool would_replace(const std::filesystem::path& path) {
  struct stat old {};
  return stat(path.c_str(), &old) == 0 && old.st_size > 0 && !is_appended_to(path, old);
}

Status write_file(const std::filesystem::path& path, Parts parts) {
  const int code = write_to(path, parts);
  if (code == 0) return {};
  return labelled(bad_file("cannot write it: {}", std::generic_category().message(code)),
                  path.string());
}

}  // namespace ropekit::cli
