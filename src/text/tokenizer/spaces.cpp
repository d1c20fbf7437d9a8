#include "text/tokenizer/spaces.h"

#include <utf8proc.h>

#include "text/utf8.h"

namespace quern::tokenizer {
namespace {

bool is_space(Utf8Char character) {
  const char32_t code = character.code;
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

}  // namespace

std::string_view without_leading_spaces(std::string_view text) {
  while (!text.empty() && is_space(first_char(text))) text.remove_prefix(first_char(text).length);
  return text;
}

std::string_view without_trailing_spaces(std::string_view text) {
  size_t end = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char character = first_char(text.substr(at));
    at += character.length;
    if (!is_space(character)) end = at;
  }
  return text.substr(0, end);
}

}  // namespace quern::tokenizer
