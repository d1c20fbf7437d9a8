// The standard streams, which may be terminals, pipes or files.
#pragma once

#include <chrono>
#include <string_view>

namespace quern {

enum class StandardStream { kInput = 0, kOutput = 1, kError = 2 };

// Unbuffered, and safe in a signal handler. On failure, errno says why.
bool write_all(StandardStream stream, std::string_view text);
// Whether a short write would not block.
bool has_room(StandardStream stream);

bool is_terminal(StandardStream stream);
// In columns, or 0 if that is not known.
int terminal_width(StandardStream stream);
// Drops what has been typed and not read, which the shell would otherwise run.
void discard_typed_input();

enum class PipedInput {
  kNone,    // a terminal, a pipe that closed empty, or a file that someone else is in the middle of reading
  kReady,   // reading it would begin at once
  kSilent,  // it is still open, and has been silent until the deadline
};
PipedInput await_piped_input(std::chrono::steady_clock::time_point deadline);

}  // namespace quern
