// Each fuzzer defines the first two functions. It runs in the project's root.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace quern::fuzz {

std::vector<std::string> seeds();
// May throw an Error, which is how bad input is refused. Any other exception is a fault.
void feed(std::string_view input);

// Ends the process as a fault unless `condition` holds.
void expect(bool condition, std::string_view promise);
// A file that holds `bytes` and then `zeros` zero bytes, until the next call.
std::filesystem::path as_file(std::string_view bytes, size_t zeros = 0);

}  // namespace quern::fuzz
