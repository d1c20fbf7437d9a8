#pragma once

#include <array>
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

  // The file's inode, size, and times of writing and of any change, when it was opened. Equal stamps mean equal bytes.
  const std::array<int64_t, 4>& stamp() const { return stamp_; }
  // Fails if the file has been written to since then, which shows in `bytes`. Renaming or removing it does no harm.
  void check_unchanged() const;

  // Takes the pages under `part` out of this process's resident memory. They stay readable.
  void release(std::span<const uint8_t> part) const;

 private:
  std::filesystem::path path_;
  std::span<const uint8_t> bytes_;
  int descriptor_ = -1;
  std::array<int64_t, 4> stamp_ = {};
};

}  // namespace quern
