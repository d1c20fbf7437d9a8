#include "base/os/shared_library.h"

#include "base/error.h"
#include "base/os/windows/win32.h"

namespace quern {
namespace {

// Of quern.exe or libquern.dll, whichever holds this code.
std::filesystem::path own_folder() {
  HMODULE self = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     reinterpret_cast<const wchar_t*>(&own_folder), &self);
  std::wstring path(UNICODE_STRING_MAX_CHARS, 0);
  path.resize(GetModuleFileNameW(self, path.data(), path.size()));
  return std::filesystem::path(path).parent_path();
}

}  // namespace

void* load_symbol(const std::filesystem::path& library, const char* symbol, SymbolScope /*scope*/) {
  const std::filesystem::path path = library.has_parent_path() ? absolute(library) : own_folder() / library;
  HMODULE handle =
      LoadLibraryExW(path.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  void* address = handle != nullptr ? reinterpret_cast<void*>(GetProcAddress(handle, symbol)) : nullptr;
  if (const DWORD cause = GetLastError(); address == nullptr) fail("{}: {}", path.string(), win32::error_text(cause));
  return address;
}

}  // namespace quern
