#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace quern::cli {

inline std::string_view as_text(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Calls `take(line, number)` for each line that is not blank. A line ends in LF, CRLF or CR.
template <class Take>
void for_each_line(std::string_view text, const Take& take) {
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line(text.begin(),
                                std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    if (line.find_first_not_of(" \t") != std::string_view::npos) take(line, number);
  }
}

}  // namespace quern::cli
