#include "base/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace quern {
namespace {

// Opens a file with no name in `folder`, which even a killed process cannot leave behind. Returns -1 where the
// system or the file system has no such files.
int open_unnamed([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", F_OK) == 0) {
    return open(folder.empty() ? "." : folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  }
#endif
  return -1;
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)), temporary_(fmt::format("{}.{}.tmp", path_.string(), getpid())) {
  std::error_code ignored;
  const auto existing = std::filesystem::status(path_, ignored);
  if (std::filesystem::exists(existing) && !std::filesystem::is_regular_file(existing)) {
    fail("cannot write {}: it is not a regular file", path_.string());
  }
  std::filesystem::remove(temporary_, ignored);
  const int unnamed = open_unnamed(path_.parent_path());
  file_ = unnamed >= 0 ? fdopen(unnamed, "wb") : std::fopen(temporary_.c_str(), "wb");
  if (file_ == nullptr) fail_to_write();
}

AtomicFile::~AtomicFile() {
  std::fclose(file_);
  unlink(temporary_.c_str());
}

void AtomicFile::write(const void* data, size_t bytes) {
  if (bytes > 0 && std::fwrite(data, 1, bytes, file_) != bytes) fail_to_write();
}

void AtomicFile::commit() {
  if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0) fail_to_write();
  if (access(temporary_.c_str(), F_OK) != 0) {
    const std::string unnamed = fmt::format("/proc/self/fd/{}", fileno(file_));
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) fail_to_write();
  }
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_to_write();
}

void AtomicFile::fail_to_write() const { fail("cannot write {}: {}", path_.string(), std::strerror(errno)); }

}  // namespace quern
