#include "text/utf8.h"

#include <utf8proc.h>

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
  utf8proc_uint8_t bytes[4];
  text.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes));
}

}  // namespace quern
