#include "text/jinja/literals.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace quern::jinja {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool has_one_of(std::string_view text, size_t at, std::string_view choices) {
  return at < text.size() && choices.find(text[at]) != kNone;
}

bool has_digit(std::string_view text, size_t at, int base) {
  int digit = 0;
  return at < text.size() && std::from_chars(&text[at], &text[at] + 1, digit, base).ec == std::errc();
}

// An underscore may stand between digits.
size_t digits_end(std::string_view text, size_t at, int base = 10) {
  while (has_digit(text, at, base) || (has_one_of(text, at, "_") && has_digit(text, at + 1, base))) ++at;
  return at;
}

std::string take_without_underscores(std::string_view& rest, size_t size) {
  std::string taken(rest.substr(0, size));
  std::erase(taken, '_');
  rest.remove_prefix(size);
  return taken;
}

char32_t take_code(std::string_view& rest, size_t least, size_t most, int base) {
  const std::string digits(rest.substr(0, most));
  uint32_t code = 0;
  const size_t size = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr - digits.data();
  if (size < least) fail("an escape in a string needs {} hexadecimal digits", least);
  if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) fail("U+{:X} is not a character", code);
  rest.remove_prefix(size);
  return code;
}

// `rest` starts after the backslash.
std::string take_escape(std::string_view& rest) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  if (has_digit(rest, 0, 8)) return encode_utf8(take_code(rest, 1, 3, 8));
  const char letter = rest[0];
  rest.remove_prefix(1);
  switch (letter) {
    case '\n': return {};
    case 'x': return encode_utf8(take_code(rest, 2, 2, 16));
    case 'u': return encode_utf8(take_code(rest, 4, 4, 16));
    case 'U': return encode_utf8(take_code(rest, 8, 8, 16));
    case 'N': fail("escapes by character name are not supported");
    default: break;
  }
  const size_t which = kLetters.find(letter);
  return which == kNone ? std::string{'\\', letter} : std::string{kMeanings[which]};
}

}  // namespace

Value take_integer(std::string_view& rest) {
  int base = 10;
  if (rest[0] == '0')
    base = has_one_of(rest, 1, "xX") ? 16 : has_one_of(rest, 1, "oO") ? 8 : has_one_of(rest, 1, "bB") ? 2 : 10;
  if (base != 10) rest.remove_prefix(2);
  const std::string digits = take_without_underscores(rest, digits_end(rest, 0, base));
  uint64_t number = 0;
  const std::errc error = std::from_chars(digits.data(), digits.data() + digits.size(), number, base).ec;
  if (error == std::errc::result_out_of_range) fail("an integer does not fit in 64 bits");
  if (error != std::errc()) fail("an integer has no digits after its base");
  return Value::of_size(number);
}

Value take_number(std::string_view& rest) {
  const size_t whole_end = digits_end(rest, 0);
  size_t end = whole_end;
  if (has_one_of(rest, end, ".") && has_digit(rest, end + 1, 10)) end = digits_end(rest, end + 1);
  if (has_one_of(rest, end, "eE")) {
    const size_t exponent = end + (has_one_of(rest, end + 1, "+-") ? 2 : 1);
    if (has_digit(rest, exponent, 10)) end = digits_end(rest, exponent);
  }
  if (end == whole_end) return take_integer(rest);

  const std::string digits = take_without_underscores(rest, end);
  double number = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) {
    fail("{} is out of range", digits);
  }
  return Value::of_float(number);
}

Value take_string(std::string_view& rest) {
  const char quote = rest[0];
  rest.remove_prefix(1);
  std::string text;
  while (!rest.empty()) {
    const char next = rest[0];
    rest.remove_prefix(1);
    if (next == quote) return Value::of_string(text);
    if (next == '\\' && !rest.empty()) {
      text += take_escape(rest);
    } else {
      text += next;
    }
  }
  fail("a string is never closed");
}

}  // namespace quern::jinja
