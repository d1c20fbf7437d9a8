// Removes white space, in Unicode's sense, from one end of a text.
#pragma once

#include <string_view>

namespace quern::tokenizer {

std::string_view without_leading_spaces(std::string_view text);
std::string_view without_trailing_spaces(std::string_view text);

}  // namespace quern::tokenizer
