#include "base/os/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace quern {
namespace {

enum StampPart { kInode, kSize, kWritten, kChanged };

std::array<int64_t, 4> stamp_of(const struct stat& status) {
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
#ifdef __APPLE__
  const std::array times = {status.st_mtimespec, status.st_ctimespec};
#else
  const std::array times = {status.st_mtim, status.st_ctim};
#endif
  return {static_cast<int64_t>(status.st_ino), status.st_size, nanoseconds(times[0]), nanoseconds(times[1])};
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) fail("cannot open {}: {}", path.string(), std::strerror(errno));
  struct stat status = {};
  const bool regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  const size_t size = regular ? status.st_size : 0;
  void* data = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0) : nullptr;
  const int cause = errno;
  if (!regular || data == MAP_FAILED) close(file);
  if (!regular)
    fail("{} is {}", path.string(), S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  if (data == MAP_FAILED) {
    fail("cannot map {} ({} MiB): {}", path.string(), size >> 20,
         cause == ENOMEM ? "not enough memory" : std::strerror(cause));
  }
  bytes_ = {static_cast<const uint8_t*>(data), size};
  descriptor_ = file;
  stamp_ = stamp_of(status);
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<uint8_t*>(bytes_.data()), bytes_.size());
  close(descriptor_);
}

void MappedFile::check_unchanged() const {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) fail("cannot read {}: {}", path_.string(), std::strerror(errno));
  const std::array<int64_t, 4> now = stamp_of(status);
  if (now[kSize] == stamp_[kSize] && now[kWritten] == stamp_[kWritten]) return;
  fail("{} was {} while in use, and must be loaded again; replace a model with mv, not with cp", path_.string(),
       now[kSize] < stamp_[kSize] ? "cut short" : "written to");
}

void MappedFile::release(std::span<const uint8_t> part) const {
  const size_t into_page = (part.data() - bytes_.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<uint8_t*>(part.data()) - into_page, part.size() + into_page, MADV_DONTNEED);
}

}  // namespace quern
