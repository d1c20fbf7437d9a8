#include "text/utf8.h"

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

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80 >> following | code >> 6 * following);
  for (int i = following - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

}  // namespace quern
