#include "write_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string>
#include <system_error>
#include <vector>

#include "../text.hpp"

namespace ropekit::cli {
namespace {

using Parts = const std::vector<std::string_view>&;

// Each function here returns 0 or an errno.

int write_and_close(int file, Parts parts, bool is_on_disk) {
  int code = 0;
  for (std::string_view rest : parts) {
    while (code == 0 && !rest.empty()) {
      const ssize_t written = write(file, rest.data(), rest.size());
      if (written >= 0) rest.remove_prefix(static_cast<std::size_t>(written));
      if (written < 0 && errno != EINTR) code = errno;
    }
  }
  // A full disk may show only now.
  if (code == 0 && is_on_disk && fsync(file) != 0) code = errno;
  if (close(file) != 0 && code == 0) code = errno;
  return code;
}

int write_beside_and_rename(const std::filesystem::path& path, mode_t mode, Parts parts) {
  std::string draft = (path.parent_path() / ".ropekit-XXXXXX").string();
  const int file = mkstemp(draft.data());
  if (file < 0) return errno;
  fchmod(file, mode);  // some file systems have no modes
  int code = write_and_close(file, parts, true);
  if (code == 0 && rename(draft.c_str(), path.c_str()) != 0) code = errno;
  if (code != 0) unlink(draft.c_str());
  return code;
}

int replace(const std::filesystem::path& path, mode_t mode, Parts parts) {
  // Ctrl-C waits until the draft is renamed or removed.
  sigset_t held;
  sigset_t before;
  sigemptyset(&held);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&held, signal);
  sigprocmask(SIG_BLOCK, &held, &before);
  const int code = write_beside_and_rename(path, mode, parts);
  sigprocmask(SIG_SETMASK, &before, nullptr);
  return code;
}

// A descriptor that this process holds open for writing to that file, or -1. /dev/stdout leads to
// the file behind it, and to replace that file would lose what the shell meant to append to.
int inherited_descriptor(const struct stat& target) {
  std::error_code error;
  std::vector<int> descriptors{STDOUT_FILENO, STDERR_FILENO};
  for (std::filesystem::directory_iterator entry("/dev/fd", error), end; !error && entry != end;
       entry.increment(error)) {
    descriptors.push_back(
        static_cast<int>(std::strtol(entry->path().filename().c_str(), nullptr, 10)));
  }
  for (const int descriptor : descriptors) {
    struct stat held {};
    if (fstat(descriptor, &held) == 0 && held.st_dev == target.st_dev &&
        held.st_ino == target.st_ino && (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY) {
      return descriptor;
    }
  }
  return -1;
}

int write_to(const std::filesystem::path& path, Parts parts) {
  struct stat old {};
  if (stat(path.c_str(), &old) != 0) {
    // A link to nothing, as /dev/stdout is when that is closed, is not ours to replace.
    if (const int code = errno; lstat(path.c_str(), &old) == 0) return code;
    const mode_t mask = umask(0);
    umask(mask);
    return replace(path, 0666 & ~mask, parts);
  }
  const int inherited = inherited_descriptor(old);
  if (inherited >= 0 || !S_ISREG(old.st_mode)) {
    const int file = inherited >= 0 ? dup(inherited) : open(path.c_str(), O_WRONLY);
    return file < 0 ? errno : write_and_close(file, parts, false);
  }
  if (access(path.c_str(), W_OK) != 0) return errno;
  std::error_code error;
  const std::filesystem::path target = std::filesystem::canonical(path, error);  // keeps a link
  return error ? error.value() : replace(target, old.st_mode & 0777, parts);
}

}  // namespace

bool would_replace(const std::filesystem::path& path) {
  struct stat old {};
  return stat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode) && old.st_size > 0 &&
         inherited_descriptor(old) < 0;
}

Status write_file(const std::filesystem::path& path, Parts parts) {
  const int code = write_to(path, parts);
  if (code == 0) return {};
  return labelled(bad_file("cannot write it: {}", std::generic_category().message(code)),
                  path.string());
}

}  // namespace ropekit::cli
