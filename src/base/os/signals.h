#pragma once

namespace quern {

// The status of a process that Ctrl-C has ended, by the shells' convention.
inline constexpr int kInterruptedStatus = 130;

// Turns the signals of a closed pipe, a full quota and a truncated mapping into messages and an exit status of 1.
void handle_signals();

// As it is under nohup.
bool hangup_is_ignored();

// Whether the process has been continued since the last call, as by `fg` after Ctrl-Z.
bool was_resumed();

// While one exists, Ctrl-C only makes `raised` true. A second Ctrl-C, or one at any later time, ends the process.
class Interrupt {
 public:
  Interrupt();
  ~Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;

  // For any thread.
  static bool raised();
};

}  // namespace quern
