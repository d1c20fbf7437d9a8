#include "base/os/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/os/posix/tty.h"
#include "base/os/terminal.h"

namespace quern {
namespace {

std::atomic<bool> resumed = false;

void on_signal(int number, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

void on_bus_error(int /*number*/) {
  // Several threads may reach the missing pages together.
  static std::atomic<bool> reported = false;
  while (reported.exchange(true)) pause();
  write_all(StandardStream::kError,
            "\nquern: a file in use was cut short or became unreadable; do not change a model file while it runs\n");
  _exit(1);
}

}  // namespace

void handle_signals() {
  // With these two ignored, the write itself fails and its caller names the file.
  on_signal(SIGPIPE, SIG_IGN);
  on_signal(SIGXFSZ, SIG_IGN);
  on_signal(SIGBUS, on_bus_error);
  on_signal(SIGCONT, [](int /*number*/) { resumed = true; });
}

bool was_resumed() { return resumed.exchange(false); }

std::vector<int> shutdown_signals() {
  struct sigaction hangup = {};
  sigaction(SIGHUP, nullptr, &hangup);
  // Under nohup it is ignored, and must stay so.
  if (hangup.sa_handler == SIG_IGN) return {SIGINT, SIGTERM};
  return {SIGINT, SIGTERM, SIGHUP};
}

void Interrupt::catch_ctrl_c() {
  on_signal(SIGINT, [](int /*number*/) { arrive(); });
}

}  // namespace quern
