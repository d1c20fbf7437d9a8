#include "base/os/windows/win32.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <io.h>

namespace quern::win32 {

std::string error_text(DWORD error) {
  wchar_t buffer[512];
  constexpr DWORD kOneLine = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  std::wstring_view text(buffer, FormatMessageW(kOneLine, nullptr, error, 0, buffer, std::size(buffer), nullptr));
  text = text.substr(0, text.find_last_not_of(L". ") + 1);
  return text.empty() ? fmt::format("error {}", error) : to_utf8(text);
}

std::wstring to_utf16(std::string_view text) {
  std::wstring wide(text.size(), 0);
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), text.size(), wide.data(), wide.size()));
  return wide;
}

std::string to_utf8(std::wstring_view text) {
  std::string narrow(3 * text.size(), 0);
  narrow.resize(
      WideCharToMultiByte(CP_UTF8, 0, text.data(), text.size(), narrow.data(), narrow.size(), nullptr, nullptr));
  return narrow;
}

int open_file(const std::filesystem::path& path, DWORD access, DWORD others_access, DWORD creation) {
  HANDLE file = CreateFileW(path.c_str(), access, others_access | FILE_SHARE_DELETE, nullptr, creation,
                            FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) return -1;
  const int descriptor = _open_osfhandle(reinterpret_cast<intptr_t>(file), _O_NOINHERIT);
  if (descriptor < 0) {
    CloseHandle(file);
    SetLastError(ERROR_TOO_MANY_OPEN_FILES);
  }
  return descriptor;
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): the C library keeps handles as integers
HANDLE handle_of(int descriptor) { return reinterpret_cast<HANDLE>(_get_osfhandle(descriptor)); }

bool rename(const std::filesystem::path& path, const std::filesystem::path& target) {
  return MoveFileExW(path.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH) != 0;
}

}  // namespace quern::win32
