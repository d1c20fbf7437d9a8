#include "hub/partial_file.h"

namespace quern::hub {

PartialFile::PartialFile(std::filesystem::path path, RemoteFile expected)
    : path_(std::move(path)), expected_(std::move(expected)), digest_(Digest::of(expected_)), file_(path_) {
  digest_.add_file(path_, [this](int64_t done) { size_ = done; });
}

PartialFile::~PartialFile() {
  std::error_code moved;
  if (std::filesystem::is_empty(path_, moved)) std::filesystem::remove(path_, moved);
}

void PartialFile::append(std::string_view bytes) {
  file_.append(bytes);
  digest_.add(bytes);
  size_ += std::ssize(bytes);
}

void PartialFile::clear() {
  file_.clear();
  size_ = 0;
  digest_ = Digest::of(expected_);
}

bool PartialFile::finish(const std::filesystem::path& target) {
  if (digest_.finish() != expected_.hash) {
    clear();
    return false;
  }
  file_.move_to(target);
  return true;
}

}  // namespace quern::hub
