#include "text/tokenizer/nfc.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <list>
#include <vector>

#include "text/utf8.h"

namespace quern::tokenizer {
namespace {

constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

// Common characters that are already normal and never combine with the one before: Latin, Cyrillic, CJK ideographs and
// Hangul syllables. U+11A7 is here because some versions of utf8proc drop it after a syllable.
bool stands_alone(char32_t code) {
  return code < 0x300 || (code >= 0x400 && code < 0x483) || (code >= 0x4E00 && code < 0xA000) ||
         (code >= 0xAC00 && code < 0xD7A4) || code == 0x11A7;
}

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc's own entry point orders marks in quadratic time, so its steps are called one by one.
void append_normalized(std::string& normal, std::string_view text, std::vector<int32_t>& codes) {
  codes.clear();
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    std::array<int32_t, 8> parts{};  // a canonical decomposition has at most 4
    const auto count = utf8proc_decompose_char(next.code, parts.data(), parts.size(), kOptions, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    text.remove_prefix(next.length);
  }

  const auto is_mark = [](int32_t code) { return combining_class(code) != 0; };
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if(end, codes.end(), is_mark);
    end = std::find_if_not(begin, codes.end(), is_mark);
    if (std::ranges::is_sorted(begin, end, {}, combining_class)) continue;
    std::list<int32_t> marks(begin, end);  // for its sort, which is stable
    marks.sort([](int32_t a, int32_t b) { return combining_class(a) < combining_class(b); });
    std::ranges::copy(marks, begin);
  }

  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), kOptions));
  for (const int32_t code : codes) append_utf8(normal, code);
}

void append_valid(std::string& normal, std::string_view text, std::vector<int32_t>& codes) {
  size_t copied = 0;
  size_t base = 0;  // the last character that stands alone, to which marks may attach
  for (size_t at = 0; at < text.size();) {
    Utf8Char next = first_char(text.substr(at));
    if (stands_alone(next.code)) {
      base = at;
      at += next.length;
      continue;
    }
    do {
      at += next.length;
      next = at < text.size() ? first_char(text.substr(at)) : Utf8Char{};
    } while (!stands_alone(next.code));
    normal += text.substr(copied, base - copied);
    append_normalized(normal, text.substr(base, at - base), codes);
    copied = at;
  }
  normal += text.substr(copied);
}

}  // namespace

std::string to_nfc(std::string_view text) {
  std::string normal;
  normal.reserve(text.size());
  std::vector<int32_t> codes;
  while (!text.empty()) {
    const size_t valid = valid_utf8_length(text);
    append_valid(normal, text.substr(0, valid), codes);
    normal += text.substr(valid, 1);
    text.remove_prefix(std::min(valid + 1, text.size()));
  }
  return normal;
}

}  // namespace quern::tokenizer
