#include "base/os/mapped_file.h"

#include <io.h>

#include "base/error.h"
#include "base/os/windows/win32.h"

namespace quern {

// Nobody may write to the file while it is open here.
MappedFile::MappedFile(const std::filesystem::path& path) : path_(path) {
  if (std::error_code absent; std::filesystem::is_directory(path, absent))
    fail("{} is a folder, not a file", path.string());
  descriptor_ = win32::open_file(path, GENERIC_READ, FILE_SHARE_READ, OPEN_EXISTING);
  if (const DWORD cause = GetLastError(); descriptor_ < 0)
    fail("cannot open {}: {}", path.string(), win32::error_text(cause));
  HANDLE file = win32::handle_of(descriptor_);
  BY_HANDLE_FILE_INFORMATION status = {};
  FILE_BASIC_INFO times = {};
  if (GetFileType(file) != FILE_TYPE_DISK || GetFileInformationByHandle(file, &status) == 0 ||
      GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times) == 0) {
    _close(descriptor_);
    fail("{} is not a regular file", path.string());
  }
  const auto joined = [](DWORD high, DWORD low) { return static_cast<int64_t>(uint64_t{high} << 32 | low); };
  const int64_t size = joined(status.nFileSizeHigh, status.nFileSizeLow);
  stamp_ = {joined(status.nFileIndexHigh, status.nFileIndexLow), size, times.LastWriteTime.QuadPart,
            times.ChangeTime.QuadPart};
  if (size == 0) return;
  HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  const void* data = mapping != nullptr ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : nullptr;
  const DWORD cause = GetLastError();
  if (mapping != nullptr) CloseHandle(mapping);
  if (data == nullptr) {
    _close(descriptor_);
    fail("cannot map {} ({} MiB): {}", path.string(), size >> 20, win32::error_text(cause));
  }
  bytes_ = {static_cast<const uint8_t*>(data), static_cast<size_t>(size)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
  _close(descriptor_);
}

void MappedFile::check_unchanged() const {}

// Unlocking pages that were never locked takes them out of the working set.
void MappedFile::release(std::span<const uint8_t> part) const {
  VirtualUnlock(const_cast<uint8_t*>(part.data()), part.size());
}

}  // namespace quern
