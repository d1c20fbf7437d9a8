#pragma once

#include <filesystem>
#include <string_view>

#include "base/os/writable_file.h"
#include "hub/digest.h"
#include "hub/listing.h"

namespace quern::hub {

// A download in progress. It outlives the process, so that the next one can go on from its end.
class PartialFile {
 public:
  PartialFile(std::filesystem::path path, RemoteFile expected);
  ~PartialFile();
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;

  int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();

  // Moves the file to `target` if it has the expected hash. Otherwise empties it and returns false.
  bool finish(const std::filesystem::path& target);

 private:
  std::filesystem::path path_;
  RemoteFile expected_;
  Digest digest_;
  WritableFile file_;
  int64_t size_ = 0;
};

}  // namespace quern::hub
