// libc++ converts paths in the process's code page, which a library cannot choose. The linker puts these two in place of
// its functions (cmake/system.cmake), so that a path is UTF-8 in any host program. With no room, each only counts.
#include "base/os/windows/win32.h"

namespace quern::win32 {

size_t widen_path(const std::string& text, wchar_t* out, size_t room) asm("__wrap_" QUERN_CHAR_TO_WIDE);
size_t narrow_path(const std::wstring& text, char* out, size_t room) asm("__wrap_" QUERN_WIDE_TO_CHAR);

size_t widen_path(const std::string& text, wchar_t* out, size_t room) {
  return MultiByteToWideChar(CP_UTF8, 0, text.data(), text.size(), out, room);
}

size_t narrow_path(const std::wstring& text, char* out, size_t room) {
  return WideCharToMultiByte(CP_UTF8, 0, text.data(), text.size(), out, room, nullptr, nullptr);
}

}  // namespace quern::win32
