#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace quern {

// For the start of `main`. The standard streams then carry bytes as they are, and a terminal obeys escape sequences.
void prepare_process();

// Opens the null device in place of each standard stream that is closed. Otherwise the next file to be opened would
// get that stream's number, and with it whatever is printed.
void reserve_standard_streams();

int64_t process_id();

// Empty if it is not set.
std::string_view environment_value(const char* name);
// Every NAME=VALUE of the environment.
std::vector<std::string_view> environment_entries();

// To the hard limit. The usual soft limit of 1,024 is for the sake of `select`, which nothing here uses.
void raise_open_file_limit();

}  // namespace quern
