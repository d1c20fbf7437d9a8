#include "base/os/amx.h"

#if defined(__linux__) && defined(__x86_64__)
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace quern {

bool request_amx() {
#if defined(__linux__) && defined(__x86_64__)
  // Headers from before Linux 5.16 lack the first, and none exports the second.
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace quern
