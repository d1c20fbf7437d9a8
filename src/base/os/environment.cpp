// The part of process.h that is the same on every system.
#include <cstdlib>

#include "base/os/process.h"

namespace quern {

std::string_view environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace quern
