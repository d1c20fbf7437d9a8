// The standard streams, which may be terminals, pipes or files.
#pragma once

#include <chrono>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

namespace quern {

enum class StandardStream { kInput = 0, kOutput = 1, kError = 2 };

// Unbuffered, and safe in a signal handler. On failure, errno says why.
bool write_all(int file, std::string_view text);
inline bool write_all(StandardStream stream, std::string_view text) {
  return write_all(static_cast<int>(stream), text);
}
// Whether a short write would not block.
bool has_room(int file);
inline bool has_room(StandardStream stream) { return has_room(static_cast<int>(stream)); }

bool is_terminal(StandardStream stream);
// In columns, or 0 if that is not known.
int terminal_width(StandardStream stream);
// Where to echo typed input: stderr, or if that is redirected, the controlling terminal. It stays open.
std::FILE* echo_stream();

// What standard input has, unbuffered. Empty after `timeout` or a signal, and nothing at its end.
std::optional<std::string> read_available_input(std::chrono::milliseconds timeout);
// Drops what has been typed and not read, which the shell would otherwise run.
void discard_typed_input();

enum class PipedInput {
  kNone,    // a terminal, a pipe that closed empty, or a file that someone else is in the middle of reading
  kReady,   // reading it would begin at once
  kSilent,  // it is still open, and has been silent until the deadline
};
PipedInput await_piped_input(std::chrono::steady_clock::time_point deadline);

}  // namespace quern
