#include "base/os/process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "base/error.h"

#ifdef __APPLE__
// A shared library cannot refer to `environ` there.
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

namespace quern {

void prepare_process() {
  reserve_standard_streams();
  // Quern never uses hwloc's GPU, PCI and XML plugins, and they are slow to load.
  setenv("HWLOC_PLUGINS_PATH", "", 0);
}

void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) >= 0) continue;
    // Input is opened for writing and output for reading, so using either still fails. Standard error discards
    // messages.
    if (open("/dev/null", stream == STDOUT_FILENO ? O_RDONLY : O_WRONLY) < 0) {
      fail("cannot open /dev/null: {}", std::strerror(errno));
    }
  }
}

int64_t process_id() { return getpid(); }

std::string_view environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string_view> environment_entries() {
  std::vector<std::string_view> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

void raise_open_file_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
#ifdef __APPLE__
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, OPEN_MAX));  // it refuses more
#else
  limit.rlim_cur = limit.rlim_max;
#endif
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace quern
