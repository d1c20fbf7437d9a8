#include "cli/console.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "base/error.h"
#include "base/os/terminal.h"

namespace quern::cli {
namespace {

bool notes_are_silent = false;

}  // namespace

void print(std::string_view text) {
  if (!write_all(StandardStream::kOutput, text)) fail("cannot write to standard output: {}", std::strerror(errno));
}

void print_stderr(std::string_view text) { write_all(StandardStream::kError, text); }

void note(std::string_view line) {
  if (!notes_are_silent) print_stderr(std::string(line) + "\n");
}

void note_if_room(std::string_view line) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (has_room(StandardStream::kError)) note(line);
}

void silence_notes() { notes_are_silent = true; }

void warn(std::string_view line) { print_stderr(fmt::format("warning: {}\n", line)); }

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
