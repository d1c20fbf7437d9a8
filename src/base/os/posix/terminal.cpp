#include "base/os/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/os/posix/tty.h"

namespace quern {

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

bool has_room(int file) {
  pollfd room = {.fd = file, .events = POLLOUT};
  return poll(&room, 1, 0) > 0;
}

bool write_all(StandardStream stream, std::string_view text) { return write_all(static_cast<int>(stream), text); }

bool has_room(StandardStream stream) { return has_room(static_cast<int>(stream)); }

bool is_terminal(StandardStream stream) { return isatty(static_cast<int>(stream)) != 0; }

int terminal_width(StandardStream stream) {
  winsize size = {};
  return ioctl(static_cast<int>(stream), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

std::FILE* echo_stream() {
  static std::FILE* const stream = is_terminal(StandardStream::kError) ? stderr : std::fopen("/dev/tty", "we");
  if (stream == nullptr) fail("cannot open the terminal: {}", std::strerror(errno));
  return stream;
}

std::optional<std::string> read_available_input(std::chrono::milliseconds timeout) {
  pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  if (poll(&input, 1, static_cast<int>(timeout.count())) <= 0) return "";
  char bytes[4096];
  const ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
  if (count > 0) return std::string(bytes, count);
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return "";
  return std::nullopt;
}

void discard_typed_input() { tcflush(STDIN_FILENO, TCIFLUSH); }

PipedInput await_piped_input(std::chrono::steady_clock::time_point deadline) {
  // nohup leaves stdin open for writing only.
  const int mode = fcntl(STDIN_FILENO, F_GETFL);
  if (mode < 0 || (mode & O_ACCMODE) == O_WRONLY) return PipedInput::kNone;
  if (is_terminal(StandardStream::kInput) || lseek(STDIN_FILENO, 0, SEEK_CUR) > 0) return PipedInput::kNone;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  if (poll(&input, 1, static_cast<int>(std::max<int64_t>(left.count(), 0))) <= 0) return PipedInput::kSilent;
  return (input.revents & POLLIN) != 0 ? PipedInput::kReady : PipedInput::kNone;
}

}  // namespace quern
