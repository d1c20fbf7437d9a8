#include "text/jinja/text.h"

#include <algorithm>

#include "text/jinja/budget.h"

namespace quern::jinja {
namespace {

constexpr Character kInvalidByte = {0xFFFD, 1};

}  // namespace

void Text::charge(size_t added) const {
  Budget::check_text_size(size() + added);
  Budget::spend_on_copy(added);
}

void Text::append(std::string_view bytes, bool literal) {
  charge(bytes.size());
  bytes_ += bytes;
  literal_.append(bytes.size(), literal ? '\1' : '\0');
}

void Text::append(const Text& other, size_t begin, size_t end) {
  charge(end - begin);
  bytes_.append(other.bytes_, begin, end - begin);
  literal_.append(other.literal_, begin, end - begin);
}

void Text::append_repeated(const Text& other, size_t times) {
  if (other.empty()) return;
  Budget::check_text_size(times > SIZE_MAX / other.size() ? SIZE_MAX : times * other.size());
  for (size_t i = 0; i < times; ++i) append(other);
}

Text Text::part(size_t begin, size_t end) const {
  Text result;
  result.append(*this, begin, end);
  return result;
}

MarkedText Text::marked() const {
  MarkedText result{bytes_, {}};
  for (size_t begin = literal_.find('\1'); begin != std::string::npos;) {
    const size_t end = std::min(literal_.find('\0', begin), size());
    result.literal.push_back({begin, end});
    begin = literal_.find('\1', end);
  }
  return result;
}

Character character_at(std::string_view text, size_t at) {
  const Utf8Char next = first_char(text.substr(at));
  return next.valid() ? Character{next.code, next.length} : kInvalidByte;
}

Character character_before(std::string_view text, size_t end) {
  size_t begin = end - 1;
  while (begin > 0 && end - begin < 4 && (text[begin] & 0xC0) == 0x80) --begin;
  const Character found = character_at(text, begin);
  return begin + found.size == end ? found : kInvalidByte;
}

size_t count_characters(std::string_view text) {
  Budget::spend_on_scan(text.size());
  size_t count = 0;
  for (size_t at = 0; at < text.size(); at += character_at(text, at).size) ++count;
  return count;
}

size_t character_offset(std::string_view text, size_t index) {
  size_t at = 0;
  for (; index > 0 && at < text.size(); --index) at += character_at(text, at).size;
  Budget::spend_on_scan(at);
  return at;
}

}  // namespace quern::jinja
