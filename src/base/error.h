#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace quern {

// An error in the input or the environment. Its message is shown to the user unchanged.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace quern
