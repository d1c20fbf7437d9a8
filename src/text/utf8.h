#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace quern {

// What some bytes begin with.
struct Utf8Char {
  enum class Form : uint8_t { kValid, kCutOff, kInvalid };

  Form form = Form::kValid;
  uint8_t length = 1;  // if not valid: the bytes that one U+FFFD replaces, as Unicode recommends
  char32_t code = 0;

  bool valid() const { return form == Form::kValid; }
};

// `text` must not be empty. Unlike utf8proc_iterate, this tells a character that a token has cut off from an invalid
// one, and inlines into the tokenizer's loops.
inline Utf8Char first_char(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {.code = lead};
  if (lead < 0xC2 || lead > 0xF4) return {.form = Utf8Char::Form::kInvalid};

  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  const uint8_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  char32_t code = lead & (0x7F >> length);
  for (uint8_t i = 1; i < length; ++i) {
    if (i == text.size()) return {.form = Utf8Char::Form::kCutOff, .length = i};
    const auto next = static_cast<uint8_t>(text[i]);
    if (next < low || next > high) return {.form = Utf8Char::Form::kInvalid, .length = i};
    code = code << 6 | (next & 0x3F);
    low = 0x80;
    high = 0xBF;
  }
  return {.length = length, .code = code};
}

// The number of bytes before the first that is no part of a valid character.
size_t valid_utf8_length(std::string_view text);

// Of valid text.
int count_code_points(std::string_view text);

std::string encode_utf8(char32_t code);
inline void append_utf8(std::string& text, char32_t code) { text += encode_utf8(code); }

// In Unicode's sense.
bool is_white_space(char32_t code);
std::string_view without_leading_spaces(std::string_view text);
std::string_view without_trailing_spaces(std::string_view text);

}  // namespace quern
