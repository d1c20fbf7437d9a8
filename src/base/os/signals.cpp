#include "base/os/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/os/terminal.h"

namespace quern {
namespace {

enum class CtrlC { kExits, kAwaited, kRaised };

std::atomic<CtrlC> ctrl_c = CtrlC::kExits;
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

void on_interrupt(int /*number*/) {
  if (ctrl_c.exchange(CtrlC::kRaised) == CtrlC::kAwaited) return;
  write_all(StandardStream::kError, "\n");
  _exit(kInterruptedStatus);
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

bool hangup_is_ignored() {
  struct sigaction hangup = {};
  sigaction(SIGHUP, nullptr, &hangup);
  return hangup.sa_handler == SIG_IGN;
}

Interrupt::Interrupt() {
  ctrl_c = CtrlC::kAwaited;
  on_signal(SIGINT, on_interrupt);
}

Interrupt::~Interrupt() { ctrl_c = CtrlC::kExits; }

bool Interrupt::raised() { return ctrl_c == CtrlC::kRaised; }

}  // namespace quern
