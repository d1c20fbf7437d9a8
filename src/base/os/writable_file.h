#pragma once

#include <filesystem>
#include <string_view>

namespace quern {

// A file that is changed in place, with no buffer. It is created if it does not exist, and otherwise keeps its bytes.
class WritableFile {
 public:
  explicit WritableFile(std::filesystem::path path);
  ~WritableFile();
  WritableFile(const WritableFile&) = delete;
  WritableFile& operator=(const WritableFile&) = delete;

  void append(std::string_view bytes);
  // For a few bytes. Returns false where `append` would fail, or wait for the reader of a pipe.
  bool try_append(std::string_view bytes);
  void clear();
  // Flushes it to the disk, and then renames it.
  void move_to(const std::filesystem::path& target);

  // Take an advisory lock that lasts until the file is closed. `try_lock` returns false if another process holds it.
  // On a file system that has no locks, both succeed.
  bool try_lock();
  void lock();
  // Whether it has been removed since it was opened.
  bool is_unlinked() const;

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace quern
