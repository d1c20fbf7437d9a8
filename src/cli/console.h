// The process's streams. Results go to stdout, and all that is said about them to stderr.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace quern::cli {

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

// The next line of stdin without its end, or nothing once there are no more.
std::optional<std::string> read_line();

// Ends the process without freeing anything, which for a large model takes a noticeable time.
[[noreturn]] void exit_now(int status);

}  // namespace quern::cli
