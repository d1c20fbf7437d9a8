// Keeps an output from destroying a file that the user did not mean to replace.
#pragma once

#include <filesystem>
#include <string_view>

namespace quern {

// Fails if both name one file, through whatever links.
void check_distinct(const std::filesystem::path& output, const std::filesystem::path& input);

// Fails if `output` is a file that is not empty and does not start with `magic`. `kind` is as in "a GGUF file".
void check_same_kind(const std::filesystem::path& output, std::string_view magic, std::string_view kind);

}  // namespace quern
