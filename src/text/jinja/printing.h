// Values as text, spelled as Python spells them. Bytes from literal strings stay literal, escapes included.
#pragma once

#include <optional>

#include "text/jinja/value.h"

namespace quern::jinja {

void append_str(Text& out, const Value& value);
Text str(const Value& value);
Text repr(const Value& value);

// The arguments of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace quern::jinja
