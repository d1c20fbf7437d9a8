#pragma once

#include <vector>

namespace quern {

// The status of a process that Ctrl-C has ended, by the shells' convention.
inline constexpr int kInterruptedStatus = 130;

// Turns the signals of a closed pipe, a full quota and a truncated mapping into messages and an exit status of 1.
void handle_signals();

// Those by which a server is asked to stop.
std::vector<int> shutdown_signals();

// While one exists, Ctrl-C only makes `raised` true. A second Ctrl-C, or one at any later time, ends the process.
class Interrupt {
 public:
  Interrupt();
  ~Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;

  // For any thread.
  static bool raised();

 private:
  // Has the system call `arrive` for each Ctrl-C.
  static void catch_ctrl_c();
  static void arrive();
};

}  // namespace quern
