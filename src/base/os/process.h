#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace quern {

int64_t process_id();

// Empty if it is not set.
std::string_view environment_value(const char* name);
// Every NAME=VALUE of the environment.
std::vector<std::string_view> environment_entries();

// To the hard limit. The usual soft limit of 1,024 is for the sake of `select`, which nothing here uses.
void raise_open_file_limit();

}  // namespace quern
