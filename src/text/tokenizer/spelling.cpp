#include "text/tokenizer/spelling.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "text/utf8.h"

namespace quern::tokenizer {
namespace {

// The byte for each code point, or -1. Printable bytes keep their number and the other 68 follow from U+0100.
constexpr auto kByteOfCode = [] {
  std::array<int16_t, 256 + 68> table{};
  table.fill(-1);
  int next = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    table[printable ? byte : next++] = byte;
  }
  return table;
}();

bool append_byte_level(std::string& bytes, std::string_view spelled) {
  bool regular = true;
  const size_t start = bytes.size();
  bytes += spelled;  // room enough, as no character grows
  char* to = &bytes[start];
  while (!spelled.empty()) {
    if (spelled[0] > ' ' && spelled[0] <= '~') {
      *to++ = spelled[0];
      spelled.remove_prefix(1);
      continue;
    }
    const Utf8Char next = first_char(spelled);
    if (next.valid() && next.code < kByteOfCode.size() && kByteOfCode[next.code] >= 0) {
      *to++ = static_cast<char>(kByteOfCode[next.code]);
    } else {
      to += spelled.copy(to, next.length);
      regular = false;
    }
    spelled.remove_prefix(next.length);
  }
  bytes.erase(to - bytes.data());
  return regular;
}

bool append_space_marked(std::string& bytes, std::string_view spelled) {
  constexpr std::string_view kMark = "\u2581";
  const bool regular = spelled.find(' ') == std::string_view::npos;
  for (size_t mark = spelled.find(kMark); mark != std::string_view::npos; mark = spelled.find(kMark)) {
    bytes += spelled.substr(0, mark);
    bytes += ' ';
    spelled.remove_prefix(mark + kMark.size());
  }
  bytes += spelled;
  return regular;
}

}  // namespace

bool append_unspelled(std::string& bytes, std::string_view spelled, Spelling spelling) {
  return spelling == Spelling::kByteLevel ? append_byte_level(bytes, spelled) : append_space_marked(bytes, spelled);
}

std::string spelled_byte_level(std::string_view bytes) {
  std::string text;
  for (const uint8_t byte : bytes)
    append_utf8(text, kByteOfCode[byte] >= 0
                          ? byte
                          : std::find(&kByteOfCode[256], &kByteOfCode.back(), byte) - kByteOfCode.data());
  return text;
}

}  // namespace quern::tokenizer
