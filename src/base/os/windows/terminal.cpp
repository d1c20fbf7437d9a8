#include "base/os/terminal.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>
#include <thread>

#include "base/os/windows/console.h"
#include "base/os/windows/win32.h"

namespace quern {
namespace {

using namespace std::chrono_literals;

HANDLE handle_of(StandardStream stream) {
  constexpr std::array kNames = {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
  return GetStdHandle(kNames[static_cast<int>(stream)]);
}

// As UTF-16, which shows right whatever the console's code page.
bool write_console(HANDLE console, std::string_view text) {
  const std::wstring wide = win32::to_utf16(text);
  for (DWORD done = 0, written = 0; done < wide.size(); done += written) {
    if (WriteConsoleW(console, &wide[done], wide.size() - done, &written, nullptr) == 0) return false;
  }
  return true;
}

bool write_file(HANDLE file, std::string_view text) {
  for (DWORD written = 0; !text.empty(); text.remove_prefix(written)) {
    if (WriteFile(file, text.data(), std::min<size_t>(text.size(), 1 << 30), &written, nullptr) == 0) return false;
  }
  return true;
}

}  // namespace

bool write_all(StandardStream stream, std::string_view text) {
  if ((is_terminal(stream) ? write_console : write_file)(handle_of(stream), text)) return true;
  const DWORD cause = GetLastError();
  errno = cause == ERROR_DISK_FULL ? ENOSPC : cause == ERROR_NO_DATA || cause == ERROR_BROKEN_PIPE ? EPIPE : EIO;
  return false;
}

// Windows does not tell.
bool has_room(StandardStream /*stream*/) { return true; }

bool is_terminal(StandardStream stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode) != 0;
}

int terminal_width(StandardStream stream) {
  CONSOLE_SCREEN_BUFFER_INFO screen = {};
  if (GetConsoleScreenBufferInfo(handle_of(stream), &screen) == 0) return 0;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

void discard_typed_input() { FlushConsoleInputBuffer(handle_of(StandardStream::kInput)); }

PipedInput await_piped_input(std::chrono::steady_clock::time_point deadline) {
  HANDLE input = handle_of(StandardStream::kInput);
  if (GetFileType(input) == FILE_TYPE_DISK)
    return SetFilePointer(input, 0, nullptr, FILE_CURRENT) == 0 ? PipedInput::kReady : PipedInput::kNone;
  // A pipe cannot be waited for. Peeking fails if it has closed, or is no pipe.
  for (DWORD bytes = 0; PeekNamedPipe(input, nullptr, 0, nullptr, &bytes, nullptr) != 0;) {
    if (bytes > 0) return PipedInput::kReady;
    if (std::chrono::steady_clock::now() >= deadline) return PipedInput::kSilent;
    std::this_thread::sleep_for(5ms);
  }
  return PipedInput::kNone;
}

void echo(std::string_view text) {
  static HANDLE console = CreateFileW(L"CONOUT$", GENERIC_WRITE, FILE_SHARE_WRITE, nullptr, OPEN_EXISTING, 0, nullptr);
  write_console(console, text);
}

std::optional<std::string> read_console_line() {
  // The console takes no more keys than fit in here.
  std::wstring line(1 << 20, 0);
  DWORD size = 0;
  if (ReadConsoleW(handle_of(StandardStream::kInput), line.data(), line.size(), &size, nullptr) == 0)
    return std::nullopt;
  return win32::to_utf8({line.data(), size});
}

bool await_key(std::chrono::milliseconds timeout) {
  const auto is_waiting = [] {
    std::array<INPUT_RECORD, 32> events = {};
    DWORD count = 0;
    PeekConsoleInputW(handle_of(StandardStream::kInput), events.data(), events.size(), &count);
    return std::ranges::any_of(std::span(events).first(count), [](const INPUT_RECORD& event) {
      const KEY_EVENT_RECORD& key = event.Event.KeyEvent;
      return event.EventType == KEY_EVENT && key.bKeyDown != 0 && key.uChar.UnicodeChar != 0;
    });
  };
  if (!is_waiting()) std::this_thread::sleep_for(timeout);
  return is_waiting();
}

}  // namespace quern
