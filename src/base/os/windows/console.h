// Typed input on Windows, where the console itself edits a line and remembers the earlier ones.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace quern {

// Writes to the console, even if the standard streams go elsewhere.
void echo(std::string_view text);

// In UTF-8, with "\r\n" at its end. It lacks that, or is nothing, if Ctrl-C ended it or the console has closed.
std::optional<std::string> read_console_line();

// Whether a key press waits to be read, or comes within that time.
bool await_key(std::chrono::milliseconds timeout);

}  // namespace quern
