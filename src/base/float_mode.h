#pragma once

#include <cfenv>

namespace quern {

// While one exists, its thread rounds to nearest, keeps denormals and traps nothing. Threads started meanwhile inherit
// that mode permanently.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&before_); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  std::fenv_t before_ = {};
};

}  // namespace quern
