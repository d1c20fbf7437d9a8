#pragma once

#include <optional>
#include <string_view>

#include "text/grammar/automaton.h"

namespace quern::grammar {

// The texts in which an ECMAScript regular expression finds a match. Fails on back-references, on look-around
// other than look-ahead at the start, and past a fixed size.
Automaton pattern_automaton(std::string_view pattern);

// A pattern whose matches are valid in one of JSON Schema's or Pydantic's formats. Any other format only
// describes, and has none.
std::optional<std::string> format_pattern(std::string_view format);

}  // namespace quern::grammar
