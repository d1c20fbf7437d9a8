#include "cli/console.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "base/error.h"

namespace quern::cli {
namespace {

enum class CtrlC { kExits, kAwaited, kRaised };

std::atomic<CtrlC> ctrl_c = CtrlC::kExits;
bool notes_are_silent = false;

// Safe in a signal handler.
bool write_all(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(file, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd room = {.fd = file, .events = POLLOUT};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void on_signal(int number, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

void on_bus_error(int /*number*/) {
  // Several threads may reach the missing pages together.
  static std::atomic<bool> reported = false;
  while (reported.exchange(true)) pause();
  print_stderr("\nquern: a file in use was cut short or became unreadable; do not change a model file while it runs\n");
  _exit(1);
}

void on_interrupt(int /*number*/) {
  if (ctrl_c.exchange(CtrlC::kRaised) == CtrlC::kAwaited) return;
  print_stderr("\n");
  _exit(kInterruptedStatus);
}

}  // namespace

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) fail("cannot write to standard output: {}", std::strerror(errno));
}

void print_stderr(std::string_view text) { write_all(STDERR_FILENO, text); }

void note(std::string_view line) {
  if (!notes_are_silent) print_stderr(std::string(line) + "\n");
}

void note_if_room(std::string_view line) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  pollfd room = {.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&room, 1, 0) > 0) note(line);
}

void silence_notes() { notes_are_silent = true; }

void warn(std::string_view line) { print_stderr(fmt::format("warning: {}\n", line)); }

bool input_is_terminal() { return isatty(STDIN_FILENO) != 0; }

PipedInput await_piped_input(std::chrono::steady_clock::time_point deadline) {
  // nohup leaves stdin open for writing only.
  const int mode = fcntl(STDIN_FILENO, F_GETFL);
  if (mode < 0 || (mode & O_ACCMODE) == O_WRONLY) return PipedInput::kNone;
  if (input_is_terminal() || lseek(STDIN_FILENO, 0, SEEK_CUR) > 0) return PipedInput::kNone;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  if (poll(&input, 1, static_cast<int>(std::max<int64_t>(left.count(), 0))) <= 0) return PipedInput::kSilent;
  return (input.revents & POLLIN) != 0 ? PipedInput::kReady : PipedInput::kNone;
}

std::optional<std::string> read_line() {
  std::string line;
  int letter = 0;
  while ((letter = std::getchar()) != EOF && letter != '\n') line += static_cast<char>(letter);
  if (letter == EOF && line.empty()) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

void handle_signals() {
  // With these two ignored, the write itself fails and its caller names the file.
  on_signal(SIGPIPE, SIG_IGN);
  on_signal(SIGXFSZ, SIG_IGN);
  on_signal(SIGBUS, on_bus_error);
}

Interrupt::Interrupt() {
  ctrl_c = CtrlC::kAwaited;
  on_signal(SIGINT, on_interrupt);
}

Interrupt::~Interrupt() { ctrl_c = CtrlC::kExits; }

bool Interrupt::raised() const { return ctrl_c == CtrlC::kRaised; }

void exit_now(int status) { std::_Exit(status); }

}  // namespace quern::cli
