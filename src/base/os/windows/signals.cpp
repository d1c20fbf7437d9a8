#include "base/os/signals.h"

#include <csignal>
#include <cstdlib>
#include <mutex>

#include "base/os/terminal.h"
#include "base/os/windows/win32.h"

namespace quern {

// A closed pipe and a full disk are errors of the write itself.
void handle_signals() {
  AddVectoredExceptionHandler(0, [](EXCEPTION_POINTERS* exception) -> LONG {
    if (exception->ExceptionRecord->ExceptionCode != EXCEPTION_IN_PAGE_ERROR) return EXCEPTION_CONTINUE_SEARCH;
    static std::mutex first;
    first.lock();
    write_all(StandardStream::kError, "\nquern: a file in use became unreadable\n");
    std::_Exit(1);
  });
}

std::vector<int> shutdown_signals() { return {SIGINT, SIGBREAK, SIGTERM}; }

void Interrupt::catch_ctrl_c() {
  static std::once_flag once;
  std::call_once(once, [] {
    const PHANDLER_ROUTINE handler = [](DWORD event) -> BOOL {
      if (event != CTRL_C_EVENT) return FALSE;
      arrive();
      return TRUE;
    };
    SetConsoleCtrlHandler(handler, TRUE);
  });
}

}  // namespace quern
