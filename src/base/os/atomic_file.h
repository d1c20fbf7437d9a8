#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <span>

namespace quern {

// A file that appears under its name only when it is whole. If the process ends before `commit`, for whatever reason,
// an older file of that name is untouched. The new file takes the older one's mode, and a symbolic link is followed.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(const void* data, size_t bytes);
  void commit();
  // Lets only its owner read it. Call it before anything is written.
  void make_private();

 private:
  // What a chain of symbolic links leads to, which need not exist.
  static std::filesystem::path link_target(const std::filesystem::path& path);
  static std::filesystem::path temporary_for(std::filesystem::path path);
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  std::FILE* file_ = nullptr;
};

}  // namespace quern
