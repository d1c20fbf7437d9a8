#include "base/os/writable_file.h"

#include <io.h>

#include "base/error.h"
#include "base/os/windows/win32.h"

namespace quern {
namespace {

// As an offset, all ones mean the end of the file.
bool write_at_end(HANDLE file, std::string_view bytes) {
  while (!bytes.empty()) {
    OVERLAPPED place = {};
    place.Offset = place.OffsetHigh = MAXDWORD;
    DWORD written = 0;
    if (WriteFile(file, bytes.data(), std::min<size_t>(bytes.size(), 1 << 30), &written, &place) == 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

// A lock keeps others from reading its bytes, so this one lies far past the end.
bool take_lock(HANDLE file, DWORD flags) {
  OVERLAPPED place = {};
  place.OffsetHigh = 1 << 30;
  return LockFileEx(file, LOCKFILE_EXCLUSIVE_LOCK | flags, 0, 1, 0, &place) != 0;
}

}  // namespace

WritableFile::WritableFile(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(
          win32::open_file(path_, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, OPEN_ALWAYS)) {
  if (descriptor_ < 0) fail_to_write();
}

WritableFile::~WritableFile() { _close(descriptor_); }

void WritableFile::append(std::string_view bytes) {
  if (!try_append(bytes)) fail_to_write();
}

bool WritableFile::try_append(std::string_view bytes) { return write_at_end(win32::handle_of(descriptor_), bytes); }

void WritableFile::clear() {
  if (_chsize_s(descriptor_, 0) != 0) fail_to_write();
}

void WritableFile::move_to(const std::filesystem::path& target) {
  if (_commit(descriptor_) != 0 || !win32::rename(path_, target)) fail_to_write();
}

bool WritableFile::try_lock() {
  return take_lock(win32::handle_of(descriptor_), LOCKFILE_FAIL_IMMEDIATELY) || GetLastError() != ERROR_LOCK_VIOLATION;
}

void WritableFile::lock() { take_lock(win32::handle_of(descriptor_), 0); }

bool WritableFile::is_unlinked() const {
  FILE_STANDARD_INFO status = {};
  return GetFileInformationByHandleEx(win32::handle_of(descriptor_), FileStandardInfo, &status, sizeof status) == 0 ||
         status.DeletePending != 0 || status.NumberOfLinks == 0;
}

void WritableFile::fail_to_write() const {
  const std::string cause = win32::error_text();
  fail("cannot write {}: {}", path_.string(), cause);
}

}  // namespace quern
