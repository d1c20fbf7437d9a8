#include "base/os/process.h"

#include <fcntl.h>
#include <io.h>

#include <cstdlib>
#include <mutex>
#include <set>

#include "base/os/windows/win32.h"

namespace quern {

void prepare_process() {
  // Otherwise a missing library, such as Vulkan's loader, would be looked for in the current folder.
  SetDefaultDllDirectories(LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  for (const int stream : {0, 1, 2}) {
    if (_get_osfhandle(stream) < 0) continue;
    _setmode(stream, _O_BINARY);
    HANDLE console = win32::handle_of(stream);
    if (DWORD mode = 0; stream != 0 && GetConsoleMode(console, &mode) != 0)
      SetConsoleMode(console, mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
}

// Windows never gives a standard stream's place to another file.
void reserve_standard_streams() {}

int64_t process_id() { return GetCurrentProcessId(); }

// `getenv` would give it in the code page of the library's host program.
std::string_view environment_value(const char* name) {
  static std::mutex mutex;
  static std::set<std::string> kept;
  const std::lock_guard lock(mutex);
  const wchar_t* value = _wgetenv(win32::to_utf16(name).c_str());
  return *kept.insert(value != nullptr ? win32::to_utf8(value) : "").first;
}

std::vector<std::string_view> environment_entries() {
  std::vector<std::string_view> entries;
  for (char** entry = _environ; entry != nullptr && *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

// Sockets have no such limit.
void raise_open_file_limit() {}

}  // namespace quern
