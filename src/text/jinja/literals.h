// Numbers and strings as they are written in a template.
#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace quern::jinja {

// Each removes one literal from the start of `rest`, which must be a digit or a quote.
Value take_integer(std::string_view& rest);
Value take_number(std::string_view& rest);
Value take_string(std::string_view& rest);

}  // namespace quern::jinja
