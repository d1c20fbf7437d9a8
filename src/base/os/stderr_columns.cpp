#include "base/os/stderr_columns.h"

#include <sys/ioctl.h>
#include <unistd.h>

namespace quern {

std::optional<size_t> stderr_columns() {
  winsize size = {};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace quern
