#pragma once

#include <cstddef>
#include <optional>

namespace quern {

// The width of the terminal that standard error is connected to; nothing if it is not a terminal.
std::optional<size_t> stderr_columns();

}  // namespace quern
