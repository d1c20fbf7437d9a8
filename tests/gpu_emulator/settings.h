#pragma once

#include <cstdint>
#include <cstdlib>

namespace quern::emulator {

// An environment variable's number.
inline int64_t setting(const char* name, int64_t usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtoll(text, nullptr, 10) : usual;
}

}  // namespace quern::emulator
