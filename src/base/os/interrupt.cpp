#include <atomic>
#include <cstdlib>

#include "base/os/signals.h"
#include "base/os/terminal.h"

namespace quern {
namespace {

enum class CtrlC { kExits, kAwaited, kRaised };

std::atomic<CtrlC> ctrl_c = CtrlC::kExits;

}  // namespace

void Interrupt::arrive() {
  if (ctrl_c.exchange(CtrlC::kRaised) == CtrlC::kAwaited) return;
  write_all(StandardStream::kError, "\n");
  std::_Exit(kInterruptedStatus);
}

Interrupt::Interrupt() {
  ctrl_c = CtrlC::kAwaited;
  catch_ctrl_c();
}

Interrupt::~Interrupt() { ctrl_c = CtrlC::kExits; }

bool Interrupt::raised() { return ctrl_c == CtrlC::kRaised; }

}  // namespace quern
