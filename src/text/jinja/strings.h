// Python's string operations, on text that keeps its marks. A negative count means no limit.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/jinja/text.h"

namespace quern::jinja {

enum class Side { kLeft, kRight, kBoth };

// Byte offsets, or npos.
size_t find_first(std::string_view text, std::string_view wanted, size_t from = 0);
size_t find_last(std::string_view text, std::string_view wanted);

// With no `characters` or `separator`, white space is meant.
Text strip(const Text& text, const Text* characters, Side side);
std::vector<Text> split(const Text& text, const Text* separator, int64_t count, Side from);

std::vector<Text> split_lines(const Text& text, bool keep_ends);
Text replace(const Text& text, std::string_view old_text, const Text& new_text, int64_t count);
Text pad(const Text& text, int64_t width, const Text& fill, Side side);
Text escape_html(const Text& text);

enum class Case {
  kUpper,
  kLower,
  kCapitalized,
  kTitle,      // str.title: a word starts after anything but a cased letter
  kWordTitle,  // the title filter: a word starts after a space, a hyphen or an opening bracket
};

Text change_case(const Text& text, Case wanted);

bool is_upper(std::string_view text);
bool is_lower(std::string_view text);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_letter_or_number(char32_t code);
bool is_printable(char32_t code);

}  // namespace quern::jinja
