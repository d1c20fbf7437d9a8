#include "base/os/atomic_file.h"

#include <io.h>

#include <vector>

#include "base/error.h"
#include "base/os/windows/win32.h"

// It needs windows.h first.
#include <sddl.h>

namespace quern {
namespace {

// A file so marked goes when its last handle closes, even if the process is killed.
bool set_doomed(std::FILE* file, bool doomed) {
  FILE_DISPOSITION_INFO info = {static_cast<BOOLEAN>(doomed)};
  return SetFileInformationByHandle(win32::handle_of(_fileno(file)), FileDispositionInfo, &info, sizeof info) != 0;
}

// A file system without access lists refuses this.
void copy_access_list(const std::filesystem::path& from, HANDLE to) {
  DWORD bytes = 0;
  GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &bytes);
  std::vector<char> security(bytes);
  if (GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, security.data(), bytes, &bytes) != 0)
    SetKernelObjectSecurity(to, DACL_SECURITY_INFORMATION, security.data());
}

}  // namespace

AtomicFile::AtomicFile(const std::filesystem::path& path) : path_(link_target(path)), temporary_(temporary_for(path_)) {
  const DWORD attributes = GetFileAttributesW(path_.c_str());
  const bool replaces = attributes != INVALID_FILE_ATTRIBUTES;
  if (std::error_code absent; replaces && !std::filesystem::is_regular_file(path_, absent))
    fail("cannot write {}: it is not a regular file", path.string());
  if (replaces && (attributes & FILE_ATTRIBUTE_READONLY) != 0) fail("cannot write {}: it is read-only", path.string());
  const auto create = [&](DWORD more) { return win32::open_file(temporary_, GENERIC_WRITE | more, 0, CREATE_ALWAYS); };
  int descriptor = create(DELETE | WRITE_DAC);
  if (descriptor < 0) descriptor = create(DELETE);  // a shared folder may not let its users change access lists
  if (descriptor < 0) fail_to_write();
  if (replaces) copy_access_list(path_, win32::handle_of(descriptor));
  file_ = _fdopen(descriptor, "wb");
  if (file_ == nullptr) fail_to_write();
  if (!set_doomed(file_, true)) {
    std::fclose(file_);
    fail_to_write();
  }
}

AtomicFile::~AtomicFile() {
  std::fclose(file_);
  DeleteFileW(temporary_.c_str());
}

void AtomicFile::commit() {
  if (std::fflush(file_) != 0 || _commit(_fileno(file_)) != 0) fail_to_write();
  if (!set_doomed(file_, false) || !win32::rename(temporary_, path_)) fail_to_write();
}

void AtomicFile::make_private() {
  constexpr const wchar_t* kOwnerAndSystemOnly = L"D:P(A;;FA;;;OW)(A;;FA;;;SY)";
  PSECURITY_DESCRIPTOR security = nullptr;
  if (ConvertStringSecurityDescriptorToSecurityDescriptorW(kOwnerAndSystemOnly, SDDL_REVISION_1, &security, nullptr) ==
      0)
    fail_to_write();
  SetKernelObjectSecurity(win32::handle_of(_fileno(file_)), DACL_SECURITY_INFORMATION, security);
  LocalFree(security);
}

void AtomicFile::fail_to_write() const {
  const std::string cause = win32::error_text();
  fail("cannot write {}: {}", path_.string(), cause);
}

}  // namespace quern
