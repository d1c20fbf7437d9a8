#pragma once

#include <string>
#include <string_view>

#include "text/marked_text.h"
#include "text/utf8.h"

namespace quern::jinja {

// UTF-8 text in which each byte knows whether it is literal, that is, whether it came from the caller's data.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool literal = false) { append(bytes, literal); }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  size_t footprint() const { return sizeof(Text) + bytes_.size() + literal_.size(); }
  bool is_literal(size_t at) const { return literal_[at] != 0; }

  void append(std::string_view bytes, bool literal = false);
  void append(const Text& other) { append(other, 0, other.size()); }
  void append(const Text& other, size_t begin, size_t end);
  void append_repeated(const Text& other, size_t times);
  Text part(size_t begin, size_t end) const;

  MarkedText marked() const;

 private:
  void charge(size_t added) const;

  std::string bytes_;
  std::string literal_;  // one flag for each byte
};

struct Character {
  char32_t code;
  size_t size;
};

// A byte that is not valid UTF-8 counts as one character, U+FFFD, and is otherwise passed on as it is.
Character character_at(std::string_view text, size_t at);
Character character_before(std::string_view text, size_t end);
size_t count_characters(std::string_view text);

// The byte offset of the character numbered `index`, or the size of the text if there is no such character.
size_t character_offset(std::string_view text, size_t index);

// Python's str.isspace.
inline bool is_space(char32_t code) { return is_white_space(code) || (code >= 0x1C && code <= 0x1F); }

}  // namespace quern::jinja
