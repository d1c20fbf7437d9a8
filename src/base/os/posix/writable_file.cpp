#include "base/os/writable_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/os/posix/tty.h"

namespace quern {

WritableFile::WritableFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_to_write();
}

WritableFile::~WritableFile() { close(descriptor_); }

void WritableFile::append(std::string_view bytes) {
  if (!write_all(descriptor_, bytes)) fail_to_write();
}

bool WritableFile::try_append(std::string_view bytes) { return has_room(descriptor_) && write_all(descriptor_, bytes); }

void WritableFile::clear() {
  if (ftruncate(descriptor_, 0) != 0) fail_to_write();
}

void WritableFile::move_to(const std::filesystem::path& target) {
  if (fsync(descriptor_) != 0 || std::rename(path_.c_str(), target.c_str()) != 0) fail_to_write();
}

bool WritableFile::try_lock() { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

void WritableFile::lock() {
  while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) continue;
}

bool WritableFile::is_unlinked() const {
  struct stat status = {};
  return fstat(descriptor_, &status) != 0 || status.st_nlink == 0;
}

void WritableFile::fail_to_write() const { fail("cannot write {}: {}", path_.string(), std::strerror(errno)); }

}  // namespace quern
