// Reads text as editors and shells save it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace quern {

// Gives valid UTF-8 with LF line ends and no byte order mark. The source is UTF-8, or UTF-16 or UTF-32 with a byte
// order mark. Other encodings are not guessed: they are an error, in which `name` stands for the source.
std::string decode_text(std::string_view bytes, std::string_view name);

// Reads a file or a pipe, such as /dev/stdin, to its end. Fails once it has more than `max_bytes`.
std::string read_file(const std::filesystem::path& path, size_t max_bytes = std::string::npos);
// The same, decoded.
std::string read_text_file(const std::filesystem::path& path);

// The same for standard input, whatever it is connected to.
std::string read_standard_input();

}  // namespace quern
