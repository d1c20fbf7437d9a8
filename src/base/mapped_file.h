#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

namespace quern {

// A whole file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::span<const uint8_t> bytes() const { return bytes_; }

  // Takes the pages under `part` out of this process's resident memory. They stay readable.
  void release(std::span<const uint8_t> part) const;

 private:
  std::filesystem::path path_;
  std::span<const uint8_t> bytes_;
};

}  // namespace quern
