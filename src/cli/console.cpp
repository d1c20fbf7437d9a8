#include "cli/console.h"

#include <fmt/chrono.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <mutex>

#include "base/error.h"
#include "base/os/terminal.h"
#include "base/os/writable_file.h"

namespace quern::cli {
namespace {

std::optional<WritableFile> log_file;

void write_line(std::string_view label, std::string_view line, bool to_stderr = true) {
  const std::string plain = fmt::format("{}{}\n", label, line);
  const std::string stamped = fmt::format("{:%FT%TZ} {}", fmt::gmtime(std::time(nullptr)), plain);
  if (to_stderr) print_stderr(log_settings().timestamps ? stamped : plain);
  // A full disk must not stop a server.
  if (log_file) log_file->try_append(stamped);
}

}  // namespace

void print(std::string_view text) {
  if (!write_all(StandardStream::kOutput, text)) fail("cannot write to standard output: {}", std::strerror(errno));
}

void print_stderr(std::string_view text) { write_all(StandardStream::kError, text); }

LogSettings& log_settings() {
  static LogSettings settings;
  return settings;
}

void open_log_file(const std::string& path) { log_file.emplace(path); }

void note(std::string_view line) {
  if (log_settings().verbosity >= Verbosity::kNotes) write_line("", line);
}

void note_if_room(std::string_view line) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (log_settings().verbosity >= Verbosity::kNotes) write_line("", line, has_room(StandardStream::kError));
}

void warn(std::string_view line) {
  if (log_settings().verbosity >= Verbosity::kWarnings) write_line("warning: ", line);
}

void report_error(std::string_view line) { write_line("quern: ", line); }

bool input_is_terminal() { return is_terminal(StandardStream::kInput); }

std::optional<std::string> read_line() {
  std::string line;
  int letter = 0;
  while ((letter = std::getchar()) != EOF && letter != '\n') line += static_cast<char>(letter);
  if (letter == EOF && line.empty()) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

void exit_now(int status) { std::_Exit(status); }

}  // namespace quern::cli
