// The process's streams and signals. Results go to stdout, and all that is said about them to stderr.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace quern::cli {

// The status of a process that Ctrl-C has ended, by the shells' convention.
inline constexpr int kInterruptedStatus = 130;

// Writes to stdout at once. Fails if it cannot, as when the reader of a pipe has gone.
void print(std::string_view text);
// Writes to stderr as it stands.
void print_stderr(std::string_view text);
// Writes a line to stderr, unless `silence_notes` was called.
void note(std::string_view line);
// The same from any thread, but the line is dropped if it would have to wait, as for a pipe that nobody reads.
void note_if_room(std::string_view line);
void silence_notes();
// Writes "warning: " and a line to stderr.
void warn(std::string_view line);

bool input_is_terminal();

enum class PipedInput {
  kNone,    // a terminal, a pipe that closed empty, or a file that someone else is in the middle of reading
  kReady,   // reading it would begin at once
  kSilent,  // it is still open, and has been silent until the deadline
};
PipedInput await_piped_input(std::chrono::steady_clock::time_point deadline);

// The next line of stdin without its end, or nothing once there are no more.
std::optional<std::string> read_line();

// Turns the signals that bad surroundings cause into messages and an exit status of 1.
void handle_signals();

// While one exists, Ctrl-C only makes `raised` true. A second Ctrl-C, or one at any later time, ends the process.
class Interrupt {
 public:
  Interrupt();
  ~Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;

  bool raised() const;
};

// Ends the process without freeing anything, which for a large model takes a noticeable time.
[[noreturn]] void exit_now(int status);

}  // namespace quern::cli
