// Cuts a template into tokens, removing white space as jinja2 does with trim_blocks and lstrip_blocks.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace quern::jinja {

struct Token {
  enum class Kind : uint8_t { kText, kOpenPrint, kClosePrint, kOpenTag, kCloseTag, kName, kLiteral, kSign, kEnd };

  Kind kind;
  int line;
  std::string spelling;
  Value value;  // of text or a literal
};

// The last token is of kind kEnd.
std::vector<Token> lex(std::string_view source);

[[noreturn]] void fail_at(int line, std::string_view message);

}  // namespace quern::jinja
