#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace quern {

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) fail("cannot open {}: {}", path.string(), std::strerror(errno));
  struct stat status = {};
  const bool regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
  const size_t size = regular ? status.st_size : 0;
  void* data = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0) : nullptr;
  const int cause = errno;
  close(file);
  if (!regular)
    fail("{} is {}", path.string(), S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  if (data == MAP_FAILED) {
    fail("cannot map {} ({} MiB): {}", path.string(), size >> 20,
         cause == ENOMEM ? "not enough memory" : std::strerror(cause));
  }
  bytes_ = {static_cast<const uint8_t*>(data), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<uint8_t*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::span<const uint8_t> part) const {
  const size_t into_page = (part.data() - bytes_.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<uint8_t*>(part.data()) - into_page, part.size() + into_page, MADV_DONTNEED);
}

}  // namespace quern
