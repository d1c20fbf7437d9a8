#include "base/os/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <tuple>

#include "base/error.h"

namespace quern {
namespace {

// Opens a file with no name in `folder`, which even a killed process cannot leave behind. Returns -1 where the
// system or the file system has no such files.
int open_unnamed([[maybe_unused]] const std::filesystem::path& folder, [[maybe_unused]] mode_t mode) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", F_OK) == 0) {
    return open(folder.empty() ? "." : folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  }
#endif
  return -1;
}

}  // namespace

AtomicFile::AtomicFile(const std::filesystem::path& path) : path_(link_target(path)), temporary_(temporary_for(path_)) {
  struct stat older = {};
  const bool replaces = stat(path.c_str(), &older) == 0;
  if (replaces && !S_ISREG(older.st_mode)) fail("cannot write {}: it is not a regular file", path.string());
  if (replaces && access(path.c_str(), W_OK) != 0) fail_to_write();
  unlink(temporary_.c_str());
  const mode_t mode = replaces ? older.st_mode & 0777 : 0666;
  int descriptor = open_unnamed(path_.parent_path(), mode);
  if (descriptor < 0) descriptor = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) fail_to_write();
  if (replaces) {
    // The umask has taken bits away. Only root may give a file to someone else, and not every file system has modes.
    std::ignore = fchown(descriptor, geteuid() == 0 ? older.st_uid : geteuid(), older.st_gid);
    fchmod(descriptor, mode);
  }
  file_ = fdopen(descriptor, "wb");
  if (file_ == nullptr) fail_to_write();
}

AtomicFile::~AtomicFile() {
  std::fclose(file_);
  unlink(temporary_.c_str());
}

void AtomicFile::commit() {
  if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0) fail_to_write();
  if (access(temporary_.c_str(), F_OK) != 0) {
    const std::string unnamed = fmt::format("/proc/self/fd/{}", fileno(file_));
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) fail_to_write();
  }
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_to_write();
}

// A file system without modes refuses this, and its mount decides who may read.
void AtomicFile::make_private() { fchmod(fileno(file_), S_IRUSR | S_IWUSR); }

void AtomicFile::fail_to_write() const { fail("cannot write {}: {}", path_.string(), std::strerror(errno)); }

}  // namespace quern
