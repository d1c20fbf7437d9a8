#include "hub/partial_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace quern::hub {

PartialFile::PartialFile(std::filesystem::path path, RemoteFile expected)
    : path_(std::move(path)), expected_(std::move(expected)), digest_(Digest::of(expected_)) {
  std::string buffer(1 << 20, '\0');
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_to_write();
  for (ssize_t got = 0; (got = read(descriptor_, buffer.data(), buffer.size())) > 0; size_ += got) {
    digest_.add(std::string_view(buffer).substr(0, got));
  }
}

PartialFile::~PartialFile() {
  close(descriptor_);
  if (size_ == 0) unlink(path_.c_str());
}

void PartialFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_to_write();
    digest_.add(bytes.substr(0, written));
    bytes.remove_prefix(written);
    size_ += written;
  }
}

void PartialFile::clear() {
  if (ftruncate(descriptor_, 0) != 0) fail_to_write();
  size_ = 0;
  digest_ = Digest::of(expected_);
}

bool PartialFile::finish(const std::filesystem::path& target) {
  if (digest_.finish() != expected_.hash) {
    clear();
    return false;
  }
  if (fsync(descriptor_) != 0 || std::rename(path_.c_str(), target.c_str()) != 0) fail_to_write();
  return true;
}

void PartialFile::fail_to_write() const { fail("cannot write {}: {}", path_.string(), std::strerror(errno)); }

}  // namespace quern::hub
