#include "text/utf8.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/bits.h"

namespace quern {

size_t valid_utf8_length(std::string_view text) {
  constexpr uint64_t kTopBits = 0x8080808080808080;
  size_t at = 0;
  while (at < text.size()) {
    if (text.size() - at >= 8 && (read_as<uint64_t>(&text[at]) & kTopBits) == 0) {
      at += 8;
      continue;
    }
    const Utf8Char next = first_char(text.substr(at));
    if (!next.valid()) break;
    at += next.length;
  }
  return at;
}

int count_code_points(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string encode_utf8(char32_t code) {
  utf8proc_uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes)};
}

bool is_white_space(char32_t code) {
  if (code <= 0x85) return (code >= '\t' && code <= '\r') || code == ' ' || code == 0x85;
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

std::string_view without_leading_spaces(std::string_view text) {
  while (!text.empty() && is_white_space(first_char(text).code)) text.remove_prefix(first_char(text).length);
  return text;
}

std::string_view without_trailing_spaces(std::string_view text) {
  size_t end = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char character = first_char(text.substr(at));
    at += character.length;
    if (!is_white_space(character.code)) end = at;
  }
  return text.substr(0, end);
}

}  // namespace quern
