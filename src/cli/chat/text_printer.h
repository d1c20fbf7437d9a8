#pragma once

#include <string>
#include <string_view>

#include "base/os/terminal.h"

namespace quern::cli {

// Whether TERM and NO_COLOR allow styled text.
bool environment_allows_color();

// With control characters, which could drive a terminal, replaced by visible signs. Keeps tabs and newlines.
std::string printable(std::string_view text);

// Prints a model's text as it comes. A pipe or a file gets the exact bytes. A terminal gets it printable, and wrapped
// between words.
class TextPrinter {
 public:
  explicit TextPrinter(StandardStream stream, bool dim = false)
      : stream_(stream), terminal_(is_terminal(stream)), dim_(dim) {}

  // At a terminal, the last word is held back until white space follows it.
  void print(std::string_view text);

 private:
  void place_word();
  void write(std::string_view text) const;

  StandardStream stream_;
  bool terminal_;
  bool dim_;
  int width_ = 0;  // 0 for no wrapping
  int column_ = 0;
  std::string gap_;  // the white space before the word
  int gap_width_ = 0;
  std::string word_;
  int word_width_ = 0;
  bool in_long_word_ = false;  // wider than a line, so the terminal breaks it
  std::string ready_;
};

}  // namespace quern::cli
