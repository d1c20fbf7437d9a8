// What a few tokenizers do to a text before they split it. Bytes that are not valid UTF-8 stay as they are.
#pragma once

#include <string>
#include <string_view>

namespace quern::tokenizer {

// Each run of white space becomes one space.
std::string lower_case_and_single_spaces(std::string_view text);

// Removes a zero-width non-joiner after [ or <, where it keeps text from spelling a special token.
std::string without_escaping_joiners(std::string_view text);

// Starts each line that is not empty with a space, unless it has one.
std::string with_space_before_lines(std::string_view text);

}  // namespace quern::tokenizer
