#pragma once

#include <optional>
#include <string_view>

#include "text/grammar/automaton.h"

namespace quern::grammar {

// The texts in which an ECMAScript regular expression finds a match. Fails on what no finite automaton of reasonable
// size can do, such as look-around and back-references.
Automaton pattern_automaton(std::string_view pattern);

// A pattern whose matches are valid in one of JSON Schema's or Pydantic's formats. It is empty for a format that only
// describes, such as `password`, and absent for an unknown one.
std::optional<std::string> format_pattern(std::string_view format);

}  // namespace quern::grammar
