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

// llama.cpp's numbers. Errors are always written.
enum class Verbosity { kErrors = 1, kWarnings, kNotes, kEveryRequest };

struct LogSettings {
  Verbosity verbosity = Verbosity::kNotes;
  bool timestamps = false;  // on stderr; a log file always has them
};
// These two are for the start, before there are other threads.
LogSettings& log_settings();
void open_log_file(const std::string& path);

// Each writes a line to stderr and to the log file, if the verbosity allows.
void note(std::string_view line);
// The line is dropped where it would have to wait, as for a pipe that nobody reads. For any thread.
void note_if_room(std::string_view line);
void warn(std::string_view line);
void report_error(std::string_view line);

bool input_is_terminal();

// The next line of stdin without its end, or nothing once there are no more.
std::optional<std::string> read_line();

// Ends the process without freeing anything, which for a large model takes a noticeable time.
[[noreturn]] void exit_now(int status);

}  // namespace quern::cli
