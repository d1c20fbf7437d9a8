#include "text/tokenizer/normalizers.h"

#include <utf8proc.h>

#include "base/strings.h"
#include "text/utf8.h"

namespace quern::tokenizer {

std::string lower_case_and_single_spaces(std::string_view text) {
  std::string normal;
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    if (!next.valid()) {
      normal += text.substr(0, next.length);
    } else if (is_white_space(next.code)) {
      if (!normal.ends_with(' ')) normal += ' ';
    } else {
      normal += next.code == U'\u0130' ? "i\u0307" : encode_utf8(utf8proc_tolower(static_cast<int32_t>(next.code)));
    }
    text.remove_prefix(next.length);
  }
  return normal;
}

std::string without_escaping_joiners(std::string_view text) {
  std::string normal;
  while (!text.empty()) {
    normal += text[0];
    text.remove_prefix(1);
    if (normal.back() == '[' || normal.back() == '<') take_prefix(text, "\u200C");
  }
  return normal;
}

std::string with_space_before_lines(std::string_view text) {
  std::string normal;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool starts_line = text[at] != '\n' && (at == 0 || text[at - 1] == '\n');
    if (starts_line && text[at] != ' ' && !text.substr(at).starts_with("\u2581")) normal += ' ';
    normal += text[at];
  }
  return normal;
}

}  // namespace quern::tokenizer
