// The part of AtomicFile that is the same on every system.
#include "base/os/atomic_file.h"

#include "base/error.h"
#include "base/os/process.h"

namespace quern {

std::filesystem::path AtomicFile::link_target(const std::filesystem::path& path) {
  constexpr int kMaxLinks = 40;
  std::filesystem::path target = path;
  std::error_code absent;
  for (int links = 0; std::filesystem::is_symlink(target, absent); ++links) {
    if (links == kMaxLinks) fail("cannot write {}: Too many levels of symbolic links", path.string());
    target = target.parent_path() / std::filesystem::read_symlink(target);
  }
  return target;
}

std::filesystem::path AtomicFile::temporary_for(std::filesystem::path path) {
  return path += fmt::format(".{}.tmp", process_id());
}

void AtomicFile::write(const void* data, size_t bytes) {
  if (bytes > 0 && std::fwrite(data, 1, bytes, file_) != bytes) fail_to_write();
}

}  // namespace quern
