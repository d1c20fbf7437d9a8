// What only POSIX's terminals and descriptors offer.
#pragma once

#include <chrono>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

namespace quern {

// As in terminal.h, for any descriptor.
bool write_all(int file, std::string_view text);
bool has_room(int file);

// Where to echo typed input: stderr, or if that is redirected, the controlling terminal. It stays open.
std::FILE* echo_stream();

// What standard input has, unbuffered. Empty after `timeout` or a signal, and nothing at its end.
std::optional<std::string> read_available_input(std::chrono::milliseconds timeout);

// Whether the process has been continued since the last call, as by `fg` after Ctrl-Z.
bool was_resumed();

}  // namespace quern
