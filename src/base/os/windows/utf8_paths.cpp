// libc++ converts paths in the process's code page, which a library cannot choose. cmake/system.cmake renames the two
// functions that its headers call for that, so a path is UTF-8 in any host program. With no room, each only counts.
#include <filesystem>

#include "base/os/windows/win32.h"

size_t std::filesystem::quern_widen_path(const std::string& text, wchar_t* out, size_t room) {
  return MultiByteToWideChar(CP_UTF8, 0, text.data(), text.size(), out, room);
}

size_t std::filesystem::quern_narrow_path(const std::wstring& text, char* out, size_t room) {
  return WideCharToMultiByte(CP_UTF8, 0, text.data(), text.size(), out, room, nullptr, nullptr);
}
